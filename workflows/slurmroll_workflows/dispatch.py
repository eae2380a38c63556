"""Decides which route to send. Records are the truth, so a lost message is simply sent again."""

import logging
from collections.abc import Callable
from contextlib import suppress

from slurmroll.errors import Refused
from slurmroll.journal.lock import Busy
from slurmroll.store.records import Line, Stale
from slurmroll.updates import by_hand
from slurmroll.updates.names import State
from slurmroll.updates.record import AT_ONCE, Place, Record
from slurmroll.updates.status import Error
from slurmroll_tasks.admission import check_still_wanted
from slurmroll_tasks.outcomes import GRACE, Cancelled
from slurmroll_tasks.runner import Runner
from slurmroll_workflows.recovery import restore_lost_record

logger = logging.getLogger("slurmroll")


class Dispatcher:
    def __init__(self, runner: Runner, send_route: Callable[[Record], None]) -> None:
        self._runner, self._head, self._records = runner, runner.head, runner.records
        self._send_route = send_route
        self._just_started = True
        self._last_sent: tuple[str, int] | None = None
        self.unanswered_since: float | None = None  # of the first of several sends in vain

    def tick(self) -> None:
        line = self._records.line()
        # After reading the line, so that no update starts over one that Redis has forgotten.
        if not self._settle_forgotten(line):
            return
        for update_id in line.parked:
            self._tend_parked(update_id)
        if line.active:
            self._send_if_due(self._records.get(line.active))
        else:
            self.unanswered_since = None
            if line.next:
                self._send(line.next, Place.QUEUED)
        self._just_started = False
        if (excess := line.finished - self._head.site.retention.updates) > 0:
            self._records.forget_oldest(excess, but=self._head.journal.rollout_ids())

    def _settle_forgotten(self, line: Line) -> bool:
        """False while an attempt that Redis has no record of is still open."""
        journal = self._head.journal
        for update_id in set(journal.attempt_ids()) - {line.active} - line.parked:
            record = self._records.get(update_id)
            if record is None:
                try:
                    restore_lost_record(self._runner, update_id)
                except Busy:
                    return False
            elif record.is_final:
                journal.close_attempt(update_id)
        return True

    def _tend_parked(self, update_id: str) -> None:
        if (record := self._records.get(update_id)) is None:
            return
        if record.progress.route:
            self._send_if_due(record)
            return
        live = self._head.journal.live_number()
        try:
            check_still_wanted(self._head, self._records, record)
        except Cancelled as error:
            why = Error.of(error)
            with suppress(Stale, Refused):
                self._records.change(
                    update_id, lambda r: by_hand.cancel(r, why, live), [why.message]
                )

    def _send_if_due(self, record: Record | None) -> None:
        if record is None:
            return
        progress, now = record.progress, self._runner.now()
        # The messages of the worker before this one died with it.
        due = min(progress.due, progress.not_before) if self._just_started else progress.due
        # A held lock means that a step is alive, however long it takes.
        if progress.due == AT_ONCE or (now >= due and self._head.lock.is_free()):
            self._send(record.id, progress.place, progress.token)

    def _send(self, update_id: str, place: Place, token: int | None = None) -> None:
        now = self._runner.now()

        def claim(record: Record) -> None:
            progress = record.progress
            if progress.place is not place or token not in (None, progress.token):
                raise Stale
            if place is Place.QUEUED:
                progress.place, record.state = Place.ACTIVE, State.RUNNING
            progress.dispatches, progress.due = progress.dispatches + 1, now + GRACE

        with suppress(Stale):
            record = self._records.change(update_id, claim)
            sent = (update_id, record.progress.token)
            repeated = sent == self._last_sent
            self.unanswered_since = (self.unanswered_since or now) if repeated else None
            self._last_sent = sent
            self._send_route(record)
