"""One cloud node's power cycle. The next act is decided from its state, never from the last act."""

from dataclasses import dataclass

from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import NodeCommand, NodeState
from slurmroll.rollout.model import OutdatedNode
from slurmroll.updates.status import storable

BOOT_ROUNDING = 1  # Slurm derives a boot time from whole seconds of uptime


def has_rebooted(node: OutdatedNode, boot: float | None) -> bool:
    return boot is not None and node.booted_by is not None and boot > node.booted_by


def noting_their_drain(node: OutdatedNode, state: NodeState) -> OutdatedNode:
    if "power_down" not in state.flags:
        return node
    theirs = "drain" in state.flags and states.is_held_by_another(state)
    return node.but(their_reason=storable(state.reason) if theirs else None)


@dataclass(frozen=True)
class Cycle:
    reason: str
    managed: bool  # clustermgtd replaces static nodes, and launches them again
    force: bool = False
    wakes_dynamic: bool = False  # else a dynamic node is replaced once it is off

    def next(
        self, node: OutdatedNode, state: NodeState | None, boot: float | None
    ) -> tuple[OutdatedNode | None, NodeCommand | None]:
        """The node's record, or None once it is replaced, and the command that it is owed."""
        tended = node.static and self.managed
        if state is None or states.is_off(state):
            if state is None or not ((node.static or self.wakes_dynamic) and node.marked):
                return None, None
            asleep = "powered_down" in state.flags and "power_up" not in state.flags
            ready = asleep and not states.is_out_of_service(state)
            return node.but(seen_off=True), NodeCommand.POWER_UP if ready and not tended else None

        if states.is_being_replaced(state):
            return node, None  # it resumes itself when it joins, which would wipe a mark

        flags, ours = state.flags, states.is_marked_by_us(state)
        if node.booted_by is None and boot and not states.is_booting(state):
            if node.marked and not (ours or "power_down" in flags):
                return None, None  # it came up, went and came back between two looks
            node = node.but(booted_by=boot + BOOT_ROUNDING)
        if node.seen_off or has_rebooted(node, boot):
            # By its reason, since a later rollout may have drained the new machine in turn.
            if "drain" in flags and "power_down" not in flags and state.reason == self.reason:
                return node, NodeCommand.UNDRAIN
            return (node if states.is_booting(state) else None), None

        if self.force:
            command = NodeCommand.POWER_DOWN_FORCE
        else:
            command = NodeCommand.DRAIN if tended else NodeCommand.POWER_DOWN_ASAP
        if not node.marked:
            return node.but(marked=True), command
        # Slurm saves its state only every few seconds, so a mark can be lost with the controller.
        in_hand = states.is_out_of_service(state) or "power_down" in flags
        still_the_old_machine = boot is not None and "powering_up" not in flags
        if self.force and ours and states.has_jobs(state):
            in_hand = "completing" in flags  # else the mark is an earlier rollout's gentler one
        return node, command if still_the_old_machine and not in_hand else None
