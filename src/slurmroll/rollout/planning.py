"""What an update's rollout will be, decided before it exists."""

from collections.abc import Collection, Iterator

from slurmroll.cluster import nodes as states
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.planner.model import Controller, Plan
from slurmroll.rollout import budget, repairs
from slurmroll.rollout.settings import ENDS_JOBS, Pace, nodes_in
from slurmroll.rollout.status import RolloutPreview
from slurmroll.rollout.survey import Survey
from slurmroll.rollout.turns import NO_REBOOT_REMEDY
from slurmroll.slurm import hostlist
from slurmroll.updates.request import Request

# Not what happens at a deadline: consent to end jobs is never passed on.
_INHERITED = ("max_unavailable", "canary", "max_failures")


def pace_for(head: HeadNode, request: Request, plan: Plan) -> Pace | None:
    """None where nothing asks for nodes to take turns."""
    if not (replaced := set(hostlist.expand(plan.nodes.replaced))):
        return None
    settings = head.site.rollout
    fields = request.model_dump(include=set(Pace.model_fields), exclude_none=True)
    paced = [rollout for rollout in budget.committed_rollouts(head.journal) if rollout.pace]
    for earlier in reversed(paced):
        if earlier.pace and not replaced.isdisjoint(earlier.waiting):
            fields = earlier.pace.model_dump(include=set(_INHERITED), exclude_none=True) | fields
    if settings.canary:
        fields.setdefault("canary", settings.canary)
    asked = fields or settings.max_unavailable or settings.check or any(r.waiting for r in paced)
    return Pace(**fields) if asked or _plain_nodes(head, request, plan) else None


def first_batch(survey: Survey, pace: Pace, nodes: Collection[str]) -> tuple[list[str], int | None]:
    """The nodes that go first, and the budget."""
    journal = survey.head.journal
    rollouts, out = budget.committed_rollouts(journal), budget.out_now(journal)
    if pace.max_unavailable:
        limit: int | None = nodes_in(pace.max_unavailable, len(nodes))
    else:
        limit = budget.in_force(survey, rollouts, out)
    room = len(nodes) if limit is None else limit - len(out)
    if pace.canary:
        room = min(room, pace.canary - len(out.intersection(nodes)))
    barred = out.union(repairs.wanted(journal))
    free = [name for name in nodes if name not in barred and survey.is_in_service(name)]
    return survey.idle_first(free, room), limit


def preview(head: HeadNode, request: Request, plan: Plan) -> RolloutPreview | None:
    if plan.controller is Controller.DOWN or not plan.nodes.replaced:
        return None
    if not ((pace := pace_for(head, request, plan)) or request.forecast):
        return None
    survey, pace, foreseen = Survey(head), pace or Pace(), None
    replaced = hostlist.expand(plan.nodes.replaced)
    running = {name for name in replaced if not states.is_off(survey.live.get(name))}
    first, limit = first_batch(survey, pace, running)
    if request.forecast:
        from slurmroll.rollout.forecast import forecast  # only this needs the simulator

        foreseen = forecast(survey, running, pace, limit, plan.strategy)
    return RolloutPreview(
        pace=pace,
        nodes=len(running),
        max_unavailable=limit,
        first=hostlist.fold(first),
        forecast=foreseen,
    )


def objections(head: HeadNode, request: Request, plan: Plan) -> Iterator[Finding]:
    if plan.controller is Controller.DOWN or not plan.nodes.replaced:
        return
    if request.on_deadline in ENDS_JOBS:
        yield Finding(
            level="warning",
            code="jobs_end_at_deadline",
            message=f"jobs still on a node {request.drain_deadline:g} s after its drain began "
            f"will be requeued{' or cancelled' if request.on_deadline == 'terminate' else ''}",
        )
    if (plain := _plain_nodes(head, request, plan)) and not head.site.rollout.replace:
        live = head.cluster.slurm.live_config().settings.get("rebootprogram", "(null)")
        added = any("+rebootprogram" in file.diff.lower() for file in plan.files)
        if live == "(null)" and not added:
            yield Finding(
                code="cannot_replace_nodes",
                message=f"nothing can reboot {hostlist.fold(plain)}: {NO_REBOOT_REMEDY}",
            )


def _plain_nodes(head: HeadNode, request: Request, plan: Plan) -> list[str]:
    if head.cluster.clustermgtd and not request.replace_nodes:
        return []  # ParallelCluster's own are all cloud nodes
    live = head.cluster.slurm.nodes()
    names = hostlist.expand(plan.nodes.replaced)
    return [name for name in names if name in live and "cloud" not in live[name].flags]
