"""The events that a change of a record, a rollout or a pause amounts to."""

from dataclasses import dataclass
from typing import Self

from slurmroll.store.events import Entry, entry
from slurmroll.updates.names import State, Step, StepState
from slurmroll.updates.record import Record
from slurmroll.updates.status import Pause, RolloutStatus


@dataclass(frozen=True)
class States:
    """A record's states, noted before it is edited."""

    update: State
    steps: dict[Step, tuple[StepState, int]]

    @classmethod
    def of(cls, record: Record) -> Self:
        return cls(record.state, {step.name: (step.state, step.attempts) for step in record.steps})


def of_record(before: States | None, record: Record) -> list[Entry]:
    """An update's end comes after its steps' events, and any other state before them."""
    if before is None:
        return [_of_update(record)]
    steps = [
        entry(
            *(record.cluster, "step", step.state),
            update=record.id,
            name=step.name,
            attempts=step.attempts,
            detail=step.detail,
        )
        for step in record.steps
        if before.steps.get(step.name, (StepState.PENDING, 0)) != (step.state, step.attempts)
    ]
    if record.state is before.update:
        return steps
    return [*steps, _of_update(record)] if record.is_final else [_of_update(record), *steps]


def of_rollout(cluster: str, update_id: str, status: RolloutStatus) -> Entry:
    return entry(
        *(cluster, "rollout", status.state),
        update=update_id,
        total=status.total,
        replaced=status.replaced,
        canaries_left=status.canaries_left,
        why=status.why,
    )


def of_pause(cluster: str, pause: Pause | None) -> Entry:
    if pause is None:
        return entry(cluster, "pause", "resumed")
    return entry(
        cluster, "pause", "paused", by=pause.by, reason=pause.reason, automatic=pause.automatic
    )


def _of_update(record: Record) -> Entry:
    error = record.error
    return entry(
        *(record.cluster, "update", record.state),
        update=record.id,
        outcome=record.outcome,
        revision=record.revision,
        error=error.code if error else None,
    )
