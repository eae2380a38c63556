"""The worker's share: reading the inbox, deciding, and asking for repairs.

A turn is saved in one transaction. The repairs and the copy in Redis follow from the database,
and are brought in line with it after any crash.
"""

import logging
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from slurmroll.head_node import HeadNode
from slurmroll.health import database
from slurmroll.health.board import HealthBoard, Letter, Order, Summary
from slurmroll.health.census import CensusTaker
from slurmroll.health.database import Database, Header
from slurmroll.health.decisions import ID_PREFIX, Decisions
from slurmroll.health.formats import xid
from slurmroll.health.records import Record
from slurmroll.health.status import Deed
from slurmroll.health.verdict import Verdict
from slurmroll.rollout import repairs
from slurmroll.rollout.repairs import RepairProgress
from slurmroll.slurm import hostlist
from slurmroll.store import events
from slurmroll.store.connection import Connection
from slurmroll.store.keys import Keys

logger = logging.getLogger("slurmroll")

BATCH = 2000
MAX_NODES = 100_000
PAUSE = 0.25


class HealthKeeper:
    def __init__(self, head: HeadNode, redis: Connection, identity: str) -> None:
        self._head, self._redis, self._identity = head, redis, identity
        self._cluster, self._settings = head.site.cluster, head.site.health
        self._board = HealthBoard(redis, self._cluster)
        self._path = head.journal.directory / "health.sqlite"
        self._excluded = frozenset(hostlist.expand(self._settings.exclude))
        self._census = CensusTaker(head)
        self._progress: dict[str, RepairProgress] = {}
        self._is_in_step = False

    def turn(self) -> float:
        """Returns how long to pause before the next."""
        if self._redis.get(Keys.of(self._cluster).owner) not in (None, self._identity):
            return PAUSE
        was_in_step, self._is_in_step = self._is_in_step, False
        is_busy = False
        if self._path.exists() or self._board.letters(1):
            with database.opened(self._path) as stored:
                header = stored.header()
                if not was_in_step or self._board.version() != header.version:
                    self._catch_up(stored, header)
                is_busy = self._work(stored, header)
        elif not was_in_step or self._board.version() != "":
            self._board.forget_nodes()
            self._board.publish(Summary(mode=self._settings.mode), "", ())
        self._is_in_step = True
        return 0 if is_busy else PAUSE

    def _catch_up(self, stored: Database, header: Header) -> None:
        """After a start, whose site file may differ, a failed turn, or a loss in Redis."""
        stored.make_all_due()
        self._progress = {}
        if self._board.version() != header.version:
            self._board.forget_nodes()
            self._board.publish(self._summary(stored, header), header.version, stored.all_records())
        else:
            self._board.publish(self._summary(stored, header), header.version, ())
        if header.last_letter:
            self._board.discard_through(header.last_letter)

    def _work(self, stored: Database, header: Header) -> bool:
        now, letters = self._head.cluster.clock.now(), self._board.letters(BATCH)
        progress = repairs.progress(self._head.journal)
        # No timer runs out while an unread report could stop it.
        due = stored.due(now, BATCH) if len(letters) < BATCH else []
        moved = [node for node, each in progress.items() if self._progress.get(node) != each]
        if not (letters or due or moved):
            return False

        breaker, desk = header.breaker, _Desk(stored)
        tripped_before = breaker.tripped_at
        census = cache(self._census.take)
        decisions = Decisions(self._settings, self._excluded, breaker, progress, census, now)
        self._read(letters, desk, decisions)
        desk.fetch([*due, *moved])
        was_open = breaker.is_open
        decisions.decide(desk.records.values())
        if breaker.is_open and not was_open:
            decisions.decide(desk.fetch(breaker.taken))

        gone = {node for node, record in desk.records.items() if decisions.is_forgotten(record)}
        if desk.has_strangers:
            gone |= set(stored.surplus(MAX_NODES)) - desk.records.keys()
        records = [record for record in desk.records.values() if record.node not in gone]
        header.version = secrets.token_hex(8)
        header.last_letter = letters[-1].id if letters else header.last_letter
        stored.save(header, records, gone)

        self._ask(desk.records.values(), progress)
        self._progress = progress
        news = list(self._news(desk))
        if breaker.tripped_at != tripped_before:
            state = "open" if breaker.is_open else "closed"
            logger.warning("the health breaker is %s. %s", state, breaker.reason)
            news.append(events.entry(self._cluster, "breaker", state, reason=breaker.reason))
        self._board.publish(self._summary(stored, header), header.version, records, gone, news)
        if letters:
            self._board.discard_through(letters[-1].id)
        return BATCH in (len(letters), len(due))

    def _read(self, letters: list[Letter], desk: "_Desk", decisions: Decisions) -> None:
        readable = [(letter, said) for letter in letters if (said := _content(letter))]
        desk.fetch(said.node for _, said in readable if isinstance(said, Verdict))
        for letter, said in readable:
            by = letter.fields.get("by", "")[:200]
            if isinstance(said, Verdict):
                verdict, record = xid.remapped(said, self._settings.xids), desk.record_of(said.node)
                record.absorb(verdict, letter.id, by, decisions.now - letter.age)
                decisions.break_quiet(record)
                continue
            for record in desk.fetch(said.release):
                decisions.release(record, by)
            if said.reset:
                # So that reports from before the order, in this batch too, are of the backlog.
                decisions.decide(desk.records.values())
                desk.fetch([*desk.stored.standing("waiting"), *decisions.breaker.taken])
                decisions.reset_breaker(desk.records.values(), said.reset, by)

    def _ask(self, records: Collection[Record], progress: dict[str, RepairProgress]) -> None:
        wanted = [record.repair for record in records if record.repair]
        over = [
            record.node
            for record in records
            if record.repair is None
            and record.node in progress
            and progress[record.node].repair.id.startswith(ID_PREFIX)
        ]
        if wanted or over:
            repairs.ask(self._head.journal, wanted, over)

    def _summary(self, stored: Database, header: Header) -> Summary:
        counts = stored.counts()
        return Summary(
            mode=self._settings.mode,
            breaker_open=header.breaker.is_open,
            breaker_reason=header.breaker.reason,
            faulty=sum(counts.get(standing, 0) for standing in ("faulty", "held", "waiting")),
            held=counts.get("held", 0),
            waiting=counts.get("waiting", 0),
        )

    def _news(self, desk: "_Desk") -> Iterator[events.Entry]:
        alike = defaultdict(list)
        for record, deed in desk.new_deeds():
            alike[record.state, deed.what].append(record.node)
        for (state, what), nodes in alike.items():
            names = hostlist.fold(nodes)
            logger.info("%s (%s): %s", names[: events.LONGEST_TEXT], state, what)
            yield events.entry(self._cluster, "node", state, name=names, what=what)


