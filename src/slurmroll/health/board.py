"""Health in Redis: the inbox of reports and orders, and a copy of what the worker knows."""

from collections.abc import Collection, Iterable
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

from slurmroll.errors import Unreachable
from slurmroll.frozen import Frozen
from slurmroll.health.status import NodeHealth
from slurmroll.health.verdict import Verdict
from slurmroll.store import events
from slurmroll.store.connection import Connection, execute_replicated
from slurmroll.store.keys import Keys

MAX_UNREAD = 100_000
MAX_UNREAD_BYTES = 128 * 2**20  # a report is refused if that many of its size would exceed this
_CHUNK = 2000

Backlog = Literal["drop", "replay"]

# Refusing tells the sender. Trimming would lose a fault without a word.
_POST = """
if redis.call('XLEN', KEYS[1]) >= tonumber(ARGV[1]) then return false end
return redis.call('XADD', KEYS[1], '*', 'by', ARGV[2], 'verdict', ARGV[3])
"""


class Order(Frozen):
    release: tuple[str, ...] = ()
    reset: Backlog | None = None


class Letter(NamedTuple):
    id: str
    age: float
    fields: dict[str, str]  # `by`, and a `verdict` or an `order`


class Summary(Frozen):
    mode: str | None = None  # None until the worker has started
    breaker_open: bool = False
    breaker_reason: str = ""
    faulty: int = 0  # nodes for which the policy asks for something
    held: int = 0  # for a person
    waiting: int = 0  # behind the breaker
    unread: int = 0


class HealthBoard:
    def __init__(self, redis: Connection, cluster: str) -> None:
        self._redis, self._cluster = redis, cluster
        self._summary = f"{Keys.of(cluster).prefix}health"
        self._inbox, self._nodes = f"{self._summary}-inbox", f"{self._summary}-nodes"
        self._post = redis.register_script(_POST)

    def post(self, verdict: Verdict, by: str) -> str:
        text = verdict.model_dump_json(exclude={"cards", "faults"})
        room = min(MAX_UNREAD, MAX_UNREAD_BYTES // len(text))
        post = partial(self._post, keys=[self._inbox], args=[room, by, text])
        if self._redis.replicas:
            post(client=(batch := self._redis.pipeline(transaction=False)))
            [posted] = execute_replicated(self._redis, batch, "send it again")
        else:
            posted = post()
        if posted is None:
            message = f"{room} reports wait for the worker of {self._cluster}; is it running?"
            raise Unreachable("inbox_full", message)
        return str(posted)

    def order(self, order: Order, by: str) -> str:
        posted: str = self._redis.xadd(self._inbox, {"by": by, "order": order.model_dump_json()})
        return posted

    def is_unread(self, letter_id: str) -> bool:
        return bool(self._redis.xrange(self._inbox, letter_id, letter_id))

    def letters(self, limit: int) -> list[Letter]:
        if not (found := self._redis.xrange(self._inbox, count=limit)):
            return []
        seconds, microseconds = self._redis.time()
        now = seconds + microseconds / 1e6
        return [
            Letter(position, max(0, now - int(position.partition("-")[0]) / 1000), fields)
            for position, fields in found
        ]

    def discard_through(self, letter_id: str) -> None:
        # One that is not there was of an earlier Redis, whose clock may have been ahead.
        if self.is_unread(letter_id):
            batch = self._redis.pipeline()
            batch.xtrim(self._inbox, minid=letter_id, approximate=False)
            batch.xdel(self._inbox, letter_id).execute()

    def summary(self) -> Summary:
        fields, unread = self._redis.pipeline().hgetall(self._summary).xlen(self._inbox).execute()
        fields.pop("version", None)
        return Summary(**fields, unread=unread)

    def nodes(self, names: Collection[str] | None = None) -> list[NodeHealth]:
        if names is None:
            texts = self._redis.hvals(self._nodes)
        else:
            texts = self._redis.hmget(self._nodes, list(names)) if names else []
        return [NodeHealth.model_validate_json(text) for text in texts if text]

    def version(self) -> str | None:
        """Of the worker's database, as it was last copied."""
        version: str | None = self._redis.hget(self._summary, "version")
        return version

    def forget_nodes(self) -> None:
        self._redis.pipeline().hdel(self._summary, "version").delete(self._nodes).execute()

    def publish(
        self,
        summary: Summary,
        version: str,
        nodes: Iterable[NodeHealth],
        gone: Collection[str] = (),
        news: Collection[events.Entry] = (),
    ) -> None:
        shown, pending = set(NodeHealth.model_fields), iter(nodes)
        while chunk := {n.node: n.model_dump_json(include=shown) for n in islice(pending, _CHUNK)}:
            self._redis.hset(self._nodes, mapping=chunk)
        batch = self._redis.pipeline()
        if gone:
            batch.hdel(self._nodes, *gone)
        fields = summary.model_dump(exclude={"unread"}) | {
            "breaker_open": int(summary.breaker_open)
        }
        batch.hset(self._summary, mapping=fields | {"version": version})
        if news:
            events.emit(batch, self._cluster, *news)
        batch.execute()
