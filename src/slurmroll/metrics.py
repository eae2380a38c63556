"""Prometheus metrics, read from Redis at each scrape: the workers need no port."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from slurmroll.slurm import hostlist
from slurmroll.store import isolation, reading, snapshots
from slurmroll.store.connection import Connection
from slurmroll.store.snapshots import Snapshot
from slurmroll.updates.names import StepState
from slurmroll.updates.status import storable

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# No label holds an id or anyone's text, so the number of series follows that of the clusters.
GAUGES = {
    "unreadable": "Whether the cluster's records cannot be read. It then has no other metric.",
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


class ClusterCollector(Collector):
    """Of these clusters, or of all. Its round trips do not grow with their number."""

    def __init__(self, redis: Connection, clusters: Sequence[str] | None = None) -> None:
        self._redis = redis
        self._clusters = clusters

    def collect(self) -> Iterator[GaugeMetricFamily]:
        names = reading.clusters(self._redis) if self._clusters is None else self._clusters
        families = {name: GaugeMetricFamily(f"slurmroll_{name}", GAUGES[name]) for name in GAUGES}
        samples, spoilt = isolation.apart(partial(_samples, self._redis), names)
        samples += [("unreadable", name in spoilt, {"cluster": name}) for name in names]
        for name, value, labels in samples:
            families[name].add_sample(families[name].name, labels, value)
        yield from families.values()


def exposition(redis: Connection, clusters: Sequence[str] | None = None) -> bytes:
    """In Prometheus's text format."""
    return generate_latest(ClusterCollector(redis, clusters))


def _samples(redis: Connection, clusters: Sequence[str]) -> list[Sample]:
    return [
        (name, float(value), {"cluster": cluster} | {k: storable(v) for k, v in labels.items()})
        for cluster, snapshot in snapshots.read(redis, clusters).items()
        for subject in (_head_node, _updates, _rollouts, _health)
        for name, value, labels in subject(snapshot)
    ]


def _head_node(snapshot: Snapshot) -> Iterator[Sample]:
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


def _updates(snapshot: Snapshot) -> Iterator[Sample]:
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


def _rollouts(snapshot: Snapshot) -> Iterator[Sample]:
    rollouts = snapshot.rollouts
    for state in _ROLLOUT_STATES:
        yield "rollouts", sum(rollout["state"] == state for rollout in rollouts), {"state": state}
    for name, key in (("rollout_nodes_left", "waiting"), ("rollout_nodes_stuck", "stuck")):
        yield name, len({node for r in rollouts for node in hostlist.expand(r[key])}), {}


def _health(snapshot: Snapshot) -> Iterator[Sample]:
    if health := snapshot.health:
        yield "breaker_open", int(health["breaker_open"]), {}
        for state in _NODE_COUNTS:
            yield "health_nodes", int(health[state]), {"state": state}


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()
