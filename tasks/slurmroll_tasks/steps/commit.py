"""The point of no return: record the revision and create its rollout."""

from slurmroll.errors import Fault
from slurmroll.journal.model import Committed
from slurmroll.planner.model import Reload
from slurmroll.rollout.model import Rollout
from slurmroll.updates.status import utc_now
from slurmroll_tasks import controller
from slurmroll_tasks.steps.replace_nodes import outdated
from slurmroll_tasks.steps.restart_slurmctld import require_files
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work


def commit(update: Update) -> Work:
    if (target := update.attempt.target) is None:
        return Nothing(f"revision {update.plan.revision} already is this configuration")
    if update.is_committed:
        return Done(f"revision {target.number}")
    return [Action(f"record revision {target.number}", lambda: _commit(update, target))]


def _commit(update: Update, target: Committed) -> None:
    plan, journal = update.plan, update.journal
    require_files(update)
    if plan.reload is not Reload.NONE:
        if not update.notes.verified:
            raise Fault("not_live", "the controller has not been read back")
        # One that answered and then exited must not be committed.
        if update.cluster.slurmctld.status().state != "running":
            raise controller.death(update)
    if plan.nodes.replaced:
        noted = update.notes.outdated
        waiting = outdated(update) if noted is None else noted
        update.note()
        journal.save_rollout(
            Rollout(
                update_id=update.id,
                revision=target.number,
                strategy=plan.strategy,
                fence=update.fence_name("replace"),
                total=len(waiting),
                waiting=waiting,
            )
        )
    journal.commit(target.at(utc_now()))
    journal.prune(update.site.retention.revisions)
