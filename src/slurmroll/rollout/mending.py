"""The repairs' share of a round."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property

from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import NodeCommand, NodeState
from slurmroll.rollout.cycle import BOOT_ROUNDING
from slurmroll.rollout.model import UNDER_WAY, OutdatedNode
from slurmroll.rollout.repairs import Ledger, Repair, RepairProgress, fence_of
from slurmroll.rollout.turns import Turns
from slurmroll.slurm import hostlist
from slurmroll.updates.status import storable

_MAX_REASON = 200


class Mender:
    """Works on a copy of the ledger, which `result` gives."""

    def __init__(
        self, ledger: Ledger, wanted: Mapping[str, Repair], turns: Turns, controller: str
    ) -> None:
        """`controller` tells this run of slurmctld from others. Empty if that is in doubt."""
        self._wanted, self._turns, self._survey = wanted, turns, turns.survey
        self._controller = controller
        self._requeues = dict(ledger.requeues)
        self.nodes = dict(ledger.nodes)
        for name, repair in wanted.items():
            self.nodes[name] = _following(self.nodes.get(name), repair)

    def out(self) -> set[str]:
        return {name for name, progress in self.nodes.items() if progress.is_out}

    def queued(self) -> list[str]:
        return [name for name in self._wanted if self.nodes[name].phase == "queued"]

    def move(self, rolling: Collection[str]) -> None:
        """`rolling` are the nodes whose drains a rollout gives and lifts just now."""
        for name, progress in list(self.nodes.items()):
            if (state := self._survey.state(name)) is None:
                progress = _over(progress, "vanished")
            elif progress.is_out:
                progress = self._move(name, progress, state, name in rolling)
            if not progress.is_out and self._let_go(name, state, name in rolling):
                progress = progress.but(drained=False)
                if name not in self._wanted:
                    del self.nodes[name]
                    continue
            self.nodes[name] = progress

    def take(self, name: str) -> None:
        self.nodes[name] = self.nodes[name].but(phase="draining", detail="")

    def result(self) -> Ledger:
        for name in self.queued():
            self.nodes[name] = self.nodes[name].but(detail="waits for room in the budget")
        for name in self.out():
            if self._survey.fences.get(fence_of(name)) != frozenset({name}):
                self._turns.acts.fences[fence_of(name)] = frozenset({name})
        if self._turns.acts.requeue:
            ids = {job.id for job in self._survey.head.cluster.slurm.jobs()}
            self._requeues = {job: runs for job, runs in self._requeues.items() if job in ids}
        return Ledger(nodes=self.nodes, requeues=self._requeues)

    def _move(
        self, name: str, progress: RepairProgress, state: NodeState, rolling: bool
    ) -> RepairProgress:
        fenced = name in self._survey.fences.get(fence_of(name), ())
        begun = progress.phase in UNDER_WAY
        if rolling or begun or states.is_off(state):  # power saving clears a drain
            progress = progress.but(drained=False)
        lifted = not fenced or (progress.drained and not states.is_out_of_service(state))
        # Slurm can lose its last seconds in a crash, but within one run only a person does this.
        if lifted and self._controller and progress.seen_by == self._controller:
            return _over(progress, "resumed")
        if name not in self._wanted and not begun:
            return progress.but(phase="over")
        if lifted:
            return progress.but(seen_by="", drained=False)
        progress = progress.but(seen_by=self._controller)
        if not begun:
            if states.is_held_by_a_person(state) and progress.phase != "failed":
                return progress.but(phase="held", detail=f"left alone: {storable(state.reason)}")
            if not ("cloud" in state.flags or rolling or states.is_off(state)):
                progress = self._show_hold(name, progress, state)
            if progress.phase == "failed":
                return progress
            progress = self._empty(name, progress, state)
        if progress.turn is None:
            return progress
        reason = _reason(progress.repair)
        if (turn := self._turns.step(name, progress.turn, state, fence_of(name), reason)) is None:
            if progress.repair.action == "replace":
                return _over(progress, "replaced")
            return progress.but(phase="held", turn=None)
        detail = progress.detail if turn.phase == "draining" else turn.why
        return progress.but(turn=turn, phase=turn.phase, detail=detail)

    def _show_hold(self, name: str, progress: RepairProgress, state: NodeState) -> RepairProgress:
        """Only where a drain is a hold: power saving clears one, and clustermgtd acts on it."""
        if not states.is_out_of_service(state):
            self._turns.acts.give(name, NodeCommand.DRAIN, _reason(progress.repair))
        return progress.but(drained=states.is_marked_by_us(state))

    def _empty(self, name: str, progress: RepairProgress, state: NodeState) -> RepairProgress:
        repair, now = progress.repair, self._survey.now
        if repair.action == "hold":
            return progress.but(phase="held", detail="", turn=None, grace_from=None)
        turn = (progress.turn or self._turn(name, state)) if repair.action == "replace" else None
        grace_from = None if repair.grace is None else progress.grace_from or now
        jobs = self._survey.jobs.get(name, []) if self._survey.is_busy(name) else []
        hit = [job for job in jobs if repair.jobs is None or job.id in repair.jobs]
        requeued, spared = set(progress.requeued), set()
        for job in hit if grace_from and now >= grace_from + (repair.grace or 0) else ():
            runs = {*self._requeues.get(job.id, ()), job.restarts}
            if job.may_requeue and len(runs) <= repair.requeue_limit:
                self._requeues[job.id] = tuple(sorted(runs))
                self._turns.acts.requeue.add(job.id)
                requeued.add(job.id)
            else:
                spared.add(job.id)
        awaited = [job.id for job in jobs] if turn else [j.id for j in hit if j.id not in spared]
        return progress.but(
            phase="draining" if turn or awaited else "held",
            detail=f"waits for job(s) {','.join(sorted(awaited)[:10])}" if awaited else "",
            turn=turn,
            grace_from=grace_from,
            requeued=tuple(sorted(requeued)),
            spared=tuple(sorted(spared)),
        )

    def _turn(self, name: str, state: NodeState) -> OutdatedNode:
        boot = self._survey.boots.get(name)
        return OutdatedNode(
            static=name in self._static,
            booted_by=boot + BOOT_ROUNDING if boot else self._survey.now,
            seen_off=states.is_booting(state),  # the faulty machine has gone already
            phase="draining",
        )

    def _let_go(self, name: str, state: NodeState | None, rolling: bool) -> bool:
        """Whether nothing of the repair is left on the cluster."""
        is_fenced = fence_of(name) in self._survey.fences
        if is_fenced:
            self._turns.acts.fences[fence_of(name)] = frozenset()
        if state is None or "cloud" in state.flags or rolling:
            return not is_fenced
        return not (self._turns.lift_drain(name, state) or is_fenced)

    @cached_property
    def _static(self) -> frozenset[str]:
        # From slurm.conf, since a cluster can be repaired before it has any revision.
        with suppress(hostlist.HostlistError):
            return frozenset(
                hostlist.expand(self._survey.configuration.settings.get("suspendexcnodes", ""))
            )
        return frozenset()


def _following(before: RepairProgress | None, repair: Repair) -> RepairProgress:
    if before and (before.repair.id == repair.id or before.phase in UNDER_WAY):
        return before.but(repair=repair)
    if before and before.is_out:
        hold = {"seen_by": before.seen_by, "drained": before.drained}
        return RepairProgress(repair=repair, phase="draining").but(**hold)
    return RepairProgress(repair=repair, phase="queued")


def _over(progress: RepairProgress, outcome: str) -> RepairProgress:
    return progress.but(phase="over", outcome=progress.outcome or outcome, detail="", turn=None)


def _reason(repair: Repair) -> str:
    printable = "".join(c if c.isprintable() else " " for c in repair.reason[:_MAX_REASON])
    return states.REASON_PREFIX + (printable.strip() or "repair")
