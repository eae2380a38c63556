"""An update's record in Redis, and the moves between its states."""

from collections.abc import Sequence
from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field

from slurmroll.updates.advice import next_commands
from slurmroll.updates.names import (
    CHAIN,
    IN_WINDOW,
    OPTIONAL,
    UP_TO_COMMIT,
    Outcome,
    State,
    Step,
    StepState,
)
from slurmroll.updates.request import Request
from slurmroll.updates.status import Error, StepStatus, UpdateFields, utc_now

AT_ONCE = 0.0


class Place(StrEnum):
    QUEUED = "queued"
    ACTIVE = "active"  # at most one update of a cluster
    PARKED = "parked"  # out of the queue, keeping its fence
    FINISHED = "finished"


class Progress(BaseModel):
    """The engine's own part of a record. Times are on the head node's clock."""

    model_config = ConfigDict(defer_build=True)

    place: Place = Place.QUEUED
    route: list[Step] = Field(default_factory=lambda: list(CHAIN))  # the steps still to run
    run: int = 1  # raised by each retry by hand
    tries: int = 0  # of the route's first step; counted at its start, so crashes count too
    token: int = 0  # raised at each start: only the latest may record a result
    dispatches: int = 0
    not_before: float = 0
    due: float = AT_ONCE  # if no step is alive by then, the route is sent again
    waiting_since: float | None = None
    urgent: bool = False
    yielded_to: list[str] = Field(default_factory=list)
    stepped_aside: bool = False  # it left the head of the queue, and may hold a fence
    cancellation: Error | None = None
    ending: State = State.FAILED  # the final state, if there is an error
    skipped_by_hand: list[Step] = Field(default_factory=list)
    alone: Step | None = None
    earlier_outcome: Outcome | None = None
    earlier_error: Error | None = None  # stands again after a step was run alone


class Record(UpdateFields):
    progress: Progress = Field(default_factory=Progress)

    @classmethod
    def of(cls, update_id: str, request: Request) -> "Record":
        return cls(
            id=update_id,
            cluster=request.cluster,
            source=request.source,
            submitter=request.submitter,
            reason=request.reason,
            progress=Progress(urgent=request.now or request.rollback_to is not None),
        )

    def reroute(self, route: Sequence[Step], due: float = AT_ONCE) -> None:
        progress = self.progress
        progress.route = list(route)
        progress.tries, progress.not_before, progress.waiting_since = 0, 0, None
        progress.due = due
        if joining := set(route).difference(step.name for step in self.steps):
            self.steps += [StepStatus(name=name) for name in joining]
            self.steps.sort(key=lambda step: list(Step).index(step.name))

    def enqueue(self) -> None:
        """To the back of the queue, and from the start."""
        route = _route_for(self.progress.alone)
        self.reroute(route)
        self.progress.place = Place.QUEUED
        self.state, self.finished_at, self.next_commands = State.QUEUED, None, ()
        for step in self.steps:
            if step.name in route or (step.name in OPTIONAL and self.progress.alone is None):
                step.state, step.detail = StepState.PENDING, ""

    def end_step(self, name: Step, state: StepState, detail: str) -> None:
        step = self.step(name)
        step.state, step.detail, step.finished_at = state, detail, utc_now()

    def fail(self, error: Error, ending: State = State.FAILED) -> None:
        """The first error stays the cause; a later one is added to its text."""
        if self.error is None:
            self.error, self.progress.ending = error, ending
            return
        message = f"{self.error.message}\nThen {error.step} failed: {error.message}"
        self.error = self.error.model_copy(update={"message": message})
        self.progress.ending = State.FAILED

    def conclude(self, *, left_changes: bool | None = None) -> None:
        """`left_changes`: whether any run's uncommitted changes stay. None: as before this run."""
        progress = self.progress
        if self.error is None and self.revision is None:
            self.error = progress.earlier_error
        self.state = progress.ending if self.error else State.SUCCEEDED
        self.outcome = self._final_outcome(left_changes)
        self.finished_at = utc_now()
        progress.place, progress.route = Place.FINISHED, []
        if self.state in (State.REFUSED, State.CANCELLED):
            for step in self.steps:
                if step.state in (StepState.PENDING, StepState.RETRYING, StepState.RUNNING):
                    step.state, step.detail = StepState.SKIPPED, f"the update was {self.state}"
        self.next_commands = next_commands(self, self.state)

    def _final_outcome(self, left_changes: bool | None) -> Outcome:
        earlier = self.progress.earlier_outcome
        if left_changes is None:
            left_changes = earlier is Outcome.NEEDS_ATTENTION
        if left_changes or self.outcome is Outcome.NEEDS_ATTENTION:
            return Outcome.NEEDS_ATTENTION
        if self.revision is not None and earlier and (self.error or self.outcome is None):
            return earlier if earlier is Outcome.UNCHANGED else Outcome.APPLIED
        return self.outcome or (Outcome.RESTORED if self.undone else Outcome.UNCHANGED)


def _route_for(alone: Step | None) -> list[Step]:
    if alone is None:
        return list(CHAIN)
    if alone not in UP_TO_COMMIT:
        return [alone]
    window = [Step.STOP_CLUSTERMGTD] if alone in IN_WINDOW[1:] else []
    return list(dict.fromkeys([Step.PREPARE, *window, alone, Step.START_CLUSTERMGTD]))