class _Desk:
    """The records that one turn works on."""

    def __init__(self, stored: Database) -> None:
        self.stored = stored
        self.records: dict[str, Record] = {}
        self.has_strangers = False
        self._earlier: dict[str, list[Deed]] = {}

    def fetch(self, names: Iterable[str]) -> list[Record]:
        wanted = dict.fromkeys(names)
        found = self.stored.records(name for name in wanted if name not in self.records)
        self.records |= found
        self._earlier |= {name: record.history for name, record in found.items()}
        return [self.records[name] for name in wanted if name in self.records]

    def record_of(self, name: str) -> Record:
        if name not in self.records:
            self.records[name], self.has_strangers = Record(node=name), True
        return self.records[name]

    def new_deeds(self) -> Iterator[tuple[Record, Deed]]:
        for name, record in self.records.items():
            if record.history is not (earlier := self._earlier.get(name, [])):
                yield from ((record, deed) for deed in record.history if deed not in earlier)


def _content(letter: Letter) -> Verdict | Order | None:
    try:
        if "order" in letter.fields:
            return Order.model_validate_json(letter.fields["order"])
        return Verdict.model_validate_json(letter.fields.get("verdict", ""))
    except ValueError:
        logger.warning("dropped %s from the health inbox: no client of ours wrote it", letter.id)
        return None
