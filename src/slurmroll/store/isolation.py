"""Reading many clusters at once, though each one's Redis user can write anything into its keys."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

import redis

from slurmroll.errors import Refused

Result = TypeVar("Result")
Read = Callable[[Sequence[str]], Result]


def apart(read: Read[Result], names: Sequence[str]) -> tuple[Result, dict[str, str]]:
    """What `read` makes of the clusters that it can read, and for each of the others why not."""
    try:
        return read(names), {}
    except Exception as error:
        spoilt = _spoilt(read, names, error)
    return read([name for name in names if name not in spoilt]), spoilt


def of_readable(read: Read[Result], names: Sequence[str]) -> Result:
    """Warns of the clusters that it leaves out, and refuses to leave out all."""
    result, spoilt = apart(read, names)
    for name, why in spoilt.items():
        if len(spoilt) == len(names):
            raise Refused("unreadable", why)
        logging.getLogger("slurmroll").warning(
            "%s, so it is left out", why, extra={"cluster": name}
        )
    return result


def _spoilt(read: Read[object], names: Sequence[str], error: Exception) -> dict[str, str]:
    """Found by halving, given that reading all of `names` raised `error`."""
    if isinstance(error, redis.RedisError) and "WRONGTYPE" not in str(error):
        raise error
    if len(names) <= 1:
        # Other errors may quote the records at any length.
        cause = error.message if isinstance(error, Refused) else type(error).__name__
        return {
            name: f"the cluster {name} has records that cannot be read ({cause})" for name in names
        }
    found: dict[str, str] = {}
    for half in (names[: len(names) // 2], names[len(names) // 2 :]):
        try:
            read(half)
        except Exception as again:
            found |= _spoilt(read, half, again)
    return found
