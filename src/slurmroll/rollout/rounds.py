"""A round moves every paced rollout and every repair on together, since they share a budget."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from slurmroll.errors import Fault
from slurmroll.head_node import HeadNode
from slurmroll.rollout import budget, experience, repairs, storage
from slurmroll.rollout.mending import Mender
from slurmroll.rollout.model import OUT, UNDER_WAY, Rollout
from slurmroll.rollout.pacing import Pacer
from slurmroll.rollout.programs import Program, Result
from slurmroll.rollout.repairs import Ledger
from slurmroll.rollout.status import Steering
from slurmroll.rollout.survey import Acts, Survey
from slurmroll.rollout.turns import Turns


@dataclass
class Round:
    # As they must be recorded before the acts.
    rollouts: list[Rollout]
    changed: list[Rollout]
    ledger: Ledger | None  # None: unchanged
    acts: Acts
    standing: Mapping[str, frozenset[str]]
    turn_times: list[float]

    @property
    def moves(self) -> bool:
        return bool(self.changed or self.ledger or self.acts != Acts())

    def describe(self) -> str:
        return "; ".join(self.acts.describe())


def look(
    head: HeadNode,
    orders: Mapping[str, Steering] | None = None,
    results: Mapping[Program, Result] | None = None,
    *,
    may_run: bool = False,
    starting: str | None = None,
) -> Round:
    """Changes nothing. `starting` is an update in its last step, whose rollout alone moves."""
    journal, orders = head.journal, orders or {}
    ledger, wanted = repairs.ledger(journal), repairs.wanted(journal)
    controller = head.cluster.slurmctld.status().instance if ledger.nodes else ""
    survey = Survey(head)
    if controller and head.cluster.slurmctld.status().instance != controller:
        controller = ""
    rollouts = budget.committed_rollouts(journal)
    open_ids = [update_id for update_id in journal.attempt_ids() if update_id != starting]
    turns = Turns(
        survey,
        may_begin=all(journal.notes(update_id).parked for update_id in open_ids),
        results=results or {},
        may_run=may_run,
        being_replaced=_in_phase(rollouts, "replacing")
        | {name for name, repair in ledger.nodes.items() if repair.phase == "replacing"},
    )

    def moves(rollout: Rollout) -> bool:
        is_due = rollout.update_id not in open_ids and starting in (None, rollout.update_id)
        return is_due and (rollout.pace is not None or rollout.update_id in orders)

    pacers = [Pacer(rollout, turns) for rollout in reversed(rollouts) if moves(rollout)]
    resting = [rollout for rollout in rollouts if not moves(rollout)]
    for index, pacer in enumerate(pacers):
        if steering := orders.get(pacer.rollout.update_id):
            pacer.obey(steering)
        for later in pacers[:index]:
            pacer.yield_to(later)
    for pacer in pacers:
        pacer.move()
    mender = Mender(ledger, wanted, turns, controller)
    if not starting:
        mender.move(_in_phase(rollouts, *UNDER_WAY) | _moving(pacers))

    pinned = budget.taken_by(resting) | mender.out()
    if open_ids:
        pinned |= budget.first_batches(journal)
    out = pinned.union(*(pacer.having(*OUT) for pacer in pacers))
    now = [*resting, *(pacer.rollout.but(waiting=pacer.nodes) for pacer in pacers)]
    limit = budget.in_force(survey, now, out)
    _admit_repairs(mender, [] if starting else mender.queued(), pacers, out, pinned, limit)
    for pacer in pacers:
        pacer.halt_if_failures_fill(limit)
        pacer.admit(out, limit, wanted)

    after = [pacer.result(limit) for pacer in pacers]
    changed = [rollout for rollout in after if rollout not in rollouts]
    mended = ledger if starting else mender.result()
    news = None if mended == ledger else mended
    return Round(after, changed, news, turns.acts, survey.fences, turns.times)


def apply(head: HeadNode, round_: Round) -> Fault | None:
    """All but the programs, which the caller runs without the cluster's lock.

    Returns the first act's fault, since one node's trouble must not hold up the others.
    """
    journal, slurm, acts = head.journal, head.cluster.slurm, round_.acts
    # The later rollout first, so that a node which changes hands is never nobody's.
    for rollout in round_.changed:
        journal.save_rollout(rollout)
    if round_.ledger:
        repairs.save_ledger(journal, round_.ledger)
    calls: list[Callable[[], None]] = [
        partial(slurm.update_nodes, sorted(names), command, reason)
        for (command, reason), names in acts.commands.items()
    ]
    calls += [partial(slurm.requeue_jobs, sorted(acts.requeue))]
    calls += [partial(slurm.cancel_jobs, sorted(acts.cancel)), partial(_move_fences, head, round_)]
    faults = []
    for call in calls:
        try:
            call()
        except Fault as fault:
            faults.append(fault)
    experience.note(journal, round_.turn_times)
    for rollout in round_.rollouts:
        storage.retire_if_due(head, rollout)
    return next(iter(faults), None)


def _admit_repairs(
    mender: Mender,
    queued: list[str],
    pacers: list[Pacer],
    out: set[str],
    pinned: set[str],
    limit: int | None,
) -> None:
    """A faulty node harms jobs, so it goes before an outdated one, and may take its place."""
    if limit is not None:
        needed = pinned.union(queued)
        for pacer in reversed(pacers):
            if (short := len(out.union(queued)) - limit) > 0 and queued:
                out.difference_update(pacer.make_room(short, needed))
    for name in queued:
        if name in out or limit is None or len(out) < limit:
            mender.take(name)
            out.add(name)


def _move_fences(head: HeadNode, round_: Round) -> None:
    """Nodes leave before others join, and one that changes fences is never without one."""
    wanted = round_.acts.fences
    anywhere = frozenset().union(*wanted.values())
    held = {name: round_.standing.get(name, frozenset()) for name in wanted}
    stages: tuple[Callable[[str], frozenset[str]], ...] = (
        lambda name: held[name] & anywhere,
        lambda name: held[name] | wanted[name],
        lambda name: wanted[name],
    )
    for stage in stages:
        for name in wanted:
            if (nodes := stage(name)) != held[name]:
                head.cluster.slurm.fence(name, nodes)
                held[name] = nodes


def _in_phase(rollouts: list[Rollout], *phases: str) -> set[str]:
    return {
        n for rollout in rollouts for n, node in rollout.waiting.items() if node.phase in phases
    }


def _moving(pacers: list[Pacer]) -> set[str]:
    return {name for pacer in pacers for name in pacer.having(*UNDER_WAY)}
