"""The body of the fourth step, which tells through files when it runs."""

import time


def fourth_step(directory):
    if (directory / "hang").exists():
        (directory / "hang").rename(directory / "hanging")
        time.sleep(600)
    elif (directory / "hanging").exists():
        (directory / "hanging").write_text(str(time.time()))
        (directory / "hanging").rename(directory / "rerun")


def hang_once(directory):
    (directory / "rerun").unlink(missing_ok=True)
    (directory / "hang").touch()


def await_hanging(directory):
    _await(directory / "hanging")


def await_rerun(directory):
    return float(_await(directory / "rerun").read_text())


def _await(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline, (path.parent / "log").read_text()[-4000:]
        time.sleep(0.02)
    return path
