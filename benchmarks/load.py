"""Many simulated clusters on one Redis: is any update lost or out of order, and what does it cost?

    python -m benchmarks.load [--clusters 500] [--updates 10]

It runs a tenth of the clusters first, for comparison, and then watches one real idle worker.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import head_nodes
from benchmarks.table import HEADER, Row
from slurmroll import Client
from slurmroll.store import events, reading
from slurmroll.store.connection import connect
from slurmroll.store.keys import Keys
from slurmroll_apps.private_redis import PrivateRedis
from tests.support.changes import with_setting
from tests.support.engine import Engine
from tests.support.stack import Stack

WORKERS = 2
SUBMITTERS = 4
LONGEST_STANDSTILL = 300
IDLE_SECONDS = 10


@dataclass(frozen=True)
class Cost:
    seconds: float
    worker_cpu: float
    redis_cpu: float
    redis_megabytes: float
    commands: int
    listing: float  # seconds for every cluster's status and the newest updates


def rows(_rounds=None, clusters=500, updates=10):
    """One run of each size, since each is thousands of updates."""
    few, many = clusters // 10, clusters
    small, large = run(few, updates), run(many, updates)
    work = f"{many} clusters, {many * updates:,} updates"
    for field, name, unit in (
        ("seconds", "time", "s"),
        ("worker_cpu", "workers' CPU", "s"),
        ("redis_cpu", "Redis's CPU", "s"),
        ("redis_megabytes", "Redis's memory", "MB"),
        ("listing", "listing them", "s"),
    ):
        ours, baseline = getattr(large, field), getattr(small, field)
        yield Row(f"{work}: {name}", ours, f"{few} clusters", baseline, 12, unit)
    each = large.commands / (many * updates), small.commands / (few * updates)
    yield Row(f"{work}: Redis commands for each", each[0], f"{few} clusters", each[1], unit="")


def run(clusters, updates):
    """Raises unless every cluster applied each of its updates once, in order."""
    names = [f"c{number}" for number in range(clusters)]
    configs = [Engine.document(with_setting(KillWait=100 + n)) for n in range(updates)]
    with _redis() as (directory, server), ExitStack() as stack:
        redis, client = connect(server.url), Client(server.url)
        workers = [
            stack.enter_context(_worker(directory, server.url, names[index::WORKERS]))
            for index in range(WORKERS)
        ]
        _await(lambda: len(reading.clusters(redis)), clusters, workers)
        before, cpu_before, start = redis.info(), _cpu_of(workers), time.monotonic()

        def submit(share):
            for number, config in enumerate(configs):
                for name in share:
                    client.submit(config, cluster=name, id=f"{name}-{number}")

        with ThreadPoolExecutor(SUBMITTERS) as pool:
            list(pool.map(submit, (names[index::SUBMITTERS] for index in range(SUBMITTERS))))
        _await(lambda: _finished(redis, names), clusters * updates, workers)
        seconds, worker_cpu = time.monotonic() - start, _cpu_of(workers) - cpu_before
        after = redis.info()
        stack.close()
        _verify(client, redis, names, updates)
        return Cost(
            seconds=seconds,
            worker_cpu=worker_cpu,
            redis_cpu=_redis_cpu(after) - _redis_cpu(before),
            redis_megabytes=_stored_bytes(redis) / 1e6,
            commands=after["total_commands_processed"] - before["total_commands_processed"],
            listing=min(_listing(client) for _ in range(5)),
        )


def idle_cost():
    """What one real `slurmroll worker` asks of Redis after an update, with nothing to do."""
    with _redis() as (directory, server):
        redis, stack = connect(server.url), Stack.simulated(directory, server)
        start = redis.info()
        time.sleep(IDLE_SECONDS)
        alone = _redis_cpu(redis.info()) - _redis_cpu(start)
        stack.start_worker()
        try:
            stack.apply(Engine.document(with_setting(KillWait=100)))
            before = redis.info()
            time.sleep(IDLE_SECONDS)
            after = redis.info()
        finally:
            stack.kill_worker()
    commands = after["total_commands_processed"] - before["total_commands_processed"]
    cpu = _redis_cpu(after) - _redis_cpu(before) - alone
    return (
        f"An idle worker: {after['connected_clients'] - 2} connections, "
        f"{commands / IDLE_SECONDS:.0f} commands/s, {cpu / IDLE_SECONDS:.2%} of a core in Redis"
    )


def _verify(client, redis, names, updates):
    seen = defaultdict(list)
    for event in events.read(redis, names, events.OLDEST, events.now(redis)):
        if event.kind == "update" and event.state != "queued":
            seen[event.cluster].append((event.update, event.state))
    for name in names:
        ids = [f"{name}-{number}" for number in range(updates)]
        one_at_a_time = [(each, state) for each in ids for state in ("running", "succeeded")]
        assert seen[name] == one_at_a_time, seen[name]
        assert [entry.update_id for entry in client.history(name)] == [None, *ids], name
        assert client.live(name).clustermgtd == "running", name
        assert str(100 + updates - 1) in client.show(name).config.text, name


@contextmanager
def _redis():
    with (
        tempfile.TemporaryDirectory(prefix="load-") as name,
        PrivateRedis(Path(name) / "redis", appendfsync="everysec") as server,
    ):
        yield Path(name), server


@contextmanager
def _worker(directory, url, names):
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=head_nodes.serve, args=(directory, url, names), daemon=True)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def _await(count, wanted, workers):
    reached, moved_at = 0, time.monotonic()
    while (now := count()) < wanted:
        if now > reached:
            reached, moved_at = now, time.monotonic()
        assert all(worker.is_alive() for worker in workers), "a worker died"
        assert time.monotonic() - moved_at < LONGEST_STANDSTILL, f"stuck at {now} of {wanted}"
        time.sleep(max(0.1, (wanted - now) / 500))


def _finished(redis, names):
    batch = redis.pipeline(transaction=False)
    for name in names:
        batch.llen(Keys.of(name).finished)
    return sum(batch.execute())


def _stored_bytes(redis):
    batch = redis.pipeline(transaction=False)
    for key in set(redis.scan_iter(count=1000)):
        batch.memory_usage(key, samples=0)
    return sum(filter(None, batch.execute()))


def _listing(client):
    start = time.perf_counter()
    client.clusters(), client.updates()
    return time.perf_counter() - start


def _cpu_of(workers):
    return sum(int(Path(f"/proc/{w.pid}/schedstat").read_text().split()[0]) for w in workers) / 1e9


def _redis_cpu(info):
    return info["used_cpu_sys"] + info["used_cpu_user"]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.load", description=__doc__)
    parser.add_argument("--clusters", type=int, default=500)
    parser.add_argument("--updates", type=int, default=10, help="for each cluster")
    options = parser.parse_args()
    print(HEADER, *rows(clusters=options.clusters, updates=options.updates), sep="\n", flush=True)
    print(f"\nNo update was lost or out of order.\n{idle_cost()}")


if __name__ == "__main__":
    main()
