"""Have the site's hook make the cloud resources that the change needs."""

from slurmroll.journal.model import Provisioning
from slurmroll.planner.model import Controller
from slurmroll.slurm import hostlist
from slurmroll_tasks import fences
from slurmroll_tasks.hooks import run_hook
from slurmroll_tasks.steps.stop_clustermgtd import wait_for_room
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work


def provision(update: Update) -> Work:
    if (wanted := update.attempt.provisioning) is None:
        return Nothing("no cloud resource changes")
    if update.notes.provisioned:
        return Done("; ".join(wanted.resources))
    # Once the cloud has changed, this update can no longer step aside for another.
    if not update.notes.provision_begun and (wait := wait_for_room(update)):
        return wait
    # Else a job could boot a node from a launch template that an undo then takes back.
    if update.plan.nodes.replaced and update.plan.controller is not Controller.DOWN:
        outdated = hostlist.expand(update.plan.nodes.replaced)
        if owed := fences.fence(update, update.fence_name("replace"), outdated):
            return owed
    return [Action("run the provision hook", lambda: _apply(update, wanted))]


def provision_reversal(update: Update) -> list[Action]:
    wanted = update.attempt.provisioning
    if wanted is None or not update.notes.provision_begun or update.notes.provision_reversed:
        return []

    def reverse() -> None:
        hook, resources = update.site.hooks.provision, wanted.resources
        run_hook(update, hook, wanted.new, wanted.old, action="undo", resources=resources)
        update.note(provision_reversed=True)

    return [Action("run the provision hook in reverse", reverse)]


def _apply(update: Update, wanted: Provisioning) -> None:
    update.note(provision_begun=True)
    hook, resources = update.site.hooks.provision, wanted.resources
    run_hook(update, hook, wanted.old, wanted.new, action="apply", resources=resources)
    update.note(provisioned=True)
