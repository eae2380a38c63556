"""Finishing or undoing an open update from the journal alone."""

import time
from contextlib import suppress

from redis import RedisError

from slurmroll.errors import Fault, Refused, SlurmrollError, WaitTimedOut
from slurmroll.head_node import HeadNode
from slurmroll.journal.lock import FROZEN_GRACE, Busy
from slurmroll.planner import behind
from slurmroll.planner.guards import FENCE_PREFIX
from slurmroll.rollout import repairs
from slurmroll.site.model import Site
from slurmroll.updates.names import AFTER_COMMIT, WAY_BACK, Outcome, Step, StepState
from slurmroll.updates.record import Record
from slurmroll.updates.status import Error
from slurmroll_tasks import outcomes, window
from slurmroll_tasks.mirror import mirror_cluster, mirror_rollout
from slurmroll_tasks.runner import Runner
from slurmroll_tasks.steps import STEPS
from slurmroll_tasks.steps.undo import give_up
from slurmroll_tasks.update import Update, fence_prefix
from slurmroll_tasks.work import perform
from slurmroll_workflows.pulse import Pulse

_PATIENCE_FOR_LOCK = FROZEN_GRACE + 2


def recover(site: Site, *, routine: bool = False) -> list[str]:
    """What `slurmroll recover` does. It leaves alone an update that a healthy worker is running.

    A `routine` run also leaves one whose worker has only just died, and says only what it did.
    """
    head, pulse = HeadNode.open(site), Pulse(site)
    if not (head.journal.attempt_ids() or head.journal.window()):
        return [] if routine else ["no update is open"]
    if pulse.is_recent() if routine else pulse.is_beating():
        return [] if routine else ["the worker is running, and looks after the open update itself"]
    done = list(filter(None, [window.enforce_deadline(head)]))
    deadline = time.monotonic() + _PATIENCE_FOR_LOCK
    while not head.lock.is_free() and time.monotonic() < deadline:
        done += filter(None, [head.lock.break_if_overdue()])
        time.sleep(0.1)
    why = Error(code="worker_down", message="the worker stayed down in the middle of the update")
    try:
        done += settle_open_updates(head, why)
    except Busy:
        still = "a step or one of its commands is still running: run this again later"
        raise WaitTimedOut("step_running", "\n".join([*done, still])) from None
    return done if done or routine else ["nothing is left to recover"]


def see_window_closed(runner: Runner) -> None:
    """For a worker that is stopping: take the open update on to where clustermgtd runs again."""
    journal = runner.head.journal
    with suppress(RedisError):
        while (opened := journal.window()) and (record := runner.records.get(opened.update_id)):
            if not record.progress.route:
                break
            time.sleep(max(record.progress.not_before - runner.now(), 0))
            delivery = runner.deliver(record.id, record.progress.route[0])
            if delivery.then == "stop" and runner.records.get(record.id) == record:
                break
    if journal.window():
        why = Error(
            code="worker_down", message="the worker was stopped in the middle of the update"
        )
        with suppress(Busy):
            settle_open_updates(runner.head, why)


def settle_without_redis(head: HeadNode) -> None:
    why = Error(code="redis_outage", message="Redis stayed away in the middle of the update")
    with suppress(Busy):
        settle_open_updates(head, why)


def settle_open_updates(head: HeadNode, why: Error) -> list[str]:
    """Raises `Busy` if a step is alive, and `Fault` if the cluster needs a person."""
    lines, problems = [], []
    with head.lock.hold(wait=0, limit=head.site.timing.step):
        for update_id in head.journal.attempt_ids():
            update = Update(head, update_id)
            if not update.notes.parked:  # one that waits for jobs harms nothing by waiting
                problems += _settle(update, why)
                lines += [f"{update_id}: {line}" for line in update.lines]
        lines += close_abandoned_window(head)
    if problems:
        raise Fault("needs_attention", "\n".join([*lines, *(error.message for error in problems)]))
    return lines


def close_abandoned_window(head: HeadNode) -> list[str]:
    """Keep trying for an update that ended without clustermgtd. The caller holds the lock."""
    left_open = head.journal.window()
    if left_open is None or left_open.update_id in head.journal.attempt_ids():
        return []
    update = Update(head, left_open.update_id)
    perform(STEPS[Step.START_CLUSTERMGTD], update)
    return update.lines


def lift_stray_fences(head: HeadNode) -> None:
    """A controller that crashes forgets its last seconds, and so brings lifted fences back."""

    def strays() -> list[str]:
        standing = [
            name for name in head.cluster.slurm.reservations() if name.startswith(FENCE_PREFIX)
        ]
        fencing = (rollout.update_id for rollout in head.journal.rollouts() if rollout.fence)
        owners = [*head.journal.attempt_ids(), *fencing]
        held, repairing = (behind.FENCE, *map(fence_prefix, owners)), repairs.fences(head.journal)
        return [name for name in standing if not (name.startswith(held) or name in repairing)]

    if strays():
        with head.lock.hold(wait=0, limit=head.site.timing.step):
            for name in strays():
                head.cluster.slurm.unfence(name)


def restore_lost_record(runner: Runner, update_id: str) -> None:
    """Redis has lost its data: settle the update, and record under its id how it ended."""
    head = runner.head
    with head.lock.hold(wait=0, limit=head.site.timing.step):
        update = Update(head, update_id)
        if update.prepared is None:
            return
        why = Error(code="record_lost", message="Redis lost its data in the middle of the update")
        problems = _settle(update, why)
        record = Record.of(update_id, update.attempt.request)
        record.base_revision = update.plan.base_revision
        record.progress.run = update.attempt.run
        if update.is_committed:
            outcomes.note_commit(record, update)
        else:
            record.fail(update.notes.abandoned or why)
            outcomes.note_undo(record, update)
        for problem in problems:
            if problem.code != "undo_blocked":  # the undo's note has said that
                record.fail(problem)
            record.outcome = Outcome.NEEDS_ATTENTION
        for step in record.steps:
            step.state, step.detail = StepState.SKIPPED, "its record was lost with Redis's data"
        record.conclude()
        if rollout := head.journal.rollout(update_id):
            mirror_rollout(head, runner.board, rollout)
        with suppress(Refused):  # the caller has sent the id again meanwhile
            runner.records.create(record, update.attempt.request)
        head.journal.close_attempt(update_id)
        mirror_cluster(head, runner.board)


def _settle(update: Update, why: Error) -> list[Error]:
    """Forwards if it is committed, and else back. Returns what could not be done."""
    problems = []
    committed = update.is_committed
    if not committed and update.notes.abandoned is None:
        update.journal.release_space()
        with suppress(Fault):  # a full disk must not keep clustermgtd down
            update.note(abandoned=why, acted=update.notes.acted)
    for step in AFTER_COMMIT if committed else WAY_BACK:
        if error := _persist_in(update, step):
            problems.append(error)
            if step is Step.UNDO:
                give_up(update)
    if update.notes.undo_blocked:
        message = update.notes.undo_blocked
        problems.append(Error(code="undo_blocked", message=message, step=Step.UNDO))
    return problems


def _persist_in(update: Update, step: Step) -> Error | None:
    timing = update.site.timing
    for tries in range(1, timing.attempts + 1):
        try:
            perform(STEPS[step], update)
        except SlurmrollError as error:
            if tries == timing.attempts:
                return Error.of(error, step)
            update.cluster.clock.sleep(outcomes.backoff(timing.backoff, tries))
        else:
            break
    return None
