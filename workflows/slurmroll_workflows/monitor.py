"""Watches what takes as long as jobs do: updates that wait for them, and rollouts."""

from collections.abc import Callable
from contextlib import suppress

from slurmroll.journal.lock import Busy
from slurmroll.planner import jobs
from slurmroll.rollout import advance, control, repairs, rounds, storage
from slurmroll.rollout.model import Rollout
from slurmroll.rollout.status import Steering
from slurmroll.store.records import Stale
from slurmroll.updates.names import Step
from slurmroll.updates.record import Place, Record
from slurmroll_tasks import fences
from slurmroll_tasks.background import PACED, is_changing
from slurmroll_tasks.mirror import is_mirrored, mirror_cluster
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
        """Whatever is new among these is looked at without delay."""
        journal = self._head.journal
        asked = [*repairs.wanted(journal).values(), *self._orders().items()]
        news = [f"{len(asked)} asked", *map(repr, asked)] if asked or self._has_repairs() else []
        return self._runner.records.line().parked.union(journal.rollout_ids(), news)

    def look(self) -> bool:
        """Whether anything moved."""
        if is_changing(self._head):
            return True
        parked = self._runner.records.in_order_of_arrival(self._runner.records.line().parked)
        moved = [self._look_at_waiting(update_id) for update_id in parked]
        if self._runner.board.live().paused is None:
            moved += map(self._look_at_rollout, self._head.journal.rollout_ids())
            moved.append(self._look_at_paced())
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
        journal = self._head.journal
        rollout = journal.rollout(update_id)
        if rollout is None or rollout.pace or update_id in journal.attempt_ids():
            return False
        next_move = advance.look(self._head, rollout)
        moved = next_move.rollout != rollout or next_move.commands or next_move.drains
        if moved or rollout.fence or self._is_owed_upkeep(rollout):
            self._send_rollout(update_id)
            return True
        return False

    def _look_at_paced(self) -> bool:
        orders, rollouts = self._orders(), self._head.journal.rollouts()
        if not (orders or self._has_repairs() or any(rollout.pace for rollout in rollouts)):
            return False
        round_ = rounds.look(self._head, orders, may_run=True)
        if orders or round_.moves or any(map(self._is_owed_upkeep, round_.rollouts)):
            self._send_rollout(PACED)
            return True
        return False

    def _is_owed_upkeep(self, rollout: Rollout) -> bool:
        owed = rollout.is_done or storage.is_due(self._head, rollout)
        return owed or not is_mirrored(self._runner.board, rollout)

    def _has_repairs(self) -> bool:
        return bool(repairs.wanted(self._head.journal) or repairs.ledger(self._head.journal).nodes)

    def _orders(self) -> dict[str, Steering]:
        return control.orders(self._runner.redis, self._head.site.cluster)
