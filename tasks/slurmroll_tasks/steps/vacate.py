"""Fence, empty and power down the nodes that vanish or change shape.

Slurm would kill their jobs and leak their machines. This cannot be undone, so it follows a
passed rehearsal.
"""

from collections.abc import Mapping, Sequence

from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import Job, NodeCommand, NodeState
from slurmroll.errors import Fault, Refused
from slurmroll.planner import jobs
from slurmroll.planner.model import Controller, JobHit
from slurmroll.slurm import hostlist
from slurmroll_tasks import fences
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, NotYet, StepAside, Work


def vacate(update: Update) -> Work:
    losses = jobs.Losses.of(update.plan)
    if not losses:
        return Nothing("no node or partition vanishes or changes shape")
    if update.plan.controller is Controller.DOWN:
        return Nothing("slurmctld is down")
    live = update.slurm.nodes()
    name = update.fence_name("vacate")
    # Jobs are read after the fence is seen to stand, so none can start unseen.
    # And a partition closes only after that, since clustermgtd ends an inactive one's machines.
    shut = fences.fence(update, name, losses.nodes)
    shut = shut or fences.close(update, losses.partitions, "INACTIVE")
    hits = fences.hits_now(update)
    if blockers := jobs.in_the_way(hits):
        if not update.attempt.request.wait_for_jobs:
            raise Refused.because([jobs.refusal(blockers)])
        return _wait_for(update, blockers)
    if update.notes.parked:  # the last job ended just as the update was leaving the queue
        return [Action("stay in the queue", lambda: update.note(parked=False))]
    return shut or _empty(update, losses, live, hits)


def waiting_measures(update: Update, blockers: Sequence[JobHit]) -> list[Action]:
    """What is owed so that the jobs in the way run out, and no more join them."""
    losses = jobs.Losses.of(update.plan)
    pending = {hit.id for hit in blockers if hit.state == "PENDING"}
    # Queued jobs must get their turn, or the wait for them would never end.
    queued = [job for job in update.slurm.jobs() if job.id in pending] if pending else []
    owed = fences.fence(
        update, update.fence_name("vacate"), losses.nodes - _nodes_for(update, queued)
    )
    return owed + fences.close(update, losses.partitions, "DRAIN")


def waiting_for(blockers: Sequence[JobHit]) -> str:
    return f"waiting for {jobs.named([hit.id for hit in blockers])} to end"


def _wait_for(update: Update, blockers: Sequence[JobHit]) -> Work:
    owed = waiting_measures(update, blockers)
    if not (owed or update.notes.parked):
        owed.append(Action("leave the queue", lambda: update.note(parked=True)))
    return owed or StepAside(waiting_for(blockers))


def _nodes_for(update: Update, pending: Sequence[Job]) -> set[str]:
    if not pending:
        return set()
    partitions, removed = update.slurm.partitions(), update.plan.partitions.removed
    lists = {job.required_nodes for job in pending}
    asked = {name for job in pending for name in job.partitions}
    lists.update(partitions[name].nodes for name in removed if name in asked and name in partitions)
    return set(hostlist.expand(",".join(lists)))


def _empty(
    update: Update, losses: jobs.Losses, live: Mapping[str, NodeState], hits: Sequence[JobHit]
) -> Work:
    notes = update.notes
    cloud = losses.nodes.intersection(hostlist.expand(update.attempt.cloud_nodes))
    asked = set(hostlist.expand(notes.powering_down))
    # clustermgtd may launch a static node again at once, so going down once is enough.
    seen_down = set(hostlist.expand(notes.seen_down))
    if gone := {name for name in asked - seen_down if states.is_off(live.get(name))}:
        both = hostlist.fold(seen_down | gone)
        return [Action(f"see {hostlist.fold(gone)} go down", lambda: update.note(seen_down=both))]

    up = {name for name in cloud - seen_down if not states.is_off(live.get(name))}
    doomed = [hit.id for hit in hits if hit.effect == "killed"]
    if unasked := {
        name for name in up if "power_down" not in live[name].flags or name not in asked
    }:
        return [_power_down(update, unasked, live, doomed)]
    if outside := _jobs_on(update, losses.nodes - cloud) if doomed else []:
        # No power-down ends these, and Slurm would leave their processes running.
        return [Action(f"cancel {jobs.named(outside)}", lambda: update.slurm.cancel_jobs(outside))]
    going = up | {name for name in cloud if name in live and "powering_down" in live[name].flags}
    if going:
        names, limit = hostlist.fold(going), update.site.timing.power_down
        overdue = Fault("nodes_stay_up", f"{names} did not power down within {limit:g} s")
        return NotYet(f"waiting for {names} to power down", limit, overdue)
    vacated = hostlist.fold(losses.nodes) or ", ".join(sorted(losses.partitions))
    return fences.restore_drains(update, live) or Done(f"vacated {vacated}")


def _jobs_on(update: Update, nodes: frozenset[str]) -> list[str]:
    return [
        job.id
        for job in (update.slurm.jobs() if nodes else ())
        if job.state != "COMPLETING" and not nodes.isdisjoint(hostlist.expand(job.nodes))
    ]


def _power_down(
    update: Update, nodes: set[str], live: Mapping[str, NodeState], doomed: Sequence[str]
) -> Action:
    def run() -> None:
        notes = update.notes
        held = {n: live[n].reason for n in nodes if states.is_held_by_another(live[n])}
        update.note(
            powering_down=hostlist.fold([*hostlist.expand(notes.powering_down), *nodes]),
            consented_jobs=tuple(sorted({*notes.consented_jobs, *doomed})),
            drains={n: why for n, why in held.items() if "drain" in live[n].flags} | notes.drains,
        )
        # Force only where consent was needed: the gentler kind can never end a job.
        command = NodeCommand.POWER_DOWN_FORCE if doomed else NodeCommand.POWER_DOWN_ASAP
        fences.power_down(update, nodes, command)

    return Action(f"power down {hostlist.fold(nodes)}", run)
