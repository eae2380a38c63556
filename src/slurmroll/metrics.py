"""Prometheus metrics, read from Redis at each scrape: the workers need no port."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from slurmroll.store import reading
from slurmroll.store.connection import Connection
from slurmroll.store.keys import Keys
from slurmroll.store.reading import Json
from slurmroll.updates.names import StepState

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# No label holds an id or anyone's text, so the number of series follows that of the clusters.
GAUGES = {
    "worker_up": "Whether the cluster's worker holds its lease.",
    "observed_timestamp_seconds": "When the worker last looked at the head node.",
    "slurmctld_up": "Whether slurmctld answered then.",
    "clustermgtd_up": "Whether clustermgtd ran then. Absent where there is none.",
    "revision": "The live revision.",
    "paused": "Whether queued updates and rollouts are held.",
    "needs_attention": "Whether an update could not be finished or undone.",
    "updates": "Updates that have not ended: queued, active, or parked while they wait for jobs.",
    "step_started_timestamp_seconds": "When the running step began, with its update's state.",
    "last_update_timestamp_seconds": "When the last update ended, with its state and outcome.",
}

Sample = tuple[str, float, dict[str, str]]


@dataclass
class _Snapshot:
    live: Json
    counts: dict[str, int]
    active: Json | None
    last: Json | None


class ClusterCollector(Collector):
    """Of these clusters, or of all. Its round trips do not grow with their number."""

    def __init__(self, redis: Connection, clusters: Sequence[str] | None = None) -> None:
        self._redis = redis
        self._clusters = clusters

    def collect(self) -> Iterator[GaugeMetricFamily]:
        names = reading.clusters(self._redis) if self._clusters is None else self._clusters
        families = {name: GaugeMetricFamily(f"slurmroll_{name}", GAUGES[name]) for name in GAUGES}
        for cluster, snapshot in _read(self._redis, names).items():
            for name, value, labels in _samples(snapshot):
                families[name].add_sample(families[name].name, {"cluster": cluster} | labels, value)
        yield from families.values()


def exposition(redis: Connection, clusters: Sequence[str] | None = None) -> bytes:
    """In Prometheus's text format."""
    return generate_latest(ClusterCollector(redis, clusters))


def _read(redis: Connection, clusters: Sequence[str]) -> dict[str, _Snapshot]:
    every = {cluster: Keys.of(cluster) for cluster in clusters}
    # Not a transaction, which would hold up every worker for as long as it takes.
    batch = redis.pipeline(transaction=False)
    for keys in every.values():
        batch.zcard(keys.queue).scard(keys.parked).get(keys.active).lindex(keys.finished, -1)
    replies = iter(batch.execute())
    counts = {}
    for cluster, keys in every.items():
        queued, parked, active, last = islice(replies, 4)
        counts[cluster] = {"queued": queued, "active": int(bool(active)), "parked": parked}
        batch.hget(keys.update(active or ""), "record").hget(keys.update(last or ""), "record")
    records = (json.loads(text or "null") for text in batch.execute())
    return {
        cluster: _Snapshot(reading.live(redis, cluster), counts[cluster], *islice(records, 2))
        for cluster in every
    }


def _samples(snapshot: _Snapshot) -> Iterator[Sample]:
    live, active, last = snapshot.live, snapshot.active, snapshot.last
    pause = live["paused"]
    yield "worker_up", live["worker"] == "online", {}
    yield "paused", pause is not None, {}
    yield "needs_attention", live["uncommitted_files"] or bool(pause and pause["automatic"]), {}
    if live["observed_at"]:
        yield "observed_timestamp_seconds", _seconds(live["observed_at"]), {}
        yield "revision", live["revision"], {}
        yield "slurmctld_up", live["slurmctld"] == "up", {}
    if live["clustermgtd"]:
        yield "clustermgtd_up", live["clustermgtd"] == "running", {}
    for place, count in snapshot.counts.items():
        yield "updates", count, {"place": place}
    # Each was read after its id, and may have moved on meanwhile.
    if active and active["progress"]["route"]:
        step = next(s for s in active["steps"] if s["name"] == active["progress"]["route"][0])
        if step["state"] in (StepState.RUNNING, StepState.RETRYING):
            labels = {"step": step["name"], "state": active["state"]}
            yield "step_started_timestamp_seconds", _seconds(step["started_at"]), labels
    if last and last["finished_at"]:
        labels = {"state": last["state"], "outcome": last["outcome"] or ""}
        yield "last_update_timestamp_seconds", _seconds(last["finished_at"]), labels


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()
