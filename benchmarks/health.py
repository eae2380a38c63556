"""Health reports through the Python client, against bare writes to the same Redis."""

import json
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.table import HEADER, Row
from slurmroll import Client
from slurmroll.store.board import Board
from slurmroll.store.connection import connect
from slurmroll_apps.private_redis import PrivateRedis
from tests.health import samples

REPORTS = 1000
KINDS = {
    "generic": lambda node: samples.generic(node, "CardUnhealthy", device="GPU-3"),
    "Ascend, healthy": lambda node: samples.ascend(node),
    "Ascend, a dead card": lambda node: samples.dead_card(node),
}


def _microseconds_each(send, reports):
    began = time.perf_counter()
    for report in reports:
        send(report)
    return (time.perf_counter() - began) / len(reports) * 1e6


def _row(work, client, redis, reports, rounds):
    def ours(report):
        client.report_health(report, cluster="lab")

    def bare(report):
        redis.xadd("bare", {"report": json.dumps(report)})

    times = {ours: [], bare: []}
    for _ in range(rounds):
        for send, taken in times.items():
            taken.append(_microseconds_each(send, reports))
        assert client.health("lab").unread == redis.xlen("bare") == len(reports)
        redis.delete("bare", *redis.keys("*health-inbox"))
    # A third of the rate is three times the time.
    return Row(work, median(times[ours]), "bare XADD", median(times[bare]), 3, "µs")


def rows(rounds=11):
    """With Redis as `init --install` sets it up, and with one that never waits for its disk."""
    for durability, options in (
        ("", {"appendfsync": "always"}),
        (", no fsync", {"appendfsync": "no"}),
    ):
        with (
            tempfile.TemporaryDirectory() as folder,
            PrivateRedis(Path(folder), **options) as server,
        ):
            redis, client = connect(server.url), Client(server.url)
            Board(redis, "lab").claim("a worker that is away")
            for kind, make in KINDS.items():
                reports = [make(f"node-{number}") for number in range(REPORTS)]
                yield _row(f"Health report ({kind}{durability})", client, redis, reports, rounds)


if __name__ == "__main__":
    print(HEADER, *rows(), sep="\n")
