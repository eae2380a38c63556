"""Each cluster's stream of changes: adding to it, and reading any number of them as one."""

import heapq
import json
import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

from pydantic_core import from_json
from redis import RedisError

from slurmroll.errors import Refused
from slurmroll.store import isolation, watching
from slurmroll.store.connection import LONGEST_BLOCK, Connection
from slurmroll.store.keys import Keys

KEPT = 5000  # events of each cluster
LONGEST_TEXT = 1000
OLDEST = "0-0"
POSITION_PATTERN = r"^[0-9]{1,18}(-[0-9]{1,18})?$"

_PAGE = 100
_PAUSE_FOR_THE_CLOCK = 0.05
_PAUSE_FOR_REDIS = 0.2

Entry = list[str]  # a stream entry's names and values, in turn
_Stored = tuple[str, dict[str, str]]
_LUA = f"local KEPT = {KEPT}\n{files(__package__).joinpath('events.lua').read_text()}"


@dataclass(frozen=True)
class Event:
    """A change of state. Reading on from `position` gives those after it."""

    position: str
    at: datetime
    cluster: str
    kind: str  # update, step, rollout, pause, node or breaker; gap where some were dropped unread
    update: str  # its id, if the event is about one
    name: str  # of the step or node
    state: str
    data: dict[str, Any]


def emitting(script: str) -> str:
    """A Lua script in which `emit(stream, entries)` can be called."""
    return _LUA + script


def entry(
    cluster: str, kind: str, state: str, /, *, update: str = "", name: str = "", **data: object
) -> Entry:
    short = {k: v[:LONGEST_TEXT] if isinstance(v, str) else v for k, v in data.items()}
    return [
        *("cluster", cluster, "kind", kind, "update", update, "name", name),
        *("state", state, "data", json.dumps(short, separators=(",", ":"))),
    ]


def emit(redis: Connection, cluster: str, *entries: Entry) -> None:
    """`redis` may be the pipeline that makes the change, so that neither comes alone."""
    script = emitting("emit(KEYS[1], cjson.decode(ARGV[1]))")
    redis.eval(script, 1, Keys.of(cluster).events, json.dumps(entries))


def now(redis: Connection) -> str:
    """The position that divides what has happened from what is still to come."""
    seconds, microseconds = redis.time()
    ms, within = divmod(seconds * 1_000_000 + microseconds - 1, 1000)
    return f"{ms}-{within * 1000 + 999}"


def read(redis: Connection, clusters: Sequence[str], after: str, until: str) -> Iterator[Event]:
    """In the order in which they happened. `until` is `now`, or an earlier position."""
    after = _checked(after)
    streams = {Keys.of(cluster).events: cluster for cluster in clusters}
    pages = _pages(redis, clusters, after, count=_PAGE)
    each = [_of_cluster(redis, streams[key], page, after, until) for key, page in pages]
    return heapq.merge(*each, key=lambda event: _order(event.position))


def follow(
    redis: Connection, clusters: Callable[[], Sequence[str]], after: str | None = None
) -> Iterator[Event | None]:
    """Without end, by default from now. Yields None whenever it has caught up: once a second
    at least. `clusters` is asked anew each time, so that new ones join. Sits out a restart."""
    position = now(redis) if after is None else _checked(after)
    heard_at = -math.inf
    while True:
        try:
            for event in _follow(redis, clusters, position):
                position = event.position if event else position
                yield event
                heard_at = time.monotonic()
        except RedisError:
            if time.monotonic() - heard_at > watching.PATIENCE:
                raise
            time.sleep(_PAUSE_FOR_REDIS)


def _follow(
    redis: Connection, clusters: Callable[[], Sequence[str]], position: str
) -> Iterator[Event | None]:
    woken = False
    while True:
        until, names, event = now(redis), clusters(), None
        for event in read(redis, names, position, until):
            yield event
        position = max(position, until, key=_order)
        yield None
        if woken and event is None:  # by an entry that is dated in the future
            time.sleep(_PAUSE_FOR_THE_CLOCK)
        woken = bool(_pages(redis, names, position, count=1, wait=LONGEST_BLOCK))


def _pages(
    redis: Connection, clusters: Sequence[str], after: str, *, count: int, wait: float = 0
) -> list[tuple[str, list[_Stored]]]:
    """Of each stream that has entries. Waits up to `wait` seconds for one to have some."""

    def read_all(names: Sequence[str], block: int | None = None) -> Any:
        streams = {Keys.of(name).events: after for name in names}
        return redis.xread(streams, count=count, block=block) if streams else None

    pages, spoilt = isolation.apart(read_all, clusters)
    if wait and not pages:
        if not (sound := [name for name in clusters if name not in spoilt]):
            time.sleep(wait)
        pages = read_all(sound, int(wait * 1000))
    return list(pages or ())


def _of_cluster(
    redis: Connection, cluster: str, page: list[_Stored], after: str, until: str
) -> Iterator[Event]:
    while page:
        for position, fields in page:
            if _order(position) > _order(until):
                return
            previous = fields.get("previous", "")
            if after != OLDEST and _is_between(after, previous, position):
                yield _event(cluster, previous, {"kind": "gap"})
            yield _event(cluster, position, fields)
            after = position
        is_full = len(page) == _PAGE
        page = redis.xrange(Keys.of(cluster).events, f"({after}", until, _PAGE) if is_full else []


def _event(cluster: str, position: str, fields: dict[str, str]) -> Event:
    """A cluster's Redis user can put anything into its stream, so `cluster` is the stream's."""
    try:
        data = dict(from_json(fields.get("data", "{}")))  # takes only what can be sent on as JSON
    except (ValueError, TypeError):
        data = {}
    kind, update, name, state = (fields.get(key, "") for key in ("kind", "update", "name", "state"))
    at = datetime.fromtimestamp(_order(position)[0] / 1000, UTC)
    return Event(position, at, cluster, kind, update, name, state, data)


def _is_between(earlier: str, position: str, later: str) -> bool:
    is_position = re.fullmatch(POSITION_PATTERN, position) is not None
    return is_position and _order(earlier) < _order(position) < _order(later)


def _checked(position: str) -> str:
    if not re.fullmatch(POSITION_PATTERN, position):
        raise Refused("bad_position", f"{position[:50]!r} is not the position of an event, or 0")
    return "{}-{}".format(*_order(position))


def _order(position: str) -> tuple[int, int]:
    ms, _, within = position.partition("-")
    return int(ms), int(within or 0)
