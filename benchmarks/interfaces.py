"""One request through each interface. It changes nothing, so the interface's own cost shows."""

import time
from contextlib import ExitStack
from functools import partial

from benchmarks.lab import queues, running_stack, scattered_directory
from benchmarks.status import SLURMROLL, medians, run_installed
from benchmarks.table import Row
from slurmroll import Refused, broker
from slurmroll.client import build_request
from slurmroll.updates.request import new_id
from tests.api.server import ApiServer


def rows(rounds):
    with running_stack(10) as stack:
        yield from _rows_of(stack, stack.config(*queues(10)), "10 nodes", rounds)
        directory = scattered_directory(stack, 10_000)
        yield from _rows_of(stack, directory, "10,000 scattered names", min(rounds, 5))


def _rows_of(stack, config, size, rounds):
    assert stack.apply(config).state == "succeeded"
    with ExitStack() as held:
        api = ApiServer(stack.url, stack.directory)
        api.start()
        held.callback(api.process.kill)
        remote = api.client()
        cli = partial(run_installed, stack.directory, SLURMROLL, SLURMROLL_REDIS_URL=stack.url)
        submitting = {
            "Python client": partial(_submit, stack.client, config),
            "Celery task": partial(_send, broker.create_app(stack.url, "lab"), stack, config),
            "HTTP": partial(_submit, remote, config),
            "command line": partial(cli, "submit", config, "--cluster", "lab", "--wait"),
        }
        planning = {
            "Python client": partial(stack.client.plan, config, cluster="lab"),
            "HTTP": partial(remote.plan, config, cluster="lab"),
            "command line": partial(cli, "plan", config, "--cluster", "lab"),
        }
        for work, ways in (("Submit and wait", submitting), ("Plan", planning)):
            baseline, *others = medians(rounds, *ways.values())
            for way, seconds in zip(list(ways)[1:], others, strict=True):
                yield Row(f"{work}, {way}; {size}", seconds, "Python client", baseline)


def _submit(client, config):
    assert client.submit(config, cluster="lab").wait(300).outcome == "unchanged"


def _send(app, stack, config):
    request = build_request(config=config, cluster="lab", id=new_id())
    app.send_task(broker.SUBMIT, kwargs=request.model_dump(mode="json", exclude_defaults=True))
    while True:
        try:
            assert stack.client.wait(request.id, 300).outcome == "unchanged"
            return
        except Refused:  # not recorded yet
            time.sleep(0.002)
