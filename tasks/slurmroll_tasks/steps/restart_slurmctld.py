"""Restart the controller, if the change needs it and it has not happened yet."""

from slurmroll.errors import Fault
from slurmroll.planner.model import Reload
from slurmroll_tasks import controller, fences
from slurmroll_tasks.steps.generate_configs import uninstalled
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work


def restart_slurmctld(update: Update) -> Work:
    plan = update.plan
    if plan.stays_stopped:
        if update.cluster.slurmctld.status().state == "running":
            return [Action("stop slurmctld", lambda: _stop(update))]
        return (Done if plan.stops_controller else Nothing)("the revision keeps slurmctld stopped")
    if plan.reload is Reload.NONE:
        return Nothing("slurmctld already runs this configuration")
    if plan.reload is Reload.RECONFIGURE:
        return Nothing(plan.reload_reason)
    if is_restarted(update):
        return Done(f"restarted, since {plan.reload_reason}")
    return [Action("restart slurmctld", lambda: _restart(update))]


def is_restarted(update: Update) -> bool:
    # Not "did the last step change a file?": after a crash in between, the answer is no.
    status = update.cluster.slurmctld.status()
    if status.state != "running" or status.instance == update.attempt.controller_instance:
        return False
    return controller.runs_files_on_disk(update)


def require_files(update: Update) -> None:
    if missing := uninstalled(update):
        raise Fault("files_not_installed", f"{missing[0].path} is not as the revision has it")


def _stop(update: Update) -> None:
    fences.keep_states(update, answers=update.slurm.ping())
    update.cluster.slurmctld.stop()


def _restart(update: Update) -> None:
    require_files(update)
    answers = update.slurm.ping()
    if answers:
        fences.take_last_look(update)
    fences.keep_states(update, answers=answers)
    controller.restart(update)
    update.note(restarted=True)
