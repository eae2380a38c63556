"""Prometheus metrics, read from Redis at each scrape: the workers need no port."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from slurmroll.slurm import hostlist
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
    "rollouts": "Open rollouts.",
    "rollout_nodes_left": "Nodes that open rollouts have yet to replace.",
    "rollout_nodes_stuck": "Those of them that have long had no job.",
    "breaker_open": "Whether the breaker has stopped the repair of faulty nodes.",
    "health_nodes": "Nodes that are faulty, held for a person, or waiting behind the breaker.",
}

_ROLLOUT_STATES = ("running", "paused", "halted")
_NODE_COUNTS = ("faulty", "held", "waiting")

Sample = tuple[str, float, dict[str, str]]


@dataclass
class _Snapshot:
    live: Json
    counts: dict[str, int]
    health: dict[str, str]
    active: Json | None = None
    last: Json | None = None
    rollouts: list[Json] = field(default_factory=list)


class ClusterCollector(Collector):
    """Of these clusters, or of all. Its round trips do not grow with their number."""

    def __init__(self, redis: Connection, clusters: Sequence[str] | None = None) -> None:
        self._redis = redis
        self._clusters = clusters

    def collect(self) -> Iterator[GaugeMetricFamily]:
        names = reading.clusters(self._redis) if self._clusters is None else self._clusters
        families = {name: GaugeMetricFamily(f"slurmroll_{name}", GAUGES[name]) for name in GAUGES}
        for cluster, snapshot in _read(self._redis, names).items():
            for subject in (_head_node, _updates, _rollouts, _health):
                for name, value, labels in subject(snapshot):
                    family = families[name]
                    family.add_sample(family.name, {"cluster": cluster} | labels, value)
        yield from families.values()


def exposition(redis: Connection, clusters: Sequence[str] | None = None) -> bytes:
    """In Prometheus's text format."""
    return generate_latest(ClusterCollector(redis, clusters))


def _read(redis: Connection, clusters: Sequence[str]) -> dict[str, _Snapshot]:
    lives = reading.lives(redis, clusters)
    # Not a transaction, which would hold up every worker for as long as it takes.
    batch = redis.pipeline(transaction=False)
    for keys in map(Keys.of, lives):
        batch.zcard(keys.queue).scard(keys.parked).get(keys.active).lindex(keys.finished, -1)
        batch.smembers(keys.rolling).hgetall(f"{keys.prefix}health")
    replies, snapshots = iter(batch.execute()), {}
    for cluster, live in lives.items():
        queued, parked, active, last, rolling, health = islice(replies, 6)
        counts = {"queued": queued, "active": int(bool(active)), "parked": parked}
        snapshots[cluster], keys = _Snapshot(live, counts, health), Keys.of(cluster)
        # No id is empty, so that stands for none.
        batch.hget(keys.update(active or ""), "record").hget(keys.update(last or ""), "record")
        batch.hmget(keys.rollouts, [*rolling, ""])
    replies = iter(batch.execute())
    for snapshot in snapshots.values():
        active, last, rollouts = islice(replies, 3)
        snapshot.active, snapshot.last = json.loads(active or "null"), json.loads(last or "null")
        snapshot.rollouts = [json.loads(text) for text in rollouts if text]
    return snapshots


def _head_node(snapshot: _Snapshot) -> Iterator[Sample]:
    live, pause = snapshot.live, snapshot.live["paused"]
    yield "worker_up", live["worker"] == "online", {}
    yield "paused", pause is not None, {}
    yield "needs_attention", live["uncommitted_files"] or bool(pause and pause["automatic"]), {}
    if live["observed_at"]:
        yield "observed_timestamp_seconds", _seconds(live["observed_at"]), {}
        yield "revision", live["revision"], {}
        yield "slurmctld_up", live["slurmctld"] == "up", {}
    if live["clustermgtd"]:
        yield "clustermgtd_up", live["clustermgtd"] == "running", {}


def _updates(snapshot: _Snapshot) -> Iterator[Sample]:
    for place, count in snapshot.counts.items():
        yield "updates", count, {"place": place}
    # Each was read after its id, and may have moved on meanwhile.
    if (active := snapshot.active) and (route := active["progress"]["route"]):
        step = next(step for step in active["steps"] if step["name"] == route[0])
        if step["state"] in (StepState.RUNNING, StepState.RETRYING):
            labels = {"step": step["name"], "state": active["state"]}
            yield "step_started_timestamp_seconds", _seconds(step["started_at"]), labels
    if (last := snapshot.last) and last["finished_at"]:
        labels = {"state": last["state"], "outcome": last["outcome"] or ""}
        yield "last_update_timestamp_seconds", _seconds(last["finished_at"]), labels


def _rollouts(snapshot: _Snapshot) -> Iterator[Sample]:
    rollouts = snapshot.rollouts
    for state in _ROLLOUT_STATES:
        yield "rollouts", sum(rollout["state"] == state for rollout in rollouts), {"state": state}
    for name, key in (("rollout_nodes_left", "waiting"), ("rollout_nodes_stuck", "stuck")):
        yield name, len({node for r in rollouts for node in hostlist.expand(r[key])}), {}


def _health(snapshot: _Snapshot) -> Iterator[Sample]:
    if health := snapshot.health:
        yield "breaker_open", int(health["breaker_open"]), {}
        for state in _NODE_COUNTS:
            yield "health_nodes", int(health[state]), {"state": state}


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()
