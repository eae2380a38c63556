"""What can stand between a message and its step, before the commit."""

from slurmroll.errors import Fault, Refused
from slurmroll.head_node import HeadNode
from slurmroll.store.records import Records
from slurmroll.updates import by_hand
from slurmroll.updates.names import IN_WINDOW, Step
from slurmroll.updates.record import Record
from slurmroll_tasks import window
from slurmroll_tasks.outcomes import Cancelled
from slurmroll_tasks.steps import STEPS
from slurmroll_tasks.update import NotPrepared, Update
from slurmroll_tasks.work import Done, Nothing


def admit(records: Records, record: Record, update: Update, step: Step) -> None:
    progress = record.progress
    if (abandoned := update.notes.abandoned) and update.attempt.run == update.run:
        raise Fault(abandoned.code, abandoned.message)
    if progress.cancellation:
        raise Cancelled(progress.cancellation.code, progress.cancellation.message)
    if step is Step.PREPARE:
        check_still_wanted(update.head, records, record)
        return
    if update.notes.parked:  # Redis has lost the record of that
        raise NotPrepared(update.id)
    if step is progress.alone and step not in by_hand.NEEDS_NO_EARLIER_STEP:
        _check_earlier_steps(update, step)
    if step in IN_WINDOW:
        window.keep_shut(update)


def check_still_wanted(head: HeadNode, records: Records, record: Record) -> None:
    """Raises `Cancelled` for one that waited while a later update committed, and `Refused` for a
    retry over any newer revision."""
    journal, base = head.journal, record.base_revision or 0
    since = filter(None, map(journal.revision, range(base + 1, journal.live_number() + 1)))
    others = {stored.entry.update_id or "" for stored in since} - {record.id}
    if not others:
        return
    if not record.progress.stepped_aside:
        by_hand.check_not_superseded(record, journal.live_number())
    elif (latest := records.in_order_of_arrival({record.id, *others})[-1]) != record.id:
        raise Cancelled(
            "superseded",
            f"update {latest} was submitted later and has gone live; "
            f"to apply this one over it: slurmroll submit --from {record.id}",
        )


def _check_earlier_steps(update: Update, step: Step) -> None:
    route = update.plan.route
    for earlier in route[1 : route.index(step)] if step in route else ():
        if not isinstance(STEPS[earlier](update), Done | Nothing):
            raise Refused(
                "needs_earlier_step",
                f"{step} needs {earlier} first; run them all with: slurmroll retry {update.id}",
            )
