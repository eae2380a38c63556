"""Runs one step for one message: the lock, the record, retries and the way back."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache

from redis import RedisError

from slurmroll.errors import Fault, PassingFault, SlurmrollError, Unreachable
from slurmroll.head_node import HeadNode
from slurmroll.journal.lock import Busy
from slurmroll.planner.model import Controller
from slurmroll.sealing.keys import public_key
from slurmroll.store.board import Board
from slurmroll.store.connection import Connection
from slurmroll.store.questions import Questions
from slurmroll.store.records import Records, Stale
from slurmroll.updates import advice
from slurmroll.updates.names import CHAIN, UP_TO_COMMIT, WAY_BACK, State, Step, StepState
from slurmroll.updates.record import AT_ONCE, Place, Record
from slurmroll.updates.status import Error, utc_now
from slurmroll_tasks import outcomes, window
from slurmroll_tasks.admission import admit
from slurmroll_tasks.mirror import mirror_cluster, mirror_rollout
from slurmroll_tasks.outcomes import GRACE, Cancelled, Delivery
from slurmroll_tasks.steps import STEPS
from slurmroll_tasks.steps.prepare import PlanRefused
from slurmroll_tasks.steps.undo import give_up, release
from slurmroll_tasks.update import NotPrepared, Update
from slurmroll_tasks.work import Done, Nothing, NotYet, StepAside, Verdict, perform

logger = logging.getLogger("slurmroll")

_SHORTEST_POLL, _LONGEST_POLL = 0.25, 5.0
_TIMER_SLACK = 0.05
_PATIENCE_FOR_REDIS = 10.0
_STALE = Delivery("stop", "stale: the update has moved on, so this message does nothing")


class Runner:
    def __init__(
        self, head: HeadNode, redis: Connection, now: Callable[[], float] = time.time
    ) -> None:
        name = head.site.cluster
        self.head, self.redis, self.now = head, redis, now
        self.identity = head.journal.initialise(name)
        self.records = Records(redis, name, self.identity)
        self.board = Board(redis, name, public_key(head.site.state_dir))
        self.questions = Questions(redis, name)

    def deliver(self, update_id: str, step: Step, task_id: str | None = None) -> Delivery:
        try:
            with self.head.lock.hold(wait=GRACE, limit=self.head.site.timing.step):
                return self._run(update_id, step, task_id)
        except (Busy, Stale):
            return _STALE
        except (RedisError, Unreachable) as error:
            logger.warning("%s: %s could not be recorded: %s", update_id, step, error)
            return Delivery("stop", f"not recorded, so it will run again: {error}")

    def _run(self, update_id: str, step: Step, task_id: str | None) -> Delivery:
        record = self.records.change(update_id, lambda r: self._begin(r, step, task_id))
        update = Update(
            self.head,
            update_id,
            record.progress.run,
            cache(lambda: self.records.request(update_id)),
        )
        try:
            if number := self._forgotten_commit(record, update, step):
                self._record(record, update, lambda r: outcomes.found_committed(r, number))
                return Delivery("stop", f"the journal has it as revision {number} already")
            verdict = self._perform(record, update, step)
            if isinstance(verdict, NotYet):
                return self._wait(record, update, step, verdict)
        except NotPrepared:
            # Redis lost its last writes, or the journal is new. Planning again is always safe.
            self._record(record, update, lambda current: current.reroute(CHAIN))
            return Delivery("stop", "the journal has no plan for it, so it starts again")
        except (RedisError, Unreachable, Stale):
            raise
        except SlurmrollError as error:
            return self._fail(record, update, step, error)
        except Exception as error:
            logger.exception("%s: %s hit a bug", update_id, step)
            return self._fail(record, update, step, Fault("internal_error", repr(error)))
        if isinstance(verdict, StepAside):
            update.log(verdict.reason)
            self._record(record, update, lambda r: outcomes.step_aside(r, step, verdict.reason))
            return Delivery("stop", verdict.reason)
        return self._succeed(record, update, step, verdict)

    def _begin(self, record: Record, step: Step, task_id: str | None) -> None:
        progress, now = record.progress, self.now()
        may_run = progress.place in (Place.ACTIVE, Place.PARKED) and progress.route[:1] == [step]
        if not may_run or progress.not_before > now + _TIMER_SLACK:
            raise Stale
        status = record.step(step)
        polling = progress.not_before and status.state is StepState.RUNNING
        status.state, status.finished_at, status.task_id = StepState.RUNNING, None, task_id
        if not polling:
            status.attempts, status.started_at = status.attempts + 1, utc_now()
        progress.token, progress.tries = progress.token + 1, progress.tries + 1
        progress.not_before, progress.due = 0, now + GRACE
        if record.base_revision is None:
            record.base_revision = self.head.journal.live_number()

    def _forgotten_commit(self, record: Record, update: Update, step: Step) -> int | None:
        if step is not Step.PREPARE or update.prepared or record.revision is not None:
            return None
        stored = self.head.journal.recent_commit(record.id, update.submitted_request())
        return stored.number if stored else None

    def _perform(self, record: Record, update: Update, step: Step) -> Verdict:
        progress = record.progress
        if progress.tries > self._tries_allowed(step):
            raise Fault("worker_crashed", f"the worker died {progress.tries - 1} times in {step}")
        if step is Step.UNDO:
            self.head.journal.release_space()
        elif step in UP_TO_COMMIT and not (update.is_committed and update.attempt.target):
            admit(self.records, record, update, step)
        if step in progress.skipped_by_hand:
            return Nothing("an operator did it by hand")
        verdict = perform(STEPS[step], update)
        if step is progress.alone and step in UP_TO_COMMIT and not update.is_committed:
            perform(lambda alone: release(alone) or Done(""), update)
        return verdict

    def _succeed(
        self, record: Record, update: Update, step: Step, verdict: Nothing | Done
    ) -> Delivery:
        if isinstance(verdict, Done):
            state, detail = StepState.SUCCEEDED, verdict.detail
        elif update.lines:
            state, detail = StepState.SUCCEEDED, update.lines[-1]
        else:
            state, detail = StepState.SKIPPED, verdict.reason
        update.lines.append(f"{step} {state}: {detail}")
        fields = {"plan": update.plan.model_dump_json()} if step is Step.PREPARE else {}
        if step in (Step.COMMIT, Step.FINISH) and (rollout := update.journal.rollout(update.id)):
            mirror_rollout(self.head, self.board, rollout)

        def edit(current: Record) -> None:
            outcomes.step_ended(current, update, step, state, detail, self.now())

        rerouted = self._record(record, update, edit, fields).progress.due == AT_ONCE
        text = detail if state is StepState.SUCCEEDED else f"skipped: {detail}"
        return Delivery("stop" if rerouted else "go on", text)

    def _wait(self, record: Record, update: Update, step: Step, wait: NotYet) -> Delivery:
        progress, now = record.progress, self.now()
        waited = now - (progress.waiting_since or now)
        if waited > wait.limit:
            raise wait.overdue
        urgent = set(self.records.queued_urgent() if wait.gives_way else ())
        if newcomers := urgent.difference(progress.yielded_to):
            update.note(parked=True)
            self._record(record, update, lambda current: outcomes.give_way(current, newcomers))
            return Delivery("stop", f"{wait.reason}; an urgent update goes first")
        delay = min(max(waited / 10, _SHORTEST_POLL), _LONGEST_POLL)
        if not waited:
            update.log(wait.reason)

        def edit(current: Record) -> None:
            outcomes.step_waiting(current, step, wait, delay, now)

        self._record(record, update, edit)
        return Delivery("again", wait.reason, delay)

    def _fail(self, record: Record, update: Update, step: Step, error: SlurmrollError) -> Delivery:
        tries = record.progress.tries
        # Whatever stands in the way back gets every chance to pass.
        passing = isinstance(error, PassingFault) or step in WAY_BACK
        if passing and tries < self._tries_allowed(step):
            delay = outcomes.backoff(self.head.site.timing.backoff, tries)
            update.log(f"{step} failed, and is tried again in {delay:g} s: {error}")
            cause = Error.of(error, step)
            self._record(
                record, update, lambda r: outcomes.step_retrying(r, step, cause, delay, self.now())
            )
            return Delivery("again", cause.message, delay)

        update.log(f"{step} failed: {error}")
        if step is Step.UNDO:
            give_up(update)
        fields = {"plan": error.plan.model_dump_json()} if isinstance(error, PlanRefused) else {}
        record = self._record(
            record,
            update,
            lambda r: outcomes.step_failed(r, update, step, error, self.now()),
            fields,
        )
        if record.progress.route[:1] == [Step.UNDO]:
            self._run(record.id, Step.UNDO, record.step(step).task_id)
            with suppress(Stale):
                self.records.change(record.id, _hand_back)
            record = self.records.get(record.id) or record
        text = advice.failure_text(record, record.progress.ending)
        return Delivery("stop" if isinstance(error, Cancelled) else "fail", text)

    def _tries_allowed(self, step: Step) -> int:
        return self.head.site.timing.attempts + (2 if step in WAY_BACK else 0)

    def _record(
        self,
        begun: Record,
        update: Update,
        edit: Callable[[Record], None],
        fields: Mapping[str, str] | None = None,
    ) -> Record:
        """Write a step's result, and end the update if that was its last step."""

        def guarded(record: Record) -> None:
            if record.progress.token != begun.progress.token:
                raise Stale
            step = record.progress.route[0]
            edit(record)
            waits = record.state is State.WAITING and record.error is None
            if not (record.progress.route or waits):
                self._close(record, update)
            elif step is Step.STOP_CLUSTERMGTD and window.window_of(update):
                mirror_cluster(self.head, self.board, controller_answers=_is_up(update))

        deadline = time.monotonic() + min(_PATIENCE_FOR_REDIS, self.head.site.timing.redis_outage)
        while True:
            try:
                return self.records.change(begun.id, guarded, update.lines, fields)
            except RedisError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def _close(self, record: Record, update: Update) -> None:
        journal = self.head.journal
        with suppress(Fault):  # the reconciler closes it later
            journal.close_attempt(record.id)
        record.conclude(left_changes=any(a.update_id == record.id for a in journal.leftovers()))
        verified = update.prepared is not None and record.state is State.SUCCEEDED
        # Before the record, so that whoever sees the end also sees its effect.
        answers = verified and not update.plan.stays_stopped
        mirror_cluster(self.head, self.board, controller_answers=answers)


def _is_up(update: Update) -> bool:
    return update.plan.controller is not Controller.DOWN


def _hand_back(record: Record) -> None:
    """The failed task's chain ends with it, so the reconciler sends what is left."""
    if record.is_final:
        raise Stale
    record.progress.due = record.progress.not_before or AT_ONCE
