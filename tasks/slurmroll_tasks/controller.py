"""Restarting and reloading slurmctld, forwards and in an undo."""

from slurmroll.errors import PassingFault
from slurmroll.planner import readback
from slurmroll.planner.model import Reload
from slurmroll_tasks import daemons
from slurmroll_tasks.update import Update


def runs_files_on_disk(update: Update) -> bool:
    return update.slurm.ping() and update.slurm.live_config().matches_disk


def restart(update: Update) -> None:
    _meet_the_database(update)
    service, limit = update.cluster.slurmctld, update.site.timing.controller_start
    daemons.restart(update, "slurmctld", service, update.slurm.ping, limit)


def reconfigure(update: Update) -> None:
    if update.plan.reload is Reload.RECONFIGURE:
        _meet_the_database(update)
    update.slurm.reconfigure()
    # Newer versions return at once and then start afresh; older ones may have just died of it.
    service, limit = update.cluster.slurmctld, update.site.timing.controller_start
    daemons.await_answer(update, "slurmctld", service, update.slurm.ping, limit)


def verify(update: Update, settings: tuple[str, ...] = ()) -> None:
    if found := readback.differences(update.head, settings):
        raise PassingFault("not_live", f"the configuration is not live: {'; '.join(found)}")


def _meet_the_database(update: Update) -> None:
    if update.attempt.forgets_cluster_id:
        update.cluster.accounting.forget_cluster_id()
