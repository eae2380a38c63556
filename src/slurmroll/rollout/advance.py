"""Moves on a rollout that takes every node at once, by marks that Slurm and clustermgtd act on."""

from collections.abc import Collection
from dataclasses import dataclass, field

from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import Cluster, NodeCommand
from slurmroll.head_node import HeadNode
from slurmroll.revision import Strategy
from slurmroll.rollout import storage
from slurmroll.rollout.cycle import BOOT_ROUNDING, Cycle, noting_their_drain
from slurmroll.rollout.model import OutdatedNode, Rollout
from slurmroll.slurm import hostlist
from slurmroll.updates.status import storable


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
    live, boots = cluster.slurm.nodes_and_boots()
    running = [name for name in names if not states.is_off(live.get(name))]
    now = cluster.clock.now()

    def booted_by(name: str) -> float | None:
        if states.is_booting(live[name]):
            return None
        # One that has not registered since a restart booted before it, so needs no allowance.
        return boot + BOOT_ROUNDING if (boot := boots.get(name)) else now

    return {
        name: OutdatedNode(static=name in static, booted_by=booted_by(name)) for name in running
    }


def look(head: HeadNode, rollout: Rollout) -> Advance:
    """Changes nothing."""
    slurm, now = head.cluster.slurm, head.cluster.clock.now()
    live, boots = slurm.nodes_and_boots() if rollout.waiting else ({}, {})
    waiting, left_alone = {}, dict(rollout.left_alone)
    commands: dict[NodeCommand, list[str]] = {}
    drains = {}
    managed = head.cluster.clustermgtd is not None
    cycle = Cycle(reason_of(rollout), managed, force=rollout.strategy is Strategy.TERMINATE)
    for name, before in rollout.waiting.items():
        state = live.get(name)
        if state and not before.marked and states.is_not_ours_to_touch(state):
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
        if state:
            before = noting_their_drain(before, state)
        before = _timed(
            before, state is not None and states.has_jobs(state), now, head.site.timing.replacement
        )
        node, command = cycle.next(before, state, boots.get(name))
        if command:
            commands.setdefault(command, []).append(name)
        if node:
            waiting[name] = node
    done = [name for name in rollout.waiting if name not in waiting and name not in left_alone]
    changed = rollout.with_done(done).but(waiting=waiting, left_alone=left_alone)
    return Advance(changed, commands, drains)


def apply(head: HeadNode, advance: Advance) -> Rollout:
    rollout, slurm = advance.rollout, head.cluster.slurm
    head.journal.save_rollout(rollout)
    for command, names in advance.commands.items():
        slurm.update_nodes(names, command, reason_of(rollout) if command in states.MARKS else "")
    for name, reason in advance.drains.items():
        slurm.update_nodes([name], NodeCommand.DRAIN, reason)
    # From here on the marks keep new jobs off the old machines, and any new boot is current.
    if rollout.fence and not (advance.commands and _owes_marks(head, rollout)):
        slurm.unfence(rollout.fence)
        rollout = rollout.model_copy(update={"fence": None})
        head.journal.save_rollout(rollout)
    return storage.retire_if_due(head, rollout)


def reason_of(rollout: Rollout) -> str:
    return f"{states.REASON_PREFIX}outdated by revision {rollout.revision}"


def _owes_marks(head: HeadNode, rollout: Rollout) -> bool:
    return any(command in states.MARKS for command in look(head, rollout).commands)


def _timed(node: OutdatedNode, busy: bool, now: float, limit: float) -> OutdatedNode:
    free_since = None if busy else node.free_since or now
    stuck = free_since is not None and now - free_since > limit
    return node.but(free_since=free_since, stuck=stuck)
