"""Restart munged, which reads its key only when it starts."""

from slurmroll.updates.names import Step
from slurmroll_tasks import daemons
from slurmroll_tasks.steps.hosts import summary, visits_owed
from slurmroll_tasks.steps.restart_slurmctld import require_files
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work

_PATIENCE = 20.0


def munge_key(update: Update) -> Work:
    if Step.MUNGE_KEY in update.plan.host_steps:
        return visits_owed(update, Step.MUNGE_KEY) or Done(summary(update, Step.MUNGE_KEY))
    if not update.plan.changes_munge_key:
        return Nothing("the munge key stays")
    if update.notes.munge_restarted:
        return Done("munged runs with the new key")

    def restart() -> None:
        require_files(update)
        restart_munged(update)
        update.note(munge_restarted=True)

    return [Action("restart munged", restart)]


def restart_munged(update: Update) -> None:
    cluster = update.cluster
    controller_runs = cluster.slurmctld.status().state == "running"
    ready = update.slurm.ping if controller_runs else lambda: True
    daemons.restart(update, "munged", cluster.munge, ready, _PATIENCE)
