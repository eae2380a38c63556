"""The truth about nodes' health, in `state_dir`.

SQLite and not a file of the journal, since a few of 50,000 records change every second.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from slurmroll.errors import PassingFault
from slurmroll.health.breaker import Breaker
from slurmroll.health.records import Record

_TABLES = """
CREATE TABLE IF NOT EXISTS header (id INTEGER PRIMARY KEY, header TEXT);
CREATE TABLE IF NOT EXISTS nodes (
    node TEXT PRIMARY KEY, standing TEXT, due REAL, last_report REAL, record TEXT
);
CREATE INDEX IF NOT EXISTS by_due ON nodes (due);
CREATE INDEX IF NOT EXISTS by_standing ON nodes (standing, last_report);
"""


class Header(BaseModel):
    model_config = ConfigDict(defer_build=True)

    version: str = ""  # differs after every change
    last_letter: str | None = None
    breaker: Breaker = Field(default_factory=Breaker)


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def header(self) -> Header:
        stored = self._column("SELECT header FROM header")
        return Header.model_validate_json(stored[0]) if stored else Header()

    def records(self, names: Iterable[str]) -> dict[str, Record]:
        query = "SELECT record FROM nodes WHERE node IN (SELECT value FROM json_each(?))"
        found = map(Record.model_validate_json, self._column(query, json.dumps(list(names))))
        return {record.node: record for record in found}

    def all_records(self) -> Iterator[Record]:
        for (text,) in self._connection.execute("SELECT record FROM nodes"):
            yield Record.model_validate_json(text)

    def due(self, now: float, limit: int) -> list[str]:
        return self._column(
            "SELECT node FROM nodes WHERE due <= ? ORDER BY due LIMIT ?", now, limit
        )

    def standing(self, *standings: str) -> list[str]:
        query = "SELECT node FROM nodes WHERE standing IN (SELECT value FROM json_each(?))"
        return self._column(query, json.dumps(standings))

    def counts(self) -> dict[str, int]:
        query = "SELECT standing, count(*) FROM nodes WHERE standing > 'clear' GROUP BY standing"
        return dict(self._connection.execute(query).fetchall())

    def make_all_due(self) -> None:
        with self._connection:
            self._connection.execute("UPDATE nodes SET due = 0 WHERE standing > 'clear'")

    def surplus(self, limit: int) -> list[str]:
        """Beyond `limit`, the nodes without a fault that have been silent longest."""
        [count] = self._column("SELECT count(*) FROM nodes")
        query = (
            "SELECT node FROM nodes WHERE standing IN ('clear', 'noted') "
            "ORDER BY last_report LIMIT ?"
        )
        return self._column(query, count - limit) if count > limit else []

    def save(self, header: Header, records: Iterable[Record], gone: Iterable[str]) -> None:
        """All or nothing, and durable on return."""
        rows = (
            (r.node, r.standing, r.due, r.last_report, r.model_dump_json(exclude={"state"}))
            for r in records
        )
        with self._connection as change:
            change.execute("REPLACE INTO header VALUES (1, ?)", (header.model_dump_json(),))
            change.executemany("REPLACE INTO nodes VALUES (?, ?, ?, ?, ?)", rows)
            change.executemany("DELETE FROM nodes WHERE node = ?", zip(gone))

    def _column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self._connection.execute(query, values)]


@contextmanager
def opened(path: Path) -> Iterator[Database]:
    """Briefly, so that no pool process is forked with a transaction open for long."""
    try:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(_TABLES)
            yield Database(connection)
    except sqlite3.Error as error:
        raise PassingFault("journal_error", f"cannot use {path}: {error}") from error
