"""A plan with what each step would do, found by the code that would do it."""

from collections.abc import Iterator

from slurmroll.errors import SlurmrollError
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Attempt
from slurmroll.planner.build import plan_attempt
from slurmroll.planner.model import Plan, StepPreview
from slurmroll.rollout import planning
from slurmroll.updates.names import Step
from slurmroll.updates.request import Request, new_id
from slurmroll_tasks.steps import STEPS
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Done, NotYet


def preview(head: HeadNode, request: Request) -> Plan:
    """Changes nothing."""
    attempt, _ = plan_attempt(head, new_id(), 1, request)
    if not attempt.plan.allowed:
        return attempt.plan
    rollout = planning.preview(head, request, attempt.plan)
    return attempt.plan.model_copy(update={"steps": _steps(head, attempt), "rollout": rollout})


def _steps(head: HeadNode, attempt: Attempt) -> tuple[StepPreview, ...]:
    update = Update(head, attempt.update_id)
    update.prepared = attempt
    seen = {name: _observe(name, update) for name in attempt.plan.route}
    # These two answer what earlier steps leave behind, which is not there yet.
    if isinstance(STEPS[Step.STOP_CLUSTERMGTD](update), list | NotYet):
        name = Step.START_CLUSTERMGTD
        seen[name] = StepPreview(name=name, actions=("start clustermgtd",))
    if last := tuple(_after_the_commit(head, attempt.plan)):
        seen[Step.FINISH] = StepPreview(name=Step.FINISH, actions=last)
    return tuple(seen.values())


def _after_the_commit(head: HeadNode, plan: Plan) -> Iterator[str]:
    if plan.nodes.replaced:
        yield f"start to replace those of {plan.nodes.replaced} that run, by {plan.strategy}"
    for mount in plan.storage.removed:
        yield f"have {mount.directory} unmounted once its nodes have gone"
    if head.site.hooks.post_update and not plan.is_empty:
        yield "run the post-update hook"


def _observe(name: Step, update: Update) -> StepPreview:
    try:
        work = STEPS[name](update)
    except SlurmrollError as error:
        return StepPreview(name=name, note=error.message)
    if isinstance(work, list):
        return StepPreview(name=name, actions=tuple(action.description for action in work))
    return StepPreview(name=name, note=work.detail if isinstance(work, Done) else work.reason)
