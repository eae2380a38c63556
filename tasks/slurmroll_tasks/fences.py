"""Keeping jobs off nodes and out of partitions, and letting them in again."""

from collections.abc import Collection, Mapping
from functools import partial

from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import NodeCommand, NodeState
from slurmroll.errors import Refused
from slurmroll.planner import jobs
from slurmroll.planner.model import JobHit
from slurmroll.slurm import hostlist
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action

_STARTS_NO_JOBS = ("DOWN", "INACTIVE")


def fence(update: Update, name: str, nodes: Collection[str]) -> list[Action]:
    """What it takes for the fence to hold just these nodes."""
    held = update.slurm.reservations().get(name)
    if set(hostlist.expand(held.nodes) if held else ()) == set(nodes):
        return []
    if not nodes:
        return [Action(f"lift the fence {name}", partial(update.slurm.unfence, name))]

    def put_up() -> None:
        update.note(fenced=True)
        update.slurm.fence(name, nodes)

    return [Action(f"fence {hostlist.fold(nodes)}", put_up)]


def lift(update: Update, *prefixes: str) -> list[Action]:
    return [
        Action(f"lift the fence {name}", partial(update.slurm.unfence, name))
        for name in update.slurm.reservations()
        if name.startswith(prefixes)
    ]


def close(update: Update, partitions: Collection[str], state: str) -> list[Action]:
    """INACTIVE admits and starts nothing. DRAIN admits nothing and lets the queue run out."""

    def set_state(name: str, found: str) -> None:
        notes = update.notes
        was = notes.closed_partitions.get(name, found) if found in notes.closed_as else found
        update.note(
            closed_partitions=notes.closed_partitions | {name: was},
            closed_as=tuple(sorted({*notes.closed_as, state})),
        )
        update.slurm.set_partition_state(name, state)

    def may_set(name: str) -> bool:
        """Never further open than an administrator left it."""
        found, notes = live[name].state, update.notes
        ours = found in notes.closed_as and notes.closed_partitions.get(name) == "UP"
        return found != state and (state == "INACTIVE" or found == "UP" or ours)

    live = update.slurm.partitions() if partitions else {}
    return [
        Action(f"set the partition {name} to {state}", partial(set_state, name, live[name].state))
        for name in sorted(partitions)
        if name in live and may_set(name)
    ]


def keep_states(update: Update, *, answers: bool) -> None:
    """Before the first reload, which reverts the partition states that were set by hand."""
    if update.notes.reload_begun:
        return
    live = update.slurm.partitions() if answers else {}
    in_files = update.attempt.file_states
    closed_by_us: dict[str, str] = {}
    for notes in map(update.journal.notes, update.journal.attempt_ids()):
        for name, was in notes.closed_partitions.items():
            if name in live and live[name].state in notes.closed_as:
                closed_by_us[name] = was
    kept = {
        name: state
        for name, partition in live.items()
        if name in in_files and (state := closed_by_us.get(name, partition.state)) != in_files[name]
    }
    # For a moment the partition is open again, which is enough for its queued jobs to start.
    shut = [name for name, state in kept.items() if state in _STARTS_NO_JOBS and live[name].nodes]
    standing = update.slurm.reservations() if shut else {}
    for number, partition_name in enumerate(sorted(shut)):
        if (hold := f"{update.fence_name('hold')}-{number}") not in standing:
            update.note(fenced=True)
            update.slurm.fence_partition(hold, partition_name)
    update.note(kept_states=kept)


def restore_states(update: Update, but: Collection[str] = ()) -> list[Action]:
    """Give partitions back the states that they had before this update."""
    notes = update.notes
    if not (notes.closed_partitions or notes.kept_states):
        return []
    live = update.slurm.partitions()
    wanted = {
        name: state
        for name, state in notes.closed_partitions.items()
        if name in live and live[name].state in notes.closed_as
    } | {name: state for name, state in (notes.kept_states or {}).items() if name not in but}
    return [
        Action(
            f"set the partition {name} back to {state}",
            partial(update.slurm.set_partition_state, name, state),
        )
        for name, state in wanted.items()
        if name in live and live[name].state != state
    ]


def restore_drains(update: Update, live: Mapping[str, NodeState]) -> list[Action]:
    """Drain again the nodes whose administrator's drain our power-down has cleared."""
    by_reason: dict[str, list[str]] = {}
    for name, reason in update.notes.drains.items():
        if name in live and (live[name].reason != reason or "drain" not in live[name].flags):
            by_reason.setdefault(reason, []).append(name)
    return [
        Action(
            f"drain {hostlist.fold(names)} again, as an administrator had",
            partial(update.slurm.update_nodes, names, NodeCommand.DRAIN, reason),
        )
        for reason, names in by_reason.items()
    ]


def power_down(update: Update, nodes: Collection[str], command: NodeCommand) -> None:
    reason = f"{states.REASON_PREFIX}vacated by update {update.id}"
    update.slurm.update_nodes(nodes, command, reason)


def hits_now(update: Update) -> list[JobHit]:
    request, consented = update.attempt.request, set(update.notes.consented_jobs)
    return jobs.jobs_hit(update.plan, request, update.slurm.jobs(), consented)


def take_last_look(update: Update) -> None:
    """A fence stops jobs from starting, but not from being submitted for a node by name."""
    if not jobs.Losses.of(update.plan) or update.attempt.request.kill_jobs:
        return
    if blockers := jobs.in_the_way(hits_now(update)):
        raise Refused.because([jobs.refusal(blockers)])


def await_off(update: Update, names: Collection[str], patience: float) -> None:
    """Until Slurm has called its SuspendProgram for them, or patience runs out."""
    clock = update.cluster.clock
    give_up = clock.now() + patience
    while clock.now() < give_up:
        live = update.slurm.nodes()
        if all(states.is_off(live.get(name)) for name in names):
            return
        clock.sleep(0.1)
