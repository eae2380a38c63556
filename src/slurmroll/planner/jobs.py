"""Which jobs a change hits, and whether the request consents to their end."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from slurmroll.cluster.interface import Job
from slurmroll.findings import Finding
from slurmroll.journal.model import Attempt
from slurmroll.planner.model import JobHit, Plan
from slurmroll.revision import Strategy
from slurmroll.slurm import hostlist
from slurmroll.updates.request import Request
from slurmroll.updates.status import storable

JOBS_NAMED = 10


@dataclass(frozen=True)
class Losses:
    """What Slurm takes from its jobs at the next reload."""

    removed: frozenset[str]
    reshaped: frozenset[str]  # or emptied: they stay, and their jobs do not
    partitions: frozenset[str]

    @classmethod
    def of(cls, plan: Plan) -> "Losses":
        nodes = plan.nodes
        staying = _set(nodes.reshaped) | _set(nodes.emptied)
        return cls(_set(nodes.removed), staying, frozenset(plan.partitions.removed))

    @classmethod
    def of_undoing(cls, attempt: Attempt, *, verified: bool) -> "Losses":
        # Until the controller has been read back, reshaped nodes are fenced and have no job.
        reshaped = cls.of(attempt.plan).reshaped if verified else frozenset()
        partitions = frozenset(attempt.partitions_not_in_old_files)
        return cls(_set(attempt.nodes_not_in_old_files), reshaped, partitions)

    def __bool__(self) -> bool:
        return bool(self.removed or self.reshaped or self.partitions)

    @property
    def nodes(self) -> frozenset[str]:
        return self.removed | self.reshaped

    def holds_a_node(self, job: Job) -> bool:
        held = hostlist.expand(job.nodes)
        return not (self.removed.isdisjoint(held) and self.reshaped.isdisjoint(held))

    def why_it_dies(self, job: Job) -> str | None:
        if job.state == "COMPLETING":
            return None
        held = hostlist.expand(job.nodes)
        if lost := self.removed.intersection(held):
            return f"runs on {hostlist.fold(lost)}, which would be removed"
        if lost := self.reshaped.intersection(held):
            return f"runs on {hostlist.fold(lost)}, whose hardware, storage or slurmd would change"
        # Slurm fails it even if another of its partitions stays.
        if lost := self.partitions.intersection(job.partitions):
            return f"is in the partition {min(lost)}, which would be removed"
        if lost := self.removed.intersection(hostlist.expand(job.required_nodes)):
            return f"asks for {hostlist.fold(lost)}, which would be removed"
        return None


def jobs_hit(
    plan: Plan, request: Request, jobs: Iterable[Job], consented: Collection[str] = ()
) -> list[JobHit]:
    """`consented` are jobs that TERMINATE has already requeued."""
    losses, replaced = Losses.of(plan), _set(plan.nodes.replaced)
    terminates = plan.strategy is Strategy.TERMINATE
    hits = []
    for job in jobs:
        effect: str
        if why := losses.why_it_dies(job):
            covered = terminates and (job.id in consented or losses.holds_a_node(job))
            waits = "waited_for" if request.wait_for_jobs else "blocks"
            effect = "killed" if covered or request.kill_jobs else waits
        elif outdated := replaced.intersection(hostlist.expand(job.nodes)):
            why = f"runs on {hostlist.fold(outdated)}, which will be replaced"
            effect = "killed" if terminates else "finishes"
        else:
            continue
        described = {"id": job.id, "user": job.user, "name": storable(job.name), "state": job.state}
        hits.append(JobHit.model_validate(described | {"why": why, "effect": effect}))
    return hits


def in_the_way(hits: Iterable[JobHit]) -> list[JobHit]:
    return [hit for hit in hits if hit.effect in ("blocks", "waited_for")]


def named(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - JOBS_NAMED} more" if len(ids) > JOBS_NAMED else ""
    return f"job{'s' * (len(ids) > 1)} {', '.join(ids[:JOBS_NAMED])}{more}"


def refusal(blockers: Sequence[JobHit]) -> Finding:
    first = blockers[0]
    return Finding(
        code="jobs_would_be_killed",
        message=f"this would kill {named([hit.id for hit in blockers])} (job {first.id} of "
        f"{first.user} {first.why}); pass --wait-for-jobs, or --kill-jobs",
    )


def _set(names: str) -> frozenset[str]:
    return frozenset(hostlist.expand(names))
