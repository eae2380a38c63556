"""The tasks beside the chain: answering a question, and moving a rollout on."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from celery import Task, shared_task

from slurmroll import broker
from slurmroll.errors import Fault, SlurmrollError
from slurmroll.head_node import HeadNode
from slurmroll.journal.lock import Busy, Lock
from slurmroll.planner.drift import drift_of
from slurmroll.rollout import advance, control, programs, rounds
from slurmroll.rollout.programs import Program, Result
from slurmroll.rollout.rounds import Round
from slurmroll.store.questions import Answer, Question
from slurmroll.updates.status import Error
from slurmroll_tasks.mirror import mirror_rollout
from slurmroll_tasks.preview import preview
from slurmroll_tasks.runner import Runner, logger
from slurmroll_tasks.wrapper import StepFailed, StepPostponed, runner_of

PACED = "(paced)"  # in place of an update's id: every paced rollout, and the repairs
_ASK_AGAIN = 0.25
_ROUNDS = 6
_PATIENCE_WITH_RESULTS = 5.0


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
        if update_id == PACED:
            return _advance_paced(runner)
        with head.lock.hold(wait=0, limit=head.site.timing.step):
            current = head.journal.rollout(update_id)
            is_open = update_id in head.journal.attempt_ids()
            if current is None or current.pace or is_open or is_changing(head):
                raise Busy
            next_move = advance.look(head, current)
            current = advance.apply(head, next_move)
            mirror_rollout(head, runner.board, current)
    except Busy:
        return "left for later"
    progress = f"{current.replaced} of {current.total} replaced"
    return "; ".join(filter(None, [next_move.describe(), progress]))


def _advance_paced(runner: Runner) -> str:
    """Rounds, for as long as each leads straight on to another."""
    head = runner.head
    done: list[str] = []
    limit = head.site.timing.step + _ROUNDS * head.site.rollout.program_timeout
    with ExitStack() as held:
        results: dict[Program, Result] | None = None
        # One task at a time runs programs, so that the other pool process stays free for steps.
        with suppress(Busy):
            held.enter_context(
                Lock(head.site.state_dir / "programs.lock").hold(wait=0, limit=limit)
            )
            results = {}
        for left in reversed(range(_ROUNDS)):
            # The last round starts no program, since nothing would take its result.
            may_run = results is not None and left > 0
            last, fault = _round(runner, results, may_run=may_run, is_first=not done)
            done.append(last.describe())
            if last.acts.programs:
                results = programs.run_all(head.site, last.acts.programs)
            elif fault:
                raise fault
            elif last.acts.fences or last.acts.commands:
                results = results and {}
            else:
                break
    progress = (f"{r.update_id}: {r.replaced} of {r.total} replaced" for r in last.rollouts)
    return "; ".join(filter(None, [*dict.fromkeys(done), *progress])) or "nothing to do"


def _round(
    runner: Runner, results: Mapping[Program, Result] | None, *, may_run: bool, is_first: bool
) -> tuple[Round, Fault | None]:
    head, cluster = runner.head, runner.head.site.cluster
    with head.lock.hold(wait=_PATIENCE_WITH_RESULTS if results else 0, limit=head.site.timing.step):
        if is_changing(head) or runner.board.live().paused:
            raise Busy
        orders, open_ids = control.orders(runner.redis, cluster), head.journal.attempt_ids()
        round_ = rounds.look(head, orders, results or {}, may_run=may_run)
        try:
            fault = rounds.apply(head, round_)
        finally:
            for moved in round_.rollouts:
                stored = head.journal.rollout(moved.update_id)
                if stored and (is_first or stored.is_done or moved in round_.changed):
                    mirror_rollout(head, runner.board, stored)
        for update_id in orders.keys() - open_ids:
            control.acknowledge(runner.redis, cluster, update_id, orders[update_id])
    return round_, fault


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
