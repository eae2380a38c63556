"""Moves a rollout on. Each node's next act is decided from its state, never from the last act."""

from collections.abc import Collection
from dataclasses import dataclass, field

from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import Cluster, NodeCommand, NodeState
from slurmroll.head_node import HeadNode
from slurmroll.revision import Strategy
from slurmroll.rollout import storage
from slurmroll.rollout.model import OutdatedNode, Rollout
from slurmroll.slurm import hostlist
from slurmroll.updates.status import storable

_BOOT_ROUNDING = 1  # Slurm derives a boot time from whole seconds of uptime


@dataclass
class Advance:
    rollout: Rollout  # as it must be recorded before the commands are given
    commands: dict[NodeCommand, list[str]] = field(default_factory=dict)
    drains: dict[str, str] = field(default_factory=dict)  # node: the reason to give it back

    def describe(self) -> str:
        given = [f"{command} {hostlist.fold(names)}" for command, names in self.commands.items()]
        return "; ".join([*given, *(["lift the fence"] if self.rollout.fence else [])])


def note_outdated(
    cluster: Cluster, names: Collection[str], static: Collection[str]
) -> dict[str, OutdatedNode]:
    """Those of `names` that have a machine, each with its boot."""
    live = cluster.slurm.nodes()
    running = [name for name in names if not states.is_off(live.get(name))]
    boots, now = cluster.slurm.boot_times(running), cluster.clock.now()

    def booted_by(name: str) -> float | None:
        if states.is_booting(live[name]):
            return None
        # One that has not registered since a restart booted before it, so needs no allowance.
        return boot + _BOOT_ROUNDING if (boot := boots[name]) else now

    return {
        name: OutdatedNode(static=name in static, booted_by=booted_by(name)) for name in running
    }


def look(head: HeadNode, rollout: Rollout) -> Advance:
    """Changes nothing."""
    slurm, now = head.cluster.slurm, head.cluster.clock.now()
    live = slurm.nodes() if rollout.waiting else {}
    boots = slurm.boot_times([name for name in rollout.waiting if name in live])
    waiting, left_alone = {}, dict(rollout.left_alone)
    commands: dict[NodeCommand, list[str]] = {}
    drains = {}
    for name, before in rollout.waiting.items():
        state = live.get(name)
        if state and not before.marked and _is_not_ours_to_touch(state):
            left_alone[name] = storable(state.reason)
            # Its jobs still use what we export, so that has to wait until someone deals with it.
            if any(mount.exported for mount in rollout.unmounts):
                waiting[name] = before
            continue
        if state and before.their_reason is not None and states.is_off(state):
            left_alone[name] = before.their_reason
            if "drain" not in state.flags:
                drains[name], waiting[name] = before.their_reason, before
            continue
        left_alone.pop(name, None)
        if state and "power_down" in state.flags:
            theirs = "drain" in state.flags and states.is_held_by_another(state)
            before = before.model_copy(
                update={"their_reason": storable(state.reason) if theirs else None}
            )
        before = _timed(
            before, state is not None and states.has_jobs(state), now, head.site.timing.replacement
        )
        node, command = _next(head, rollout, before, state, boots.get(name))
        if command:
            commands.setdefault(command, []).append(name)
        if node:
            waiting[name] = node
    changed = {"waiting": waiting, "left_alone": left_alone}
    return Advance(rollout.model_copy(update=changed), commands, drains)


def apply(head: HeadNode, advance: Advance) -> Rollout:
    rollout, slurm = advance.rollout, head.cluster.slurm
    head.journal.save_rollout(rollout)
    for command, names in advance.commands.items():
        returning = command in (NodeCommand.UNDRAIN, NodeCommand.POWER_UP)
        slurm.update_nodes(names, command, "" if returning else _reason(rollout))
    for name, reason in advance.drains.items():
        slurm.update_nodes([name], NodeCommand.DRAIN, reason)
    # From here on the marks keep new jobs off the old machines, and any new boot is current.
    if rollout.fence and not (advance.commands and _owes_marks(head, rollout)):
        slurm.unfence(rollout.fence)
        rollout = rollout.model_copy(update={"fence": None})
        head.journal.save_rollout(rollout)
    if storage.is_due(head, rollout):
        rollout = storage.retire(head, rollout)
        head.journal.save_rollout(rollout)
    return rollout


def _reason(rollout: Rollout) -> str:
    return f"{states.REASON_PREFIX}outdated by revision {rollout.revision}"


def _owes_marks(head: HeadNode, rollout: Rollout) -> bool:
    return bool(look(head, rollout).commands.keys() - {NodeCommand.UNDRAIN, NodeCommand.POWER_UP})


def _is_not_ours_to_touch(state: NodeState) -> bool:
    going = states.is_off(state) or states.is_being_replaced(state)
    return states.is_held_by_another(state) and not going


def _next(
    head: HeadNode,
    rollout: Rollout,
    node: OutdatedNode,
    state: NodeState | None,
    boot: float | None,
) -> tuple[OutdatedNode | None, NodeCommand | None]:
    """The node's record, or None once it is replaced, and the command that it is owed."""
    managed = head.cluster.clustermgtd is not None
    if state is None or states.is_off(state):
        if state is None or not (node.static and node.marked):
            return None, None
        ready = "powered_down" in state.flags and not states.is_out_of_service(state)
        command = NodeCommand.POWER_UP if ready and not managed else None
        return node.model_copy(update={"seen_off": True}), command

    if states.is_being_replaced(state):
        return node, None  # it resumes itself when it joins, which would wipe a mark

    flags, ours = state.flags, states.is_marked_by_us(state)
    if node.booted_by is None and boot and not states.is_booting(state):
        if node.marked and not (ours or "power_down" in flags):
            return None, None  # it came up, went and came back between two looks
        node = node.model_copy(update={"booted_by": boot + _BOOT_ROUNDING})
    rebooted = boot is not None and node.booted_by is not None and boot > node.booted_by
    if node.seen_off or rebooted:
        # By its reason, since a later rollout may have drained the new machine in turn.
        if "drain" in flags and "power_down" not in flags and state.reason == _reason(rollout):
            return node, NodeCommand.UNDRAIN
        return (node if states.is_booting(state) else None), None

    if rollout.strategy is Strategy.TERMINATE:
        command = NodeCommand.POWER_DOWN_FORCE
    else:
        command = NodeCommand.DRAIN if node.static and managed else NodeCommand.POWER_DOWN_ASAP
    if not node.marked:
        return node.model_copy(update={"marked": True}), command
    # Slurm saves its state only every few seconds, so a mark can be lost with the controller.
    in_hand = states.is_out_of_service(state) or "power_down" in flags
    still_the_old_machine = boot is not None and "powering_up" not in flags
    if rollout.strategy is Strategy.TERMINATE and ours and states.has_jobs(state):
        in_hand = "completing" in flags  # else the mark is an earlier rollout's gentler one
    return node, command if still_the_old_machine and not in_hand else None


def _timed(node: OutdatedNode, busy: bool, now: float, limit: float) -> OutdatedNode:
    free_since = None if busy else node.free_since or now
    stuck = free_since is not None and now - free_since > limit
    if (free_since, stuck) == (node.free_since, node.stuck):
        return node
    return node.model_copy(update={"free_since": free_since, "stuck": stuck})
