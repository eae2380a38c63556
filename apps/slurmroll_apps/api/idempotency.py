"""Idempotency-Key: a request that is sent again acts once."""

import json
import time
from collections.abc import Callable
from datetime import timedelta

from slurmroll.errors import Refused
from slurmroll.store.connection import Connection
from slurmroll_apps.api.tokens import KEY_PREFIX, digest

Done = tuple[str, bool]  # the result, and whether it is an earlier one

REMEMBERED = timedelta(hours=24)

# An API that died while acting must not block the key for a day.
_LONGEST_ACT = timedelta(seconds=20)


def scoped(token_name: str, key: str) -> str:
    """So that two callers who pick the same key do not meet."""
    return digest(f"{token_name}\n{key}")


def once(redis: Connection, key: str, asked: str, act: Callable[[], Done]) -> Done:
    """What `act` returned, now or the first time.

    A refusal is not remembered, so the key can be used again once its cause is gone.
    """
    name, claim = f"{KEY_PREFIX}key:{key}", {"asked": digest(asked)}
    while not redis.set(name, json.dumps(claim), nx=True, ex=_LONGEST_ACT):
        earlier = json.loads(redis.get(name) or "null") or claim
        if earlier["asked"] != claim["asked"]:
            raise Refused("key_in_use", "this Idempotency-Key was sent with another request")
        if "result" in earlier:
            return earlier["result"], True
        time.sleep(0.05)
    try:
        result, repeated = act()
    except BaseException:
        redis.delete(name)
        raise
    redis.set(name, json.dumps(claim | {"result": result}), ex=REMEMBERED)
    return result, repeated
