"""Reading updates as plain JSON. Free of pydantic, so that `slurmroll status` starts quickly."""

import json
from typing import Any

from slurmroll.errors import Refused
from slurmroll.store.connection import Connection
from slurmroll.store.keys import CLUSTERS, FORMAT, UPDATE_IDS, Keys, task_alias
from slurmroll.updates.names import update_id_in

Json = dict[str, Any]


def locate(redis: Connection, any_id: str) -> tuple[str, str]:
    """The cluster and update id behind an update id or a task id."""
    update_id = update_id_in(any_id)
    if not (cluster := redis.hget(UPDATE_IDS, update_id)):
        update_id = redis.get(task_alias(any_id)) or update_id
        cluster = redis.hget(UPDATE_IDS, update_id)
    if not cluster:
        raise _unknown(any_id)
    return cluster, update_id


def clusters(redis: Connection) -> list[str]:
    return sorted(redis.hkeys(CLUSTERS))


def check_format(cluster: str, stored: str | None) -> None:
    if stored is not None and int(stored) > FORMAT:
        raise Refused(
            "newer_format",
            f"the records of {cluster} have format {stored} and this slurmroll reads {FORMAT}: "
            "upgrade it",
        )


def live(redis: Connection, cluster: str) -> Json:
    keys = Keys.of(cluster)
    batch = redis.pipeline()
    batch.hget(CLUSTERS, cluster).zrange(keys.facts, -1, -1).exists(keys.owner).get(keys.paused)
    stored_format, facts, owned, paused = batch.execute()
    check_format(cluster, stored_format)
    unseen = dict.fromkeys(("revision", "slurmctld", "clustermgtd", "observed_at"))
    return (json.loads(facts[0]) if facts else unseen | {"uncommitted_files": False}) | {
        "worker": "online" if owned else "away",
        "paused": json.loads(paused or "null"),
    }


def statuses(redis: Connection, cluster: str, update_ids: list[str]) -> list[Json]:
    keys = Keys.of(cluster)
    batch = redis.pipeline()
    for update_id in update_ids:
        batch.hget(keys.update(update_id), "record").hget(keys.rollouts, update_id)
    replies = batch.execute()
    # Read last, so that it is at least as new as the records.
    now = live(redis, cluster)
    found = []
    for record, rollout in zip(replies[::2], replies[1::2], strict=True):
        if record is not None:
            fields = json.loads(record)
            del fields["progress"]
            found.append(fields | {"rollout": json.loads(rollout or "null"), "live": now})
    return found


def status(redis: Connection, any_id: str) -> Json:
    cluster, update_id = locate(redis, any_id)
    for found in statuses(redis, cluster, [update_id]):
        return found
    raise _unknown(any_id)


def recent(redis: Connection, cluster: str | None, limit: int) -> list[Json]:
    """The newest updates of one cluster, or of all."""
    found: list[Json] = []
    for name in [cluster] if cluster else clusters(redis):
        found += statuses(redis, name, redis.zrevrange(Keys.of(name).updates, 0, limit - 1))
    if cluster is None:
        found.sort(key=lambda update: update["submitted_at"], reverse=True)
    return found[:limit]


def log(redis: Connection, any_id: str) -> list[Json]:
    cluster, update_id = locate(redis, any_id)
    return [json.loads(line) for line in redis.lrange(Keys.of(cluster).log(update_id), 0, -1)]


def _unknown(any_id: str) -> Refused:
    return Refused("unknown_update", f"there is no update {any_id!r}; see: slurmroll list")
