"""Keeps the promise that clustermgtd comes back. It needs nothing but the head node."""

import logging
from contextlib import suppress

from slurmroll.head_node import HeadNode
from slurmroll.journal.lock import Busy
from slurmroll_tasks import window
from slurmroll_workflows.recovery import close_abandoned_window

logger = logging.getLogger("slurmroll")

RETRY_EVERY = 5.0


class Guard:
    def __init__(self, head: HeadNode) -> None:
        self._head = head
        self._next_try = 0.0

    def tick(self) -> None:
        head = self._head
        if broken := head.lock.break_if_overdue():
            logger.warning("%s", broken)
        if (left_open := head.journal.window()) is None:
            return
        now = head.cluster.clock.now()
        if left_open.update_id not in head.journal.attempt_ids() and now >= self._next_try:
            self._next_try = now + RETRY_EVERY
            with suppress(Busy), head.lock.hold(wait=0, limit=head.site.timing.step):
                close_abandoned_window(head)
        if started := window.enforce_deadline(head):
            logger.warning("%s", started)
