"""A node's turn, for an update and a repair alike: empty it, replace it, check it.

Its fence stands throughout, so no job meets a machine that has not passed the gate.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import NodeCommand, NodeState
from slurmroll.rollout import programs
from slurmroll.rollout.cycle import BOOT_ROUNDING, Cycle, has_rebooted, noting_their_drain
from slurmroll.rollout.model import UNDER_WAY, OutdatedNode
from slurmroll.rollout.programs import Program, Result
from slurmroll.rollout.survey import Acts, Survey
from slurmroll.updates.status import storable

NO_REBOOT_REMEDY = "set RebootProgram in slurm.conf, or rollout.replace in the site file"

_ASK_AGAIN = 5.0
_UNWATCHED = 120.0  # far longer than the worker leaves between two looks


@dataclass
class Turns:
    survey: Survey
    may_begin: bool  # not while an update waits for booting nodes, or may restart the controller
    may_run: bool  # the site's programs
    results: Mapping[Program, Result]
    being_replaced: set[str]  # for anyone
    acts: Acts = field(default_factory=Acts)
    times: list[float] = field(default_factory=list)  # that the turns took which have just ended

    def follow(self, name: str, node: OutdatedNode, state: NodeState) -> OutdatedNode | None:
        """Watch a node that is not being replaced. None once its old machine has gone anyway."""
        boot = self.survey.boots.get(name)
        if node.seen_off or states.is_off(state) or has_rebooted(node, boot):
            return None
        if node.booted_by is None and boot and not states.is_booting(state):
            return node.but(booted_by=boot + BOOT_ROUNDING)
        return node

    def step(
        self, name: str, node: OutdatedNode, state: NodeState, fence: str, reason: str
    ) -> OutdatedNode | None:
        """The node's record, or None once it has passed the gate."""
        limit = self.survey.head.site.timing.replacement
        if node.phase in UNDER_WAY and self.survey.now - node.since > limit + _UNWATCHED:
            # The worker was away or paused, so the node has waited for us and not we for it.
            node = node.but(since=self.survey.now)
        if node.phase == "draining":
            node = self._drain(name, node, state, fenced=name in self.survey.fences.get(fence, ()))
        if node.phase == "checking" and (states.is_off(state) or states.is_booting(state)):
            node = node.but(phase="replacing")
        if node.phase == "replacing":
            self.being_replaced.add(name)
            replace = self._power_cycle if "cloud" in state.flags else self._reboot
            node = replace(name, node, state, reason)
        if node.phase == "checking":
            if (checked := self._check(name, node, state, reason)) is None:
                self.times.append(self.survey.now - node.since)
                return None
            node = checked
        if node.phase in UNDER_WAY and self.survey.now - node.since > limit:
            seen = node.why or f"Slurm shows it as {'+'.join(sorted(state.flags))} {state.reason}"
            return _failed(node, f"not back in service after {limit:g} s: {seen.strip()}")
        return node

    def try_again(self, node: OutdatedNode) -> OutdatedNode:
        """For one that failed. A machine that is new by now is only checked again."""
        afresh = {"asked": False, "due": 0, "why": "", "their_reason": None}
        return node.but(phase="replacing", since=self.survey.now, **afresh)

    def lift_drain(self, name: str, state: NodeState) -> bool:
        """Whether there is one of ours to lift."""
        if is_owed := states.is_marked_by_us(state) and "invalid_reg" not in state.flags:
            # Not UNDRAIN: one that went DOWN meanwhile has kept our reason, and would stay DOWN.
            self.acts.give(name, NodeCommand.RESUME)
        return is_owed

    def _drain(
        self, name: str, node: OutdatedNode, state: NodeState, *, fenced: bool
    ) -> OutdatedNode:
        if name in self.being_replaced or not fenced:
            return node
        if (old := self.follow(name, node, state)) is None:
            gone = node.but(marked=True, seen_off=node.seen_off or states.is_off(state))
            return self.try_again(gone)
        # Until it has registered with this run of the controller, it may be a new machine.
        is_known = self.survey.boots.get(name) or not states.answers(state)
        ready = self.may_begin and is_known and not states.is_booting(state)
        if not ready or self.survey.is_busy(name):
            return old
        return self.try_again(old.but(booted_by=old.booted_by or self.survey.now))

    def _power_cycle(
        self, name: str, node: OutdatedNode, state: NodeState, reason: str
    ) -> OutdatedNode:
        node = noting_their_drain(node, state)
        managed = self.survey.head.cluster.clustermgtd is not None
        if states.is_off(state):
            if node.their_reason is not None:
                if "drain" in state.flags:
                    return _failed(node, f"someone else drained it: {node.their_reason}")
                self.acts.give(name, NodeCommand.DRAIN, node.their_reason)
                return node
            if states.has_failed(state) and not (node.asked or (node.static and managed)):
                self.acts.give(name, NodeCommand.RESUME)  # once, or it could never be launched
                return node.but(asked=True)
        cycle = Cycle(reason, managed, wakes_dynamic=True)
        after, command = cycle.next(node, state, self.survey.boots.get(name))
        if command:
            self.acts.give(name, command, reason)
        return after or node.but(phase="checking")

    def _reboot(self, name: str, node: OutdatedNode, state: NodeState, reason: str) -> OutdatedNode:
        if states.is_off(state) or states.is_booting(state):  # by power saving
            is_asleep = "powered_down" in state.flags and state.flags.isdisjoint(
                ("power_up", "down")
            )
            if is_asleep and not (states.is_booting(state) or states.is_held_by_a_person(state)):
                self.acts.give(name, NodeCommand.POWER_UP)
            return node
        boot = self.survey.boots.get(name)
        if has_rebooted(node, boot):
            return node.but(phase="checking", due=0, why="")
        if states.is_rebooting(state) or states.is_held_by_a_person(state):
            return node
        by_program = self.survey.head.site.rollout.replace
        if not (by_program or "rebootprogram" in self.survey.configuration.settings):
            return _failed(node, f"nothing can reboot it: {NO_REBOOT_REMEDY}")
        if not states.is_marked_by_us(state):
            # Slurm then keeps our reason, even after a reboot that it did not expect.
            self.acts.give(name, NodeCommand.DRAIN, reason)
            return node
        program = Program("replace", name, reason)
        if result := self.results.get(program):
            return self._after(node, result).but(asked=result.verdict == "good")
        if node.asked or self.survey.is_busy(name) or (boot is None and states.answers(state)):
            return node
        if by_program:
            # After a crash, one that has gone silent shows that the program did run.
            return self._run(node, program) if states.answers(state) or not node.due else node
        self.acts.give(name, NodeCommand.REBOOT)
        return node

    def _check(
        self, name: str, node: OutdatedNode, state: NodeState, reason: str
    ) -> OutdatedNode | None:
        if "invalid_reg" in state.flags:
            return _failed(node, f"it registered as invalid: {state.reason}")
        if states.is_held_by_a_person(state):
            return _failed(node, f"it came back out of service: {state.reason}")
        boot = self.survey.boots.get(name)
        if boot is None or "not_responding" in state.flags:
            return node
        if states.is_out_of_service(state):
            if "cloud" not in state.flags:
                self.acts.give(name, NodeCommand.RESUME)
            return node
        if not self.survey.head.site.rollout.check:
            return None
        program = Program("check", name, reason)
        if result := self.results.get(program):
            return None if result.verdict == "good" else self._after(node, result)
        return self._run(node, program)

    def _run(self, node: OutdatedNode, program: Program) -> OutdatedNode:
        now, timeout = self.survey.now, self.survey.head.site.rollout.program_timeout
        if not self.may_run or now < node.due or len(self.acts.programs) >= programs.AT_ONCE:
            return node
        self.acts.programs.append(program)
        return node.but(due=now + timeout + _ASK_AGAIN)  # in case its result is lost

    def _after(self, node: OutdatedNode, result: Result) -> OutdatedNode:
        if result.verdict == "bad":
            return _failed(node, result.remark)
        return node.but(due=self.survey.now + _ASK_AGAIN, why=result.remark)


def _failed(node: OutdatedNode, why: str) -> OutdatedNode:
    return node.but(phase="failed", why=storable(why))
