"""What an operator may do to a record: cancel it, or run it again."""

from collections.abc import Sequence

from slurmroll.errors import Refused
from slurmroll.updates.names import FORWARD, UP_TO_COMMIT, State, Step, StepState
from slurmroll.updates.record import AT_ONCE, Place, Progress, Record
from slurmroll.updates.status import Error

_NEVER_SKIPPED = {
    Step.PREPARE: "it makes the plan and the snapshot",
    Step.RECONFIGURE: "it reads the live controller back",
    Step.COMMIT: "it records the revision",
    Step.START_CLUSTERMGTD: "clustermgtd always comes back",
}
NEEDS_NO_EARLIER_STEP = (*FORWARD[: FORWARD.index(Step.GENERATE_CONFIGS)], Step.START_CLUSTERMGTD)


def cancel(record: Record, why: Error, live_revision: int) -> None:
    progress = record.progress
    if record.state is State.CANCELLED or (progress.cancellation and not record.is_final):
        return
    if record.is_final:
        raise Refused("already_final", f"update {record.id} has already ended as {record.state}")
    if record.revision is not None and record.outcome and progress.place is Place.ACTIVE:
        raise Refused(
            "already_committed",
            f"update {record.id} is committed as revision {record.revision}; "
            f"go back with: slurmroll rollback --cluster {record.cluster}",
        )
    progress.cancellation = why
    if record.base_revision is None and progress.place is not Place.ACTIVE:
        record.base_revision = live_revision
    if progress.place is Place.ACTIVE:
        if progress.not_before:  # between tries or polls: no need to sit those out
            progress.not_before, progress.due = 0, AT_ONCE
        return
    record.fail(why, State.CANCELLED)
    if progress.stepped_aside:
        # Its fence is lifted beside whichever update is active, so a cancel never queues.
        progress.place, record.state = Place.PARKED, State.WAITING
        record.reroute([Step.UNDO])
    else:
        record.conclude()


def retry(
    record: Record, live_revision: int, alone: Step | None = None, skip: Sequence[Step] = ()
) -> None:
    _check_retry(record, live_revision, alone, skip)
    earlier = record.progress
    record.progress = Progress(
        run=earlier.run + 1,
        token=earlier.token,
        dispatches=earlier.dispatches,
        earlier_outcome=record.outcome,
        urgent=True,
        skipped_by_hand=list(skip),
        alone=alone,
    )
    if alone is None:
        record.steps = [step for step in record.steps if step.name is not Step.UNDO]
        record.undone = ()
    else:
        record.progress.earlier_error, record.progress.ending = record.error, earlier.ending
    record.error = record.outcome = None
    record.enqueue()


def _check_retry(
    record: Record, live_revision: int, alone: Step | None, skip: Sequence[Step]
) -> None:
    if not record.is_final:
        raise Refused("not_final", f"update {record.id} is still {record.state}")
    if record.state is State.SUCCEEDED and alone is None:
        raise Refused("already_succeeded", f"update {record.id} succeeded: nothing to retry")
    if record.error and record.error.code == "bad_request":
        raise Refused("bad_request", f"update {record.id} was malformed: send it under a new id")
    if alone is not None and skip:
        raise Refused("bad_request", "--step and --skip cannot be combined")
    if alone is Step.PROVISION:
        raise Refused("needs_later_step", "provision alone would leave the cloud ahead of Slurm")
    for step in skip:
        if step in _NEVER_SKIPPED:
            raise Refused("cannot_skip", f"{step} cannot be skipped: {_NEVER_SKIPPED[step]}")
    if alone is not Step.START_CLUSTERMGTD:
        check_not_superseded(record, live_revision)
    if alone is not None and alone not in NEEDS_NO_EARLIER_STEP:
        earlier = UP_TO_COMMIT[1 : FORWARD.index(alone)]
        for needed in (step for step in record.steps if step.name in earlier):
            if needed.state not in (StepState.SUCCEEDED, StepState.SKIPPED):
                raise Refused(
                    "needs_earlier_step",
                    f"{alone} needs {needed.name}, which is {needed.state}; "
                    f"run them all with: slurmroll retry {record.id}",
                )


def check_not_superseded(record: Record, live_revision: int) -> None:
    base = record.base_revision
    if base is not None and live_revision not in (base, record.revision):
        raise Refused(
            "superseded",
            f"revision {live_revision} went live after update {record.id} was planned; "
            f"to apply it over that revision: slurmroll submit --from {record.id}",
        )
