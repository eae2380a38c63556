"""Following an update through its cluster's event stream."""

import math
import time
from collections.abc import Iterator

from redis import RedisError

from slurmroll.errors import Refused, Unreachable, WaitTimedOut
from slurmroll.store import reading
from slurmroll.store.connection import LONGEST_BLOCK, Connection
from slurmroll.store.keys import Keys
from slurmroll.updates.names import FINAL_STATES

# Long enough for a supervisor to restart the worker or Redis.
PATIENCE = 20.0

_ENDS = FINAL_STATES | {"done", "halted", "aborted"}


def is_over(status: reading.Json, *, rollout: bool) -> bool:
    rolling = rollout and status["rollout"] and status["rollout"]["state"] not in _ENDS
    return status["state"] in FINAL_STATES and not rolling


def follow(
    redis: Connection,
    any_id: str,
    timeout: float | None = None,
    *,
    rollout: bool = False,
    every_change: bool = True,
) -> Iterator[reading.Json]:
    """Yields statuses, the last of which is final. Without `every_change`, only that one."""
    cluster, update_id = reading.locate(redis, any_id)
    events = Keys.of(cluster).events
    newest = redis.xrevrange(events, count=1)
    position = newest[0][0] if newest else "0"
    heard_at = time.monotonic()
    deadline = heard_at + (math.inf if timeout is None else timeout)
    status = reading.status(redis, update_id)
    while not is_over(status, rollout=rollout):
        if every_change:
            yield status
        now = time.monotonic()
        if now >= deadline:
            raise WaitTimedOut(
                "wait_timed_out",
                f"update {update_id} goes on ({status['state']}); see: slurmroll watch {update_id}",
            )
        try:
            until = min(deadline, now + LONGEST_BLOCK)
            position = _await_event(redis, events, position, update_id, until, every_change)
            status = reading.status(redis, update_id)
        except (RedisError, Refused):  # an emptied Redis gets its open update back from the journal
            if now - heard_at > PATIENCE:
                raise
            time.sleep(0.2)
            continue
        if status["live"]["worker"] == "online":
            heard_at = now
        elif now - heard_at > PATIENCE:
            raise Unreachable(
                "worker_away",
                f"the worker of {cluster} is not running; update {update_id} stays "
                f"{status['state']} until it is back",
            )
    yield status


def _await_event(
    redis: Connection, stream: str, position: str, update_id: str, until: float, any_change: bool
) -> str:
    while (left := until - time.monotonic()) > 0:
        for _, entries in redis.xread({stream: position}, block=math.ceil(left * 1000)) or ():
            position = str(entries[-1][0])
            for _, event in entries:
                ended = event.get("kind") != "step" and event.get("state") in _ENDS
                if event.get("update") == update_id and (any_change or ended):
                    return position
    return position
