"""One rollout's share of a round: its orders, its nodes' turns, its deadline and its halting."""

from collections.abc import Collection

from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import NodeCommand, NodeState
from slurmroll.revision import Strategy
from slurmroll.rollout import repairs
from slurmroll.rollout.advance import reason_of
from slurmroll.rollout.model import OUT, OutdatedNode, Rollout
from slurmroll.rollout.settings import ENDS_JOBS, Pace
from slurmroll.rollout.status import Steering
from slurmroll.rollout.turns import Turns
from slurmroll.slurm import hostlist
from slurmroll.updates.status import storable

_ABORTED = "the rollout was aborted"


class Pacer:
    """Works on a copy of the record, which `result` gives."""

    def __init__(self, rollout: Rollout, turns: Turns) -> None:
        self.rollout, self._turns, self._survey = rollout, turns, turns.survey
        self.nodes = dict(rollout.waiting)
        self._pace = rollout.pace or Pace()
        self._done: list[str] = []
        self._left_alone = {n: why for n, why in rollout.left_alone.items() if n not in self.nodes}
        self._taken_over: dict[str, str] = {}  # node: the later update that it now belongs to
        self._standstill = ""

    def having(self, *phases: str) -> list[str]:
        return [name for name, node in self.nodes.items() if node.phase in phases]

    def obey(self, steering: Steering) -> None:
        if self.rollout.pace is None:
            self._begin_taking_turns()
        by = ": ".join(filter(None, [f"by {steering.by or 'hand'}", steering.reason]))
        for name in self.having("failed"):
            if steering.order == "resume":
                self.nodes[name] = self._turns.try_again(self.nodes[name])
            elif steering.order == "release":
                why = f"released {by}, though {self.nodes[name].why}"
                self.nodes.pop(name)
                self._left_alone[name] = why
        if self.rollout.state != "aborted" and steering.order != "release":
            state = {"pause": "paused", "resume": "running", "abort": "aborted"}[steering.order]
            self.rollout = self.rollout.but(state=state, why="" if state == "running" else by)

    def yield_to(self, later: "Pacer") -> None:
        """A node belongs to the latest rollout that wants it, so that it is replaced once."""
        for name in (self.nodes.keys() & later.nodes.keys()) - self._taken_over.keys():
            mine, theirs = self.nodes[name], later.nodes[name]
            self._taken_over[name] = later.rollout.update_id
            if theirs.phase == "skipped" or later.rollout.state == "aborted":
                # A replacement would bring it the very configuration that was called off.
                if mine.phase in ("queued", "draining"):
                    self._give_back(name, skipped=f"{later.rollout.update_id} left it as it is")
            elif mine.phase in ("draining", "checking", "failed"):
                if theirs.phase == "queued":
                    is_fit = mine.phase == "draining" and not mine.why
                    later.take(name, "" if is_fit else mine.why or "it has not been checked")
                self.nodes[name] = mine.but(phase="queued", why="")

    def move(self) -> None:
        # Not a list of pairs: so many new objects set off full garbage collections.
        for name, node in self.nodes.copy().items():
            state = self._survey.state(name)
            if state and (after := self._move(name, node, state)):
                self.nodes[name] = after
            else:
                del self.nodes[name]
                self._done.append(name)
        self._judge()

    def take(self, name: str, unfit: str = "") -> None:
        self.nodes[name] = self.nodes[name].but(phase="draining", since=self._survey.now, why=unfit)

    def make_room(self, count: int, needed: Collection[str]) -> list[str]:
        """Give back up to so many nodes that only wait for jobs, those furthest from free first."""
        waiting = [n for n in self.having("draining") if not (self.nodes[n].why or n in needed)]
        chosen = self._survey.idle_first(waiting, len(waiting))[::-1][:count]
        for name in chosen:
            self._give_back(name)
        return chosen

    def admit(self, out: set[str], budget: int | None, repairing: Collection[str]) -> None:
        """Take as many nodes as the budget allows, and add them to `out`."""
        if self.rollout.state != "running" or not self._turns.may_begin:
            return
        barred = self._taken_over.keys() | self._left_alone
        queued = [name for name in self.having("queued") if name not in barred]
        # A faulty node would tell nothing about the update, so those go last.
        queued = [name for name in queued if name not in repairing] or queued
        most, mine = len(queued), self.having(*OUT)
        if self.rollout.canaries_left:
            most = max(0, self.rollout.canaries_left - len(mine))
        chosen = [name for name in queued if name in out][:most]
        room = min(most - len(chosen), most if budget is None else budget - len(out))
        if room > 0:
            chosen += self._survey.idle_first([name for name in queued if name not in out], room)
        for name in chosen:
            self.take(name)
        if queued and not (chosen or mine):
            self._standstill = f"the budget is used up by {hostlist.fold(out)}"
        out.update(chosen)

    def halt_if_failures_fill(self, budget: int | None) -> None:
        failed = self.having("failed")
        if failed and budget is not None and len(failed) >= budget:
            self._halt(f"the budget is used up by {hostlist.fold(failed)}, which failed")

    def result(self, budget: int | None) -> Rollout:
        rollout, standstill = self.rollout, self._standstill
        if rollout.state != "running":
            for name in self.having("draining"):
                self._give_back(name)
        if rollout.state == "aborted":
            for name in self.having("queued"):
                self._give_back(name, skipped=_ABORTED)
        self._left_alone |= {name: self.nodes[name].why for name in self.having("skipped")}
        # The jobs of a node that is left alone still use what we export.
        exports = any(mount.exported for mount in rollout.unmounts)
        if not exports and self.nodes.keys() <= self._left_alone.keys():
            self.nodes.clear()
        if later := sorted({u for name, u in self._taken_over.items() if name in self.nodes}):
            standstill = f"retargeted: {', '.join(later)} replaces nodes in its stead"
        held, fence = frozenset(self.having(*OUT)), rollout.fence_name
        if held != (standing := self._survey.fences.get(fence, frozenset())):
            self._turns.acts.fences[fence] = held
            for name in standing - held:
                self._leave_no_drain(name)
        return rollout.with_done(self._done).but(
            waiting=self.nodes,
            left_alone=self._left_alone,
            fence=fence if held or standing else None,
            standstill=standstill,
            budget=budget,
            started=True,
        )

    def _leave_no_drain(self, name: str) -> None:
        """On a node that failed before it was replaced. A repair lifts its own."""
        state, is_repaired = self._survey.state(name), repairs.fence_of(name) in self._survey.fences
        if state is None or is_repaired or name in self._turns.being_replaced:
            return
        if "cloud" not in state.flags or state.reason == reason_of(self.rollout):
            self._turns.lift_drain(name, state)

    def _move(self, name: str, node: OutdatedNode, state: NodeState) -> OutdatedNode | None:
        theirs = states.is_not_ours_to_touch(state)
        if node.phase == "draining" and states.is_held_by_another(state):
            # Out of service anyway, so even one that is unfit can be left to whoever holds it.
            if theirs or states.is_held_by_a_person(state):
                node = node.but(phase="queued", why="")
        elif node.phase == "replacing" and self._can_be_called_off(name, node, state):
            if states.is_marked_by_us(state):
                self._turns.acts.give(name, NodeCommand.RESUME)
                return node
            node = node.but(phase="queued", marked=False)
        if node.phase in ("queued", "skipped"):
            if (old := self._turns.follow(name, node, state)) and theirs:
                self._left_alone[name] = storable(state.reason)
            return old
        fence = self.rollout.fence_name
        after = self._turns.step(name, node, state, fence, reason_of(self.rollout))
        if after is None:
            self.rollout = self.rollout.but(passed=self.rollout.passed + 1)
        elif after.phase == "draining" and name in self._survey.fences.get(fence, ()):
            return self._hurry(name, after)
        return after

    def _can_be_called_off(self, name: str, node: OutdatedNode, state: NodeState) -> bool:
        stopped = self.rollout.state != "running" and self.rollout.strategy != Strategy.TERMINATE
        return stopped and states.has_jobs(state) and bool(self._turns.follow(name, node, state))

    def _hurry(self, name: str, node: OutdatedNode) -> OutdatedNode:
        deadline, then = self._pace.drain_deadline, self._pace.on_deadline or "halt"
        if self.rollout.strategy is Strategy.TERMINATE:
            deadline, then = 0, "terminate"
        is_late = deadline is not None and self._survey.now - node.since >= deadline
        if not is_late or self.rollout.state != "running" or name not in self._survey.jobs:
            return node
        jobs, acts = self._survey.jobs[name], self._turns.acts
        why = f"job {jobs[0].id} outlasted the drain deadline"
        if then in ENDS_JOBS:
            acts.requeue.update(job.id for job in jobs if job.may_requeue)
            acts.cancel.update(j.id for j in jobs if then == "terminate" and not j.may_requeue)
        elif then == "skip":
            return _given_back(node, skipped=why)
        else:
            self._halt(f"{why} on {name}")
        return node

    def _judge(self) -> None:
        if not (failed := self.having("failed")):
            return
        which = f"{hostlist.fold(failed)} failed"
        tolerated = self._pace.max_failures
        if tolerated is None:
            tolerated = self._survey.head.site.rollout.max_failures
        if self.rollout.canaries_left:
            self._halt(f"the canary {which}")
        elif len(failed) > tolerated:
            self._halt(f"{which}, and at most {tolerated} may")
        elif len(self.nodes.keys() - self._left_alone.keys()) == len(failed):
            self._halt(f"only nodes are left that failed: {hostlist.fold(failed)}")

    def _halt(self, why: str) -> None:
        if self.rollout.state == "running":
            self.rollout = self.rollout.but(state="halted", why=why)

    def _give_back(self, name: str, skipped: str = "") -> None:
        self.nodes[name] = _given_back(self.nodes[name], skipped)

    def _begin_taking_turns(self) -> None:
        self.rollout = self.rollout.but(pace=self._pace)
        for name, node in self.nodes.items():
            if node.marked:
                self.nodes[name] = node.but(phase="replacing", since=self._survey.now, stuck=False)


def _given_back(node: OutdatedNode, skipped: str = "") -> OutdatedNode:
    if node.why:
        return node.but(phase="failed")
    return node.but(phase="skipped", why=skipped) if skipped else node.but(phase="queued")
