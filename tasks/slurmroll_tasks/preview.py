"""A plan with what each step would do, found by the code that would do it."""

from slurmroll.errors import SlurmrollError
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Attempt
from slurmroll.planner.build import plan_attempt
from slurmroll.planner.model import Plan, StepPreview
from slurmroll.updates.names import CHAIN, Step
from slurmroll.updates.request import Request, new_id
from slurmroll_tasks.steps import STEPS
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Done, NotYet


def preview(head: HeadNode, request: Request) -> Plan:
    """Changes nothing."""
    attempt, _ = plan_attempt(head, new_id(), 1, request)
    if not attempt.plan.allowed:
        return attempt.plan
    return attempt.plan.model_copy(update={"steps": _steps(head, attempt)})


def _steps(head: HeadNode, attempt: Attempt) -> tuple[StepPreview, ...]:
    update = Update(head, attempt.update_id)
    update.prepared = attempt
    seen = {name: _observe(name, update) for name in CHAIN}
    # These two answer what earlier steps leave behind, which is not there yet.
    if isinstance(STEPS[Step.STOP_CLUSTERMGTD](update), list | NotYet):
        name = Step.START_CLUSTERMGTD
        seen[name] = StepPreview(name=name, actions=("start clustermgtd",))
    if replaced := attempt.plan.nodes.replaced:
        action = f"start to replace those of {replaced} that run, by {attempt.plan.strategy}"
        seen[Step.FINISH] = StepPreview(name=Step.FINISH, actions=(action,))
    return tuple(seen.values())


def _observe(name: Step, update: Update) -> StepPreview:
    try:
        work = STEPS[name](update)
    except SlurmrollError as error:
        return StepPreview(name=name, note=error.message)
    if isinstance(work, list):
        return StepPreview(name=name, actions=tuple(action.description for action in work))
    return StepPreview(name=name, note=work.detail if isinstance(work, Done) else work.reason)
