"""What a step's result does to its update's record. Pure, since a write may be tried again."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from slurmroll.errors import Refused, SlurmrollError
from slurmroll.updates.names import (
    AFTER_COMMIT,
    UP_TO_COMMIT,
    WAY_BACK,
    Outcome,
    State,
    Step,
    StepState,
)
from slurmroll.updates.record import AT_ONCE, Place, Record
from slurmroll.updates.status import MAX_FINDINGS, Error
from slurmroll_tasks.steps.hosts import warnings
from slurmroll_tasks.steps.undo import undone
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import NotYet

# How long the next message may take before the reconciler sends the route again.
GRACE = 2.0
_LONGEST_BACKOFF = 30.0
_REVERSIBLE = UP_TO_COMMIT[1:-1]


class Cancelled(SlurmrollError):
    pass


@dataclass(frozen=True)
class Delivery:
    """What Celery should do about a step's task."""

    then: Literal["go on", "stop", "again", "fail"]
    text: str
    delay: float = 0


def step_ended(
    record: Record, update: Update, step: Step, state: StepState, detail: str, now: float
) -> None:
    record.end_step(step, state, detail)
    _stop_waiting(record)
    if step is Step.PREPARE:
        remarks = [finding for finding in update.plan.findings if finding.level != "error"]
        record.warnings = tuple(remarks[:MAX_FINDINGS])
        record.base_revision = update.plan.base_revision
        if record.progress.alone is None:
            route = update.plan.route
            record.steps = [known for known in record.steps if known.name in route]
            if route != record.progress.route:
                record.reroute(route[1:])  # the chain under way lacks them
                return
    elif step is Step.COMMIT:
        note_commit(record, update)
    elif step is Step.UNDO:
        note_undo(record, update)
    elif step is Step.START_CLUSTERMGTD and record.error and record.revision is None:
        _mark_undone(record, Step.STOP_CLUSTERMGTD)
    record.reroute(record.progress.route[1:], due=now + GRACE)


def note_commit(record: Record, update: Update) -> None:
    applied_earlier = record.progress.earlier_outcome is not Outcome.UNCHANGED and record.revision
    unchanged = update.plan.is_empty and not applied_earlier
    record.revision = update.plan.revision
    record.outcome = Outcome.UNCHANGED if unchanged else Outcome.APPLIED
    record.warnings += tuple(found for found in warnings(update) if found not in record.warnings)


def found_committed(record: Record, revision: int) -> None:
    """Redis has lost its last writes, and the journal knows better."""
    record.revision, record.outcome = revision, Outcome.APPLIED
    for step in record.steps:
        if step.name in UP_TO_COMMIT and step.state in (StepState.PENDING, StepState.RUNNING):
            step.state, step.detail = StepState.SUCCEEDED, "done before Redis lost its last writes"
    record.reroute(AFTER_COMMIT)


def note_undo(record: Record, update: Update) -> None:
    notes = update.notes
    record.outcome, record.undone = notes.settled or Outcome.UNCHANGED, undone(notes)
    if notes.undo_blocked:
        record.fail(Error(code="undo_blocked", message=notes.undo_blocked, step=Step.UNDO))
    elif notes.settled:
        for step in _REVERSIBLE:
            irreversible = step is Step.VACATE and notes.powering_down
            if step is not Step.STOP_CLUSTERMGTD and not irreversible:
                _mark_undone(record, step)


def step_retrying(record: Record, step: Step, error: Error, delay: float, now: float) -> None:
    record.step(step).state, record.step(step).detail = StepState.RETRYING, error.message
    record.progress.not_before, record.progress.due = now + delay, now + delay + GRACE


def backoff(first: float, tries: int) -> float:
    return min(first * 2.0 ** (tries - 1), _LONGEST_BACKOFF)


def step_waiting(record: Record, step: Step, wait: NotYet, delay: float, now: float) -> None:
    progress = record.progress
    progress.tries -= 1  # looking again is no further attempt
    progress.waiting_since = progress.waiting_since or now
    progress.not_before, progress.due = now + delay, now + delay + GRACE
    record.step(step).detail = wait.reason
    if wait.gives_way:
        record.state, record.next_commands = State.WAITING, (f"slurmroll cancel {record.id}",)


def give_way(record: Record, urgent: Collection[str]) -> None:
    """To the back of the queue, to be planned again."""
    record.progress.yielded_to += urgent
    record.progress.stepped_aside = True
    record.enqueue()


def step_aside(record: Record, step: Step, reason: str) -> None:
    record.step(step).detail = reason
    record.state, record.next_commands = State.WAITING, (f"slurmroll cancel {record.id}",)
    progress = record.progress
    progress.place, progress.stepped_aside = Place.PARKED, True
    record.reroute([], due=AT_ONCE)
    if progress.cancellation:
        record.fail(progress.cancellation, State.CANCELLED)
        record.reroute([Step.UNDO])


def step_failed(
    record: Record, update: Update, step: Step, error: SlurmrollError, now: float
) -> None:
    rest = record.progress.route[1:]
    _stop_waiting(record)
    if isinstance(error, Cancelled):
        ending = State.CANCELLED
        record.end_step(step, StepState.SKIPPED, "the update was cancelled")
    else:
        is_refusal = isinstance(error, Refused) and step is not Step.FINISH
        ending = State.REFUSED if is_refusal else State.FAILED
        record.end_step(step, StepState.FAILED, error.message.partition("\n")[0][:500])
    record.fail(Error.of(error, step), ending)

    if step in WAY_BACK:
        record.outcome, record.progress.ending = Outcome.NEEDS_ATTENTION, State.FAILED
        record.reroute([name for name in rest if name is Step.START_CLUSTERMGTD])
    elif step is Step.FINISH:
        record.reroute([])
    elif update.is_committed and update.attempt.target:
        note_commit(record, update)
        record.reroute([name for name in rest if name not in UP_TO_COMMIT])
    elif step is Step.PREPARE and not update.notes.acted:
        record.reroute([])
    else:
        # Not due at once: the failed task undoes it, so that its text can say what was undone.
        record.reroute(WAY_BACK, due=now + GRACE)


def _stop_waiting(record: Record) -> None:
    record.state, record.next_commands = State.RUNNING, ()


def _mark_undone(record: Record, name: Step) -> None:
    for step in record.steps:
        if step.name is name and step.state is StepState.SUCCEEDED:
            step.state = StepState.UNDONE
