"""The one limit on how many nodes rollouts and repairs have out of service together."""

from collections.abc import Collection, Iterable

from slurmroll.cluster import nodes as states
from slurmroll.journal.journal import Journal
from slurmroll.rollout import repairs
from slurmroll.rollout.model import OUT, Rollout
from slurmroll.rollout.settings import nodes_in
from slurmroll.rollout.survey import Survey


def committed_rollouts(journal: Journal) -> list[Rollout]:
    """Oldest first."""
    live = journal.live_number()
    return sorted((r for r in journal.rollouts() if r.revision <= live), key=lambda r: r.revision)


def in_force(survey: Survey, rollouts: Iterable[Rollout], out: Collection[str]) -> int | None:
    """That of the latest unfinished rollout that was given one, or else the site file's."""
    for rollout in sorted(rollouts, key=lambda rollout: -rollout.revision):
        pace = rollout.pace
        if pace and pace.max_unavailable and rollout.waiting and rollout.state != "aborted":
            return nodes_in(pace.max_unavailable, rollout.total)
    if (amount := survey.head.site.rollout.max_unavailable) is None:
        return None
    up = {name for name, state in survey.live.items() if not states.is_off(state)}
    return nodes_in(amount, len(up.union(out)))


def taken_by(rollouts: Iterable[Rollout]) -> set[str]:
    return {
        name
        for rollout in rollouts
        for name, node in rollout.waiting.items()
        if (node.phase in OUT if rollout.pace else name not in rollout.left_alone)
    }


def out_now(journal: Journal) -> set[str]:
    repaired = {name for name, repair in repairs.ledger(journal).nodes.items() if repair.is_out}
    return taken_by(committed_rollouts(journal)) | repaired


def first_batches(journal: Journal) -> set[str]:
    """What updates have fenced that have yet to commit."""
    noted = (journal.notes(update_id).outdated or {} for update_id in journal.attempt_ids())
    return {name for nodes in noted for name, node in nodes.items() if node.phase == "draining"}
