"""Bring slurmdbd in line with the files, and register the cluster with it."""

from contextlib import suppress

from slurmroll.errors import Fault
from slurmroll.updates.names import Step
from slurmroll_tasks import daemons
from slurmroll_tasks.steps.hosts import summary, visits_owed
from slurmroll_tasks.steps.restart_slurmctld import require_files
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work


def accounting(update: Update) -> Work:
    plan, notes, cluster = update.plan, update.notes, update.cluster
    if Step.ACCOUNTING in plan.host_steps:
        return visits_owed(update, Step.ACCOUNTING) or Done(summary(update, Step.ACCOUNTING))
    if not (plan.slurmdbd or plan.registers):
        return Nothing("accounting stays as it is")
    if plan.slurmdbd == "stop" and not (notes.slurmdbd_changed and _is_stopped(update)):
        return [Action("stop and disable slurmdbd", lambda: _change(update, running=False))]
    if plan.slurmdbd == "start" and not (notes.slurmdbd_changed and cluster.accounting.answers()):
        return [Action("start slurmdbd on the new files", lambda: _change(update, running=True))]
    if plan.registers and not notes.registered:
        return [Action("register the cluster and its accounts", lambda: _register(update))]
    if plan.slurmdbd == "stop" and not plan.registers:
        return Done("slurmdbd is stopped, and the database is left as it is")
    return Done("slurmdbd answers, and knows the cluster")


def accounting_reversal(update: Update, *, insist: bool) -> list[Action]:
    """For once the previous files are back. Without `insist`, it is one try that may fail."""
    notes = update.notes
    if not notes.accounting_touched or notes.accounting_reversed:
        return []
    if insist:
        return [Action("put accounting back as it was", lambda: _reverse(update))]

    def try_once() -> None:
        with suppress(Fault):
            _reverse(update)
        update.note(accounting_reversal_tried=True)

    return (
        [] if notes.accounting_reversal_tried else [Action("try to put accounting back", try_once)]
    )


def _is_stopped(update: Update) -> bool:
    return update.cluster.slurmdbd.status().state != "running"


def _change(update: Update, *, running: bool) -> None:
    require_files(update)
    update.note(accounting_touched=True)
    _set(update, running=running)
    update.note(slurmdbd_changed=True)


def _register(update: Update) -> None:
    require_files(update)
    update.note(accounting_touched=True)
    update.cluster.accounting.register()
    update.note(registered=True)


def _reverse(update: Update) -> None:
    attempt = update.attempt
    if before := attempt.slurmdbd_before:
        _set(update, running=before.state == "running")
    # From Slurm 24.11 the controller keeps the database's id for it, and dies on meeting another.
    if attempt.had_accounting and update.plan.registers and update.cluster.accounting.answers():
        update.cluster.accounting.register()
    update.note(accounting_reversed=True)


def _set(update: Update, *, running: bool) -> None:
    cluster, limit = update.cluster, update.site.timing.slurmdbd_start
    cluster.slurmdbd.set_enabled(running)
    if running:
        daemons.restart(update, "slurmdbd", cluster.slurmdbd, cluster.accounting.answers, limit)
    else:
        cluster.slurmdbd.stop()
