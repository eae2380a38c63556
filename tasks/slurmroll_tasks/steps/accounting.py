"""Bring slurmdbd in line with the files, and register the cluster with it."""

from slurmroll_tasks import daemons
from slurmroll_tasks.steps.restart_slurmctld import require_files
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work


def accounting(update: Update) -> Work:
    slurmdbd, accounts = update.cluster.slurmdbd, update.cluster.accounting
    if update.plan.slurmdbd is None:
        return Nothing("accounting stays as it is")
    if update.plan.slurmdbd == "stop":
        if update.notes.slurmdbd_changed and slurmdbd.status().state != "running":
            return Done("slurmdbd is stopped, and the database is left as it is")
        return [Action("stop and disable slurmdbd", lambda: _change(update, running=False))]
    if not (update.notes.slurmdbd_changed and accounts.answers()):
        return [Action("start slurmdbd on the new files", lambda: _change(update, running=True))]
    if missing := accounts.unregistered():
        return [Action(f"register {', '.join(missing)}", accounts.register)]
    return Done("slurmdbd runs, and the cluster is registered")


def accounting_reversal(update: Update) -> list[Action]:
    """For once the previous files are back."""
    before = update.attempt.slurmdbd_before
    if before is None or not update.notes.slurmdbd_touched or update.notes.slurmdbd_reversed:
        return []

    def reverse() -> None:
        _set(update, running=before.state != "stopped", await_answer=before.state == "running")
        update.note(slurmdbd_reversed=True)

    return [Action("put slurmdbd back as it was", reverse)]


def _change(update: Update, *, running: bool) -> None:
    require_files(update)
    update.note(slurmdbd_touched=True)
    _set(update, running=running, await_answer=True)
    update.note(slurmdbd_changed=True)


def _set(update: Update, *, running: bool, await_answer: bool) -> None:
    cluster = update.cluster
    cluster.slurmdbd.set_enabled(running)
    if not running:
        cluster.slurmdbd.stop()
    elif await_answer:
        limit = update.site.timing.slurmdbd_start
        daemons.restart(update, "slurmdbd", cluster.slurmdbd, cluster.accounting.answers, limit)
