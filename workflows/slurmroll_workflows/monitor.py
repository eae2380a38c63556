"""Watches what takes as long as jobs do: updates that wait for them, and rollouts."""

from collections.abc import Callable
from contextlib import suppress

from slurmroll.journal.lock import Busy
from slurmroll.planner import jobs
from slurmroll.rollout import advance, storage
from slurmroll.store.records import Stale
from slurmroll.updates.names import Step
from slurmroll.updates.record import Place, Record
from slurmroll_tasks import fences
from slurmroll_tasks.background import is_changing
from slurmroll_tasks.mirror import mirror_cluster
from slurmroll_tasks.runner import Runner
from slurmroll_tasks.steps.vacate import waiting_for, waiting_measures
from slurmroll_tasks.update import Update
from slurmroll_workflows.recovery import lift_stray_fences


class Monitor:
    def __init__(self, runner: Runner, send_rollout: Callable[[str], None]) -> None:
        self._runner, self._head = runner, runner.head
        self._send_rollout = send_rollout
        self._swept_instance: str | None = None

    def publish_facts(self) -> None:
        mirror_cluster(self._head, self._runner.board)

    def sweep(self) -> None:
        """Once for each run of the controller."""
        service = self._head.cluster.slurmctld.status()
        if service.state != "running" or service.instance == self._swept_instance:
            return
        if not is_changing(self._head) and self._head.cluster.slurm.ping():
            with suppress(Busy):
                lift_stray_fences(self._head)
                self._swept_instance = service.instance

    def watched(self) -> frozenset[str]:
        return self._runner.records.line().parked.union(self._head.journal.rollout_ids())

    def look(self) -> bool:
        """Whether anything moved."""
        if is_changing(self._head):
            return True
        parked = self._runner.records.in_order_of_arrival(self._runner.records.line().parked)
        moved = [self._look_at_waiting(update_id) for update_id in parked]
        if self._runner.board.live().paused is None:
            moved += map(self._look_at_rollout, self._head.journal.rollout_ids())
        return any(moved)

    def _look_at_waiting(self, update_id: str) -> bool:
        update = Update(self._head, update_id)
        blockers = jobs.in_the_way(fences.hits_now(update)) if update.prepared else []
        # Jobs come and go, and with them the nodes that must stay open for those that are queued.
        stays = blockers and not waiting_measures(update, blockers)
        detail = waiting_for(blockers)

        def tend(record: Record) -> None:
            if record.progress.place is not Place.PARKED or record.progress.route:
                raise Stale
            if not stays:
                record.enqueue()
            elif record.step(Step.VACATE).detail == detail:
                raise Stale
            else:
                record.step(Step.VACATE).detail = detail

        with suppress(Stale):
            self._runner.records.change(update_id, tend)
            return True
        return False

    def _look_at_rollout(self, update_id: str) -> bool:
        journal, board = self._head.journal, self._runner.board
        if (rollout := journal.rollout(update_id)) is None or update_id in journal.attempt_ids():
            return False
        next_move = advance.look(self._head, rollout)
        moved = next_move.rollout != rollout or next_move.commands or next_move.drains
        owed = rollout.fence or rollout.is_done or storage.is_due(self._head, rollout)
        if moved or owed or board.mirrored_rollout(update_id) != rollout.status():
            self._send_rollout(update_id)
            return True
        return False
