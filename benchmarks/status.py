"""How quickly `slurmroll status` starts, and whether past updates slow reading down."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.table import Row
from slurmroll import Client
from slurmroll.store.connection import connect
from slurmroll.store.records import Records
from slurmroll_apps.private_redis import PrivateRedis
from tests.api.server import ApiServer
from tests.support.lab import queue
from tests.support.stack import Stack

FEW, MANY = 100, 100_000
SLURMROLL = Path(sys.executable).with_name("slurmroll")
ID = "past-50"


def run_installed(directory, *argv, **variables):
    """With bytecode kept, as after an install, whatever this shell says."""
    unwanted = ("SLURMROLL_", "PYTHONDONTWRITEBYTECODE")
    env = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
    env |= {"PYTHONPYCACHEPREFIX": str(directory / "bytecode"), **variables}
    subprocess.run(argv, env=env, check=True, stdout=subprocess.DEVNULL)


class History:
    """A Redis with `count` copies of an update that really ran, and an API in front of it."""

    def __init__(self, held, directory, count):
        directory.mkdir()
        redis = held.enter_context(PrivateRedis(directory / "redis", appendfsync="no"))
        self.stack = stack = Stack.simulated(directory, redis)
        stack.start_worker()
        try:
            update = stack.apply(stack.config(queue(dynamic=4)))
        finally:
            stack.kill_worker()  # or it would keep only the newest
        assert update.outcome == "applied", update
        # Both on one core, or the one that happens to share the caller's answers sooner.
        os.sched_setaffinity(redis.pid, {min(os.sched_getaffinity(0))})
        connection = connect(redis.url)
        connection.config_set("appendonly", "no")  # rewrites would compete with what is timed
        records = Records(connection, "lab")
        record = records.get(update.id)
        for number in range(count - 1):
            records.create(record.model_copy(update={"id": f"past-{number}"}), None)

        self.api = ApiServer(redis.url, directory, "--rate", 10**6)
        self.api.start()
        held.callback(self.api.process.kill)
        self.token = self.api.token("read")
        self.client, self.http = Client(redis.url), held.enter_context(self.api.http(self.token))
        self.run = partial(run_installed, directory.parent)

    def cli(self, *args):
        self.run(SLURMROLL, *args, SLURMROLL_REDIS_URL=self.stack.url)

    def get(self, path):
        self.http.get(path).raise_for_status()


def medians(count, *works):
    """They take turns, so that a change in the machine's load hits all alike."""

    def timed(work):
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    laps = [[timed(work) for work in works] for _ in range(count + 1)]
    return [median(times) for times in zip(*laps[1:], strict=True)]


def start_rows(history, rounds):
    site = history.stack.site_file.with_name("site-with-redis.yaml")
    site.write_text(f"{history.stack.site_file.read_text()}redis_url: {history.stack.url}\n")
    status = partial(history.run, SLURMROLL, "status", ID)
    api = {"SLURMROLL_API_URL": history.api.url, "SLURMROLL_API_TOKEN": history.token}
    ways = {
        "whole process": partial(history.cli, "status", ID),
        "with Redis named by the site file": partial(status, SLURMROLL_SITE=str(site)),
        "through the API": partial(status, **api),
    }
    floor = partial(history.run, sys.executable, "-c", "import redis")
    baseline, *times = medians(2 * rounds, floor, *ways.values())
    for way, ours in zip(ways, times, strict=True):
        yield Row(f"`slurmroll status`, {way}", ours, "`import redis`", baseline, 1.5)


def history_rows(few, many, rounds):
    for work, repeats, read in (
        ("Status, command line", 1, lambda history: history.cli("status", ID)),
        ("List, command line", 1, lambda history: history.cli("list")),
        ("Status, Python client", 20, lambda history: history.client.status(ID)),
        ("List, Python client", 20, lambda history: history.client.updates()),
        ("Status, HTTP", 20, lambda history: history.get(f"/v1/updates/{ID}")),
        ("List, HTTP", 20, lambda history: history.get("/v1/updates")),
        ("A cluster's page in the console", 10, lambda history: history.get("/clusters/lab")),
    ):
        ours, baseline = medians(repeats * rounds, partial(read, many), partial(read, few))
        work = f"{work}: {MANY:,} past updates"
        yield Row(work, 1000 * ours, f"{FEW} updates", 1000 * baseline, 1.2, "ms")


def rows(rounds):
    with ExitStack() as held:
        directory = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        few = History(held, directory / "few", FEW)
        yield from start_rows(few, rounds)
        yield from history_rows(few, History(held, directory / "many", MANY), rounds)
