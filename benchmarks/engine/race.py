"""Seven steps that do nothing, through slurmroll's engine and through DBOS.

Both have each step's result on disk before the next begins: Redis with `appendfsync always`,
and DBOS with its default SQLite database.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from operator import methodcaller
from pathlib import Path
from statistics import median

from celery import chain

from benchmarks.engine import probe
from benchmarks.table import Row
from slurmroll import broker
from slurmroll.store.connection import connect
from slurmroll.store.records import Records
from slurmroll.updates.names import Step
from slurmroll.updates.record import Record
from slurmroll.updates.request import Request, new_id
from slurmroll_apps.private_redis import PrivateRedis
from slurmroll_tasks.work import Nothing
from tests.support.engine import Engine
from tests.support.lab import cluster_config
from tests.support.stack import Stack

CONFIG = cluster_config()
SEVEN = [
    *(Step.STOP_CLUSTERMGTD, Step.MOUNT_STORAGE, Step.REPLACE_NODES, Step.GENERATE_CONFIGS),
    *(Step.RESTART_SLURMCTLD, Step.RECONFIGURE, Step.START_CLUSTERMGTD),
]


class Contender:
    """A worker process that can be killed, and whose fourth step can be made to hang."""

    def __init__(self, directory, module, *arguments):
        self.directory = directory
        self._argv = [sys.executable, "-m", f"{__package__}.{module}", directory, *arguments]
        self.start()

    def start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with (self.directory / "log").open("a") as log:
            self.process = subprocess.Popen(self._argv, stderr=log, **pipes)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def time_recovery(self):
        probe.hang_once(self.directory)
        self.begin()
        probe.await_hanging(self.directory)
        self.kill()
        began = time.time()
        self.start()
        return probe.await_rerun(self.directory) - began


class Ours(Contender):
    def __init__(self, directory, redis):
        directory.mkdir()
        self._stack = Stack.simulated(directory, redis)
        self._records = Records(self._stack.raw_redis(), "lab")
        super().__init__(directory, "idle_worker", self._stack.site_file, redis.url)

    def begin(self):
        return _enqueue(self._records, "lab")

    def time_run(self):
        began = time.perf_counter()
        status = self._stack.client.wait(self.begin(), 60)
        seconds = time.perf_counter() - began
        assert [step.name for step in status.steps if step.state == "skipped"] == SEVEN, status
        return seconds


class Dbos(Contender):
    def __init__(self, directory):
        directory.mkdir()
        super().__init__(directory, "dbos_worker")

    def begin(self):
        print(file=self.process.stdin, flush=True)

    def time_run(self):
        """As timed inside its own process, so it pays for no client and no queue."""
        self.begin()
        return float(self.process.stdout.readline())


class BareCelery(Contender):
    def __init__(self, directory, redis):
        directory.mkdir()
        self._app, self._redis = broker.create_app(redis.url, "bare"), connect(redis.url)
        super().__init__(directory, "celery_worker", redis.url)

    def begin(self):
        steps = (self._app.signature("step", (number,), immutable=True) for number in range(7))
        chain(*steps, app=self._app).apply_async()

    def time_run(self):
        began = time.perf_counter()
        self.begin()
        while not self._redis.blpop("bare:6", 1):
            assert self.process.poll() is None
        return time.perf_counter() - began


class RecordsAlone:
    """Our locks and records around the same steps, in this process, with no Celery."""

    def __init__(self, directory, redis):
        self._engine = engine = Engine(directory, redis.url, cluster="alone")
        engine.runner._perform = lambda *_: Nothing("idle")

    def time_run(self):
        began = time.perf_counter()
        update_id = _enqueue(self._engine.runner.records, "alone")
        self._engine._dispatcher.tick()
        for step in SEVEN:
            self._engine.runner.deliver(update_id, step)
        seconds = time.perf_counter() - began
        assert self._engine.client.status(update_id).is_final
        return seconds


def _enqueue(records, cluster):
    request = Request(cluster=cluster, config=CONFIG)
    record = Record.of(new_id(), request)
    record.reroute(SEVEN)
    records.create(record, request)
    return record.id


def rows(rounds):
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        redis = stack.enter_context(PrivateRedis(directory / "redis", appendfsync="always"))
        both = Ours(directory / "ours", redis), Dbos(directory / "dbos")
        bare = BareCelery(directory / "celery", redis)
        for contender in (*both, bare):
            stack.callback(contender.kill)

        def alternate(contenders, count, measure):
            turns = [[measure(contender) for contender in contenders] for _ in range(count)]
            return [median(figures) for figures in zip(*turns, strict=True)]

        def recover(contender):
            seconds = contender.time_recovery()
            contender.time_run()
            return seconds

        everyone = (*both, bare, RecordsAlone(directory / "alone", redis))
        alternate(everyone, 10, methodcaller("time_run"))
        ours, theirs, least, alone = alternate(everyone, 10 * rounds, methodcaller("time_run"))
        yield Row("Engine: seven no-op steps", ours, "DBOS", theirs, 0.5)
        yield Row("A bare Celery chain of seven, for comparison", least, "DBOS", theirs)
        yield Row("Our records and locks without Celery, for comparison", alone, "DBOS", theirs)
        ours, theirs = alternate(both, rounds, recover)
        yield Row("From a killed worker's restart to its next step", ours, "DBOS", theirs, 0.5)
