"""Work that goes on beside a test or a benchmark."""

import threading
from contextlib import contextmanager


@contextmanager
def repeating(action, pause):
    """Yields the list that collects its results."""
    results, failures, stop = [], [], threading.Event()

    def repeat():
        try:
            while not stop.wait(pause):
                results.append(action())
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield results
    finally:
        stop.set()
        thread.join()
    assert not failures
