"""How any number of clusters stand, in three round trips."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from slurmroll.store import reading
from slurmroll.store.connection import Connection
from slurmroll.store.keys import Keys
from slurmroll.store.reading import Json


@dataclass
class Snapshot:
    live: Json
    counts: dict[str, int]
    health: dict[str, str]
    active: Json | None = None
    last: Json | None = None
    rollouts: list[Json] = field(default_factory=list)


def read(redis: Connection, clusters: Sequence[str]) -> dict[str, Snapshot]:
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
        snapshots[cluster], keys = Snapshot(live, counts, health), Keys.of(cluster)
        # No id is empty, so that stands for none.
        batch.hget(keys.update(active or ""), "record").hget(keys.update(last or ""), "record")
        batch.hmget(keys.rollouts, [*rolling, ""])
    replies = iter(batch.execute())
    for snapshot in snapshots.values():
        active, last, rollouts = islice(replies, 3)
        snapshot.active, snapshot.last = json.loads(active or "null"), json.loads(last or "null")
        snapshot.rollouts = [json.loads(text) for text in rollouts if text]
    return snapshots
