"""One update, as a step sees it."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from slurmroll.errors import Fault, SlurmrollError
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Attempt, Notes
from slurmroll.planner.guards import FENCE_PREFIX
from slurmroll.planner.model import Plan
from slurmroll.sealing.opening import Secrets
from slurmroll.updates.request import Request
from slurmroll.updates.status import storable

logger = logging.getLogger("slurmroll")

_MAX_LOG_LINE = 1000


class NotPrepared(Fault):
    def __init__(self, update_id: str) -> None:
        super().__init__("not_prepared", f"this head node's journal has no plan for {update_id}")


class Update:
    def __init__(
        self,
        head: HeadNode,
        update_id: str,
        run: int = 1,
        fetch_request: Callable[[], Request] | None = None,
    ) -> None:
        self.head, self.id, self.run = head, update_id, run
        self.site, self.cluster, self.journal = head.site, head.cluster, head.journal
        self.slurm = head.cluster.slurm
        self.lines: list[str] = []
        self._fetch_request = fetch_request
        self.reload()

    def reload(self) -> None:
        self.prepared: Attempt | None = self.journal.attempt(self.id)
        self.notes = self.journal.notes(self.id) if self.prepared else Notes()

    @property
    def attempt(self) -> Attempt:
        if self.prepared is None:
            raise NotPrepared(self.id)
        return self.prepared

    @property
    def plan(self) -> Plan:
        return self.attempt.plan

    @property
    def is_committed(self) -> bool:
        return self.prepared is not None and self.journal.is_committed(self.prepared)

    def submitted_request(self) -> Request:
        return self._fetch_request() if self._fetch_request else self.attempt.request

    def note(self, **changes: Any) -> None:
        """Durably, and before the act that it announces."""
        notes = self.notes.model_copy(update={"acted": True} | changes)
        if notes != self.notes:
            self.journal.save_notes(self.id, notes)
            self.notes = notes

    def remark(self, text: str) -> None:
        """For the operator, among what was undone."""
        self.note(remarks=tuple(dict.fromkeys([*self.notes.remarks, text])))

    def log(self, message: str) -> None:
        line = storable(message[:_MAX_LOG_LINE])
        logger.info("%s: %s", self.id, line)
        self.lines.append(line)

    def hide(self, text: str) -> str:
        """Without the secrets of this revision and the last, which a daemon may have quoted."""
        if self.prepared is None or self.prepared.hosts is None:
            return text
        opener = Secrets(self.site.state_dir)
        with suppress(SlurmrollError):
            for stored in filter(None, (self.prepared.target, self.journal.current())):
                opener.revision(stored.revision)
        return opener.hide(text)

    def fence_name(self, purpose: Literal["vacate", "replace", "hold", "hosts"]) -> str:
        return fence_prefix(self.id) + purpose


def fence_prefix(update_id: str) -> str:
    """What the names of an update's reservations start with, and no other update's do."""
    digest = hashlib.sha256(update_id.encode()).hexdigest()[:6]
    return f"{FENCE_PREFIX}{update_id[:40].replace(':', '_')}-{digest}-"
