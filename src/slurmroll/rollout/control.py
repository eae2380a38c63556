"""Reading and steering rollouts through Redis. The worker carries the orders out."""

from collections.abc import Iterator
from contextlib import suppress

from redis import WatchError

from slurmroll.errors import Refused
from slurmroll.frozen import Frozen
from slurmroll.rollout.status import Order, RolloutStatus, Steering
from slurmroll.slurm import hostlist
from slurmroll.store import reading
from slurmroll.store.connection import Connection
from slurmroll.store.keys import Keys


class NodeProgress(Frozen):
    node: str
    phase: str  # failed, checking, replacing, draining, queued, left_alone or done
    detail: str = ""


class RolloutReport(Frozen):
    id: str  # of its update
    cluster: str
    rollout: RolloutStatus
    asked: Order | None = None  # an order that the worker has yet to carry out

    def nodes(self) -> Iterator[NodeProgress]:
        """Those that need attention first."""
        status, stuck = self.rollout, set(hostlist.expand(self.rollout.stuck))
        groups = [
            *(("failed", names, why) for names, why in status.failed.items()),
            ("checking", status.checking, ""),
            ("replacing", status.replacing, ""),
            ("draining", status.draining, ""),
            ("queued", status.queued, ""),
            *(("left_alone", names, why) for names, why in status.left_alone.items()),
            ("done", status.done, ""),
        ]
        for phase, names, why in groups:
            for name in hostlist.expand(names):
                detail = why or ("free of jobs, yet not replaced" if name in stuck else "")
                yield NodeProgress(node=name, phase=phase, detail=detail)


def report(redis: Connection, any_id: str) -> RolloutReport:
    cluster, update_id = reading.locate(redis, any_id)
    for found in _reports(redis, cluster, [update_id]):
        return found
    raise Refused("no_rollout", f"update {update_id} has no rollout; see: slurmroll status")


def current(redis: Connection, cluster: str) -> list[RolloutReport]:
    """Newest first: those that are not over, or else the last one."""
    keys = Keys.of(cluster)
    ids = redis.hkeys(keys.rollouts)
    arrivals = redis.zmscore(keys.updates, ids) if ids else []
    ranked = sorted(zip((at or 0 for at in arrivals), ids, strict=True), reverse=True)
    found = _reports(redis, cluster, [update_id for _, update_id in ranked])
    return [each for each in found if not _is_over(each.rollout)] or found[:1]


def steer(
    redis: Connection, any_id: str, order: Order, by: str = "", reason: str = ""
) -> RolloutReport:
    found = report(redis, any_id)
    state = "being aborted" if found.asked == "abort" else found.rollout.state
    if order == "release" and not found.rollout.failed:
        raise Refused("nothing_to_release", f"no node of the rollout of {found.id} has failed")
    concerns_failed = state == "aborted" and found.rollout.failed and order in ("resume", "release")
    if state in ("done", "aborted", "being aborted") and not concerns_failed:
        if order == "abort" and state != "done":
            return found
        raise Refused("rollout_over", f"the rollout of {found.id} is {state}")
    steering = Steering(order=order, by=by[:1000], reason=reason[:1000])
    redis.hset(_orders_key(found.cluster), found.id, steering.model_dump_json())
    return found.model_copy(update={"asked": order})


def orders(redis: Connection, cluster: str) -> dict[str, Steering]:
    stored = redis.hgetall(_orders_key(cluster))
    return {update_id: Steering.model_validate_json(text) for update_id, text in stored.items()}


def acknowledge(redis: Connection, cluster: str, update_id: str, done: Steering) -> None:
    """Keeps a newer order. One that stays by a race is carried out again, which is harmless."""
    key = _orders_key(cluster)
    with redis.pipeline() as batch, suppress(WatchError):
        batch.watch(key)
        if orders(redis, cluster).get(update_id) == done:
            batch.multi()
            batch.hdel(key, update_id).execute()


def _orders_key(cluster: str) -> str:
    return f"{Keys.of(cluster).prefix}rollout-orders"


def _is_over(status: RolloutStatus) -> bool:
    return status.state == "done" or (status.state == "aborted" and not status.failed)


def _reports(redis: Connection, cluster: str, ids: list[str]) -> list[RolloutReport]:
    # Orders first: one that is gone by now has had its effect on the statuses.
    asked = orders(redis, cluster)
    texts = redis.hmget(Keys.of(cluster).rollouts, ids) if ids else []
    return [
        RolloutReport(
            id=update_id,
            cluster=cluster,
            rollout=RolloutStatus.model_validate_json(text),
            asked=asked[update_id].order if update_id in asked else None,
        )
        for update_id, text in zip(ids, texts, strict=True)
        if text
    ]
