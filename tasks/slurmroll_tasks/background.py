"""The tasks beside the chain: answering a question, and moving a rollout on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import Task, shared_task

from slurmroll import broker
from slurmroll.errors import Fault, SlurmrollError
from slurmroll.head_node import HeadNode
from slurmroll.journal.lock import Busy, Lock
from slurmroll.planner.drift import drift_of
from slurmroll.rollout import advance
from slurmroll.store.questions import Answer, Question
from slurmroll.updates.status import Error
from slurmroll_tasks.mirror import mirror_rollout
from slurmroll_tasks.preview import preview
from slurmroll_tasks.runner import Runner, logger
from slurmroll_tasks.wrapper import StepFailed, StepPostponed, runner_of

_ASK_AGAIN = 0.25


@shared_task(name=broker.ANSWER, bind=True, max_retries=None)
def answer(task: "Task[Any, Any]", ticket: str, cluster: str) -> str:
    runner = runner_of(task)
    if (question := runner.questions.question(ticket)) is None:
        return "the caller has given up"
    try:
        with _between_updates(runner.head):
            reply = _answer(runner.head, question)
    except Busy:
        raise task.retry(exc=StepPostponed("the cluster is busy"), countdown=_ASK_AGAIN) from None
    runner.questions.answer(ticket, reply)
    return f"{question.kind}: {reply.error.code if reply.error else 'answered'}"


@shared_task(name=broker.ROLLOUT, bind=True, throws=(StepFailed,))
def rollout(task: "Task[Any, Any]", update_id: str, cluster: str) -> str:
    try:
        return advance_rollout(runner_of(task), update_id)
    except SlurmrollError as error:
        raise StepFailed(f"{error} | The worker tries again by itself.") from None


def advance_rollout(runner: Runner, update_id: str) -> str:
    head = runner.head
    try:
        with head.lock.hold(wait=0, limit=head.site.timing.step):
            current = head.journal.rollout(update_id)
            if current is None or update_id in head.journal.attempt_ids() or is_changing(head):
                raise Busy
            next_move = advance.look(head, current)
            current = advance.apply(head, next_move)
            mirror_rollout(head, runner.board, current)
    except Busy:
        return "left for later"
    progress = f"{current.status().replaced} of {current.total} replaced"
    return "; ".join(filter(None, [next_move.describe(), progress]))


def is_changing(head: HeadNode) -> bool:
    """Whether an update is between its first disturbing act and its end."""
    journal, open_ids = head.journal, head.journal.attempt_ids()
    window = journal.window()
    in_window = window is not None and window.update_id in open_ids
    return in_window or any(journal.notes(update_id).files_touched for update_id in open_ids)


@contextmanager
def _between_updates(head: HeadNode) -> Iterator[None]:
    """Raises `Busy` if the files may be half changed, before the body or during it."""
    # One question at a time, so that the other pool process stays free for steps.
    with Lock(head.site.state_dir / "question.lock").hold(wait=0, limit=head.site.timing.step):
        revision = head.journal.live_number()
        if is_changing(head):
            raise Busy
        yield
        if is_changing(head) or head.journal.live_number() != revision:
            raise Busy


def _answer(head: HeadNode, question: Question) -> Answer:
    try:
        result = preview(head, question.request) if question.request else drift_of(head)
    except SlurmrollError as error:
        return Answer(error=Error.of(error), exit_code=error.exit_code)
    except Exception as error:
        logger.exception("a %s hit a bug", question.kind)
        return Answer(error=Error.of(Fault("internal_error", repr(error))))
    return Answer(result=result.model_dump_json())
