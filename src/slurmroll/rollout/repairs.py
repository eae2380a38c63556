"""Asking for repairs, and reading what became of them.

What is wanted and what was done are two files of the journal, so asking never waits for the
cluster's lock. The worker brings the second in line with the first, within the budget.
"""

from collections.abc import Collection, Iterable
from typing import Literal

from pydantic import Field

from slurmroll.frozen import Frozen
from slurmroll.journal.journal import Journal
from slurmroll.journal.lock import Lock
from slurmroll.planner.guards import FENCE_PREFIX
from slurmroll.rollout.model import Changing, OutdatedNode

_PATIENCE = 30.0


class Repair(Frozen):
    node: str
    # The same id again changes that repair. Another begins afresh, even after an outcome.
    id: str
    # hold: no new jobs. requeue: and move its jobs. replace: and then replace, check, return it.
    action: Literal["hold", "requeue", "replace"]
    reason: str
    # Seconds for jobs to end by themselves before they are requeued. None: they never are.
    grace: float | None = None
    requeue_limit: int = 3  # a job that repairs have requeued so often is left to run
    jobs: tuple[str, ...] | None = None  # the only ones to requeue. None: all on the node


class RepairProgress(Changing):
    repair: Repair  # as it was last seen
    # queued: waits for the budget. held: out of service, with nothing more to do.
    # failed: did not pass the gate, and is kept out. over: see `outcome`.
    phase: Literal["queued", "draining", "held", "replacing", "checking", "failed", "over"]
    # resumed: by an administrator. vanished: Slurm has no such node.
    outcome: Literal["replaced", "resumed", "vanished"] | None = None
    detail: str = ""
    requeued: tuple[str, ...] = ()  # job ids
    spared: tuple[str, ...] = ()  # jobs that forbid a requeue, or are at the limit

    turn: OutdatedNode | None = None
    grace_from: float | None = None
    drained: bool = False
    seen_by: str = ""  # the run of slurmctld that last showed the hold

    @property
    def is_out(self) -> bool:
        return self.phase not in ("queued", "over")


class Wanted(Frozen):
    repairs: dict[str, Repair] = Field(default_factory=dict)  # by node, oldest first


class Ledger(Frozen):
    nodes: dict[str, RepairProgress] = Field(default_factory=dict)
    # By job, the runs that were cut short. Noting the same run twice does not count twice.
    requeues: dict[str, tuple[int, ...]] = Field(default_factory=dict)


def ask(journal: Journal, repairs: Iterable[Repair] = (), withdraw: Collection[str] = ()) -> None:
    """Begin or change `repairs`, and end those of the nodes in `withdraw`. Durable on return.

    A node that is withdrawn returns to service, after any replacement that has begun.
    """
    with Lock(journal.directory / "repairs.lock").hold(wait=_PATIENCE, limit=_PATIENCE):
        before, gone = wanted(journal), set(withdraw)
        after = {node: repair for node, repair in before.items() if node not in gone}
        after |= {repair.node: repair for repair in repairs}
        if after != before:
            journal.write("repairs-wanted", Wanted(repairs=after))


def wanted(journal: Journal) -> dict[str, Repair]:
    return (journal.read("repairs-wanted", Wanted) or Wanted()).repairs


def progress(journal: Journal) -> dict[str, RepairProgress]:
    """Of every repair that is wanted. An outcome stays until its repair is withdrawn."""
    done = ledger(journal).nodes
    return {
        node: done[node]
        if node in done and done[node].repair.id == repair.id
        else RepairProgress(repair=repair, phase="queued")
        for node, repair in wanted(journal).items()
    }


def fence_of(node: str) -> str:
    return f"{FENCE_PREFIX}repair-{node}"


def fences(journal: Journal) -> set[str]:
    return {fence_of(node) for node in ledger(journal).nodes}


def ledger(journal: Journal) -> Ledger:
    return journal.read("repairs", Ledger) or Ledger()


def save_ledger(journal: Journal, changed: Ledger) -> None:
    journal.write("repairs", changed)
