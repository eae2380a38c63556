"""Have the controller and every slurmd read the files, then read the controller back."""

from slurmroll.errors import Fault
from slurmroll.planner.model import Reload
from slurmroll_tasks import controller, fences, readiness
from slurmroll_tasks.steps.restart_slurmctld import require_files
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work


def reconfigure(update: Update) -> Work:
    if update.plan.stays_stopped:
        return Nothing("the revision keeps slurmctld stopped, so it is installed but not live")
    if update.plan.reload is Reload.NONE:
        vacated = fences.lift(update, update.fence_name("vacate")) if update.notes.fenced else []
        return vacated or Nothing("no file that Slurm reads changes")
    notes = update.notes
    if not notes.verified:
        return [Action("reconfigure, and read the controller back", lambda: _reconfigure(update))]
    owed = fences.restore_states(update, but=update.attempt.restated_partitions)
    if not owed and notes.fenced:
        owed = fences.lift(update, update.fence_name("vacate"), update.fence_name("hold"))
    return owed or Done("slurmctld runs the new configuration")


def _reconfigure(update: Update) -> None:
    require_files(update)
    service = update.cluster.slurmctld
    status = service.status()
    if status.state != "running":
        update.log("slurmctld has exited; starting it")
        fences.keep_states(update, answers=False)
        controller.restart(update)
    elif update.plan.reload is Reload.RECONFIGURE:
        fences.take_last_look(update)
    elif status.instance == update.attempt.controller_instance:
        # Slurm 22.05 dies of a reconfigure that adds or removes nodes, and loses state.
        raise Fault("restart_owed", f"slurmctld must restart first: {update.plan.reload_reason}")
    fences.keep_states(update, answers=True)
    controller.reconfigure(update)
    try:
        controller.verify(update, update.attempt.changed_settings)
        readiness.watch_registrations(update)
    except Fault:
        update.note(reconfigured=True)
        raise
    update.note(reconfigured=True, verified=True)
