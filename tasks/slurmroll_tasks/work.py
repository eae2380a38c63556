"""A step looks at the cluster and says what is still owed. Doing it is someone else's job."""

from collections.abc import Callable
from dataclasses import dataclass

from slurmroll.errors import Fault, PassingFault
from slurmroll_tasks.update import Update

MAX_ROUNDS = 20


@dataclass(frozen=True)
class Action:
    description: str
    run: Callable[[], object]  # may return `NotYet`, where only trying can tell


@dataclass(frozen=True)
class Nothing:
    """This update does not need the step."""

    reason: str


@dataclass(frozen=True)
class Done:
    """The step was needed, and the cluster shows its effect."""

    detail: str


@dataclass(frozen=True)
class NotYet:
    """Time will bring it. The step looks again, without using up an attempt."""

    reason: str
    limit: float
    overdue: Fault
    gives_way: bool = False  # to an urgent update, since nothing live has changed yet


@dataclass(frozen=True)
class StepAside:
    """Only the end of jobs will bring it, so the update leaves the queue meanwhile."""

    reason: str


Verdict = Nothing | Done | NotYet | StepAside
Work = list[Action] | Verdict
Observe = Callable[[Update], Work]


def perform(observe: Observe, update: Update) -> Verdict:
    """Run the actions that are owed until looking again finds none."""
    try:
        return _perform(observe, update)
    except Fault as fault:
        fault.message, fault.output = update.hide(fault.message), update.hide(fault.output)
        fault.args = fault.code, fault.message
        raise


def _perform(observe: Observe, update: Update) -> Verdict:
    previous: list[str] = []
    for _ in range(MAX_ROUNDS):
        work = observe(update)
        if not isinstance(work, list):
            return work
        descriptions = [action.description for action in work]
        if descriptions == previous:
            break
        for action in work:
            if isinstance(wait := action.run(), NotYet):
                return wait
            update.log(action.description)
        previous = descriptions
    raise PassingFault("no_effect", f"this reported success and had no effect: {previous[0]}")
