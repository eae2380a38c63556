"""Keeps the promise that the daemons come back. It needs nothing but the head node."""

import logging
from contextlib import suppress

from slurmroll.head_node import HeadNode
from slurmroll.journal.lock import Busy
from slurmroll_tasks import window
from slurmroll_tasks.background import is_changing
from slurmroll_workflows.recovery import close_abandoned_window

logger = logging.getLogger("slurmroll")

RETRY_EVERY = 5.0


class Guard:
    def __init__(self, head: HeadNode) -> None:
        self._head = head
        self._next_try = self._next_start = 0.0

    def tick(self) -> None:
        head = self._head
        if broken := head.lock.break_if_overdue():
            logger.warning("%s", broken)
        try:
            self._mind_clustermgtd()
        finally:
            self._mind_controller()

    def _mind_controller(self) -> None:
        """With both daemons silent for ten minutes, every node would shut itself down."""
        head, now = self._head, self._head.cluster.clock.now()
        if not head.journal.owes_controller() or now < self._next_start:
            return
        self._next_start = now + RETRY_EVERY
        with suppress(Busy), head.lock.hold(wait=0, limit=head.site.timing.step):
            if head.cluster.slurmctld.status().state == "running":
                head.journal.owe_controller(not head.cluster.slurm.ping())
            elif not is_changing(head):
                head.cluster.slurmctld.start()

    def _mind_clustermgtd(self) -> None:
        head = self._head
        if (left_open := head.journal.window()) is None:
            return
        now = head.cluster.clock.now()
        if left_open.update_id not in head.journal.attempt_ids() and now >= self._next_try:
            self._next_try = now + RETRY_EVERY
            with suppress(Busy), head.lock.hold(wait=0, limit=head.site.timing.step):
                close_abandoned_window(head)
        if started := window.enforce_deadline(head):
            logger.warning("%s", started)
