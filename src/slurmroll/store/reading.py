"""Reading updates as plain JSON. Free of pydantic, so that `slurmroll status` starts quickly."""

import heapq
import json
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any

from redis.exceptions import NoPermissionError

from slurmroll.errors import Refused
from slurmroll.store import acl
from slurmroll.store.connection import Connection
from slurmroll.store.keys import CLUSTERS, FORMAT, UPDATE_IDS, Keys
from slurmroll.unknown import unknown_cluster, unknown_update
from slurmroll.updates.names import update_id_in

Json = dict[str, Any]

_NEVER = 10**18  # beyond any time of arrival


def locate(redis: Connection, any_id: str) -> tuple[str, str]:
    """The cluster and update id behind an update id or a task id."""
    update_id = update_id_in(any_id)
    if cluster := redis.hget(UPDATE_IDS, update_id):
        return cluster, update_id
    names = clusters(redis)
    aliased = redis.mget([Keys.of(name).task(any_id) for name in names]) if names else []
    for name, update_id in zip(names, aliased, strict=True):
        if update_id and redis.hget(UPDATE_IDS, update_id) == name:
            return name, update_id
    raise unknown_update(any_id)


def clusters(redis: Connection) -> list[str]:
    """Those whose worker has ever connected. A cluster's own Redis user sees only that one."""
    try:
        claimed = redis.smembers(CLUSTERS)
    except NoPermissionError:
        if (own := acl.cluster_of(redis.acl_whoami())) is None:
            raise
        claimed = [own]
    # Any cluster's user can add a name, but only under its own can it write a format.
    names = sorted(name for name in claimed if ":" not in name)
    formats = redis.mget([Keys.of(name).format for name in names]) if names else []
    return [name for name, stored in zip(names, formats, strict=True) if stored]


def check_format(cluster: str, stored: str | None) -> None:
    if stored is not None and int(stored) > FORMAT:
        raise Refused(
            "newer_format",
            f"the records of {cluster} have format {stored} and this slurmroll reads {FORMAT}: "
            "upgrade it",
        )


def stored_format(redis: Connection, cluster: str) -> str | None:
    """None for a cluster whose worker has never connected."""
    stored: str | None = redis.get(Keys.of(cluster).format)
    return stored


def live(redis: Connection, cluster: str) -> Json:
    return lives(redis, [cluster])[cluster]


def lives(redis: Connection, names: Collection[str]) -> dict[str, Json]:
    """In one round trip, however many."""
    batch = redis.pipeline()
    for name in names:
        keys = Keys.of(name)
        batch.get(keys.format).zrange(keys.facts, -1, -1).exists(keys.owner).get(keys.paused)
    replies = iter(batch.execute())
    return {name: _live(name, *islice(replies, 4)) for name in names}


def _live(cluster: str, stored: str | None, facts: list[str], owned: int, paused: str) -> Json:
    check_format(cluster, stored)
    unseen = dict.fromkeys(("revision", "slurmctld", "clustermgtd", "observed_at"))
    return (json.loads(facts[0]) if facts else unseen | {"uncommitted_files": False}) | {
        "worker": "online" if owned else "away",
        "paused": json.loads(paused or "null"),
    }


def statuses(redis: Connection, cluster: str, update_ids: list[str]) -> list[Json]:
    return statuses_across(redis, [(cluster, update_id) for update_id in update_ids])


def statuses_across(redis: Connection, updates: Sequence[tuple[str, str]]) -> list[Json]:
    """Of (cluster, id) pairs, in two round trips. Forgotten updates are left out."""
    batch = redis.pipeline()
    for cluster, update_id in updates:
        keys = Keys.of(cluster)
        batch.hget(keys.update(update_id), "record").hget(keys.rollouts, update_id)
    replies = batch.execute()
    # Read last, so that it is at least as new as the records.
    now = lives(redis, {cluster for cluster, _ in updates})
    found = []
    for (cluster, update_id), record, rollout in zip(
        updates, replies[::2], replies[1::2], strict=True
    ):
        if record is not None:
            # Whose it is follows from where it lies, which a cluster's Redis user cannot forge.
            fields = json.loads(record) | {"id": update_id, "cluster": cluster}
            del fields["progress"]
            found.append(fields | {"rollout": json.loads(rollout or "null"), "live": now[cluster]})
    return found


def status(redis: Connection, any_id: str) -> Json:
    cluster, update_id = locate(redis, any_id)
    for found in statuses(redis, cluster, [update_id]):
        return found
    raise unknown_update(any_id)


def chosen(known: Sequence[str], cluster: str | None) -> Sequence[str]:
    """That one, or else all."""
    if cluster is not None and cluster not in known:
        raise unknown_cluster(cluster, known)
    return known if cluster is None else [cluster]


def page(
    redis: Connection, names: Sequence[str], limit: int, before: int | None = None
) -> tuple[list[Json], int | None]:
    """These clusters' updates, newest first, and the next page's `before` if there is one."""
    batch, top = redis.pipeline(transaction=False), f"({_NEVER if before is None else before}"
    for name in names:
        batch.zrevrangebyscore(Keys.of(name).updates, top, 0, 0, limit + 1, withscores=True)
    arrivals = (
        (arrival, name, update_id)
        for name, scored in zip(names, batch.execute(), strict=True)
        for update_id, arrival in scored
    )
    newest = heapq.nlargest(limit + 1, arrivals)
    found = statuses_across(redis, [(name, update_id) for _, name, update_id in newest[:limit]])
    return found, int(newest[limit - 1][0]) if len(newest) > limit else None


def log(redis: Connection, any_id: str) -> list[Json]:
    cluster, update_id = locate(redis, any_id)
    return [json.loads(line) for line in redis.lrange(Keys.of(cluster).log(update_id), 0, -1)]
