"""Stop clustermgtd, once there is time enough before its heartbeat goes stale."""

from slurmroll.cluster import nodes as states
from slurmroll.errors import Fault
from slurmroll.journal.model import Window
from slurmroll.planner.model import Controller
from slurmroll.slurm import hostlist
from slurmroll_tasks.update import Update
from slurmroll_tasks.window import window_of
from slurmroll_tasks.work import Action, Done, Nothing, NotYet, Work

# Shares of the window's budget.
_LEAST_ROOM = 1 / 2
_KEPT_FOR_UNDO = 1 / 4
_FLEET_IN_TRANSITION = ("STOP_REQUESTED", "STOPPING", "START_REQUESTED", "STARTING")


def stop_clustermgtd(update: Update) -> Work:
    service = update.cluster.clustermgtd
    if service is None:
        return Nothing("this cluster has no clustermgtd")
    if not update.plan.disturbs_slurm:
        return Nothing("nothing changes under clustermgtd")
    status = service.status()
    if window_of(update):
        running = status.state in ("running", "stopping")
        return [Action("stop clustermgtd", service.stop)] if running else Done("it is stopped")
    # An earlier update's window that is still open means that it was we who stopped it.
    if status.state == "stopped" and update.journal.window() is None:
        return Nothing("an administrator has stopped clustermgtd, and it stays stopped")

    if wait := wait_for_room(update):
        return wait
    now = update.cluster.clock.now()
    # Where it is not waited for, the budget runs from the stop.
    heartbeat = update.cluster.fleet.last_heartbeat() if _may_wait(update) else None
    budget = update.site.timing.window
    deadline = min(heartbeat or now, now) + budget
    window = Window(
        update_id=update.id,
        run=update.attempt.run,
        instance=status.instance,
        give_up_at=deadline - budget * _KEPT_FOR_UNDO,
        deadline=deadline,
    )

    def stop() -> None:
        update.journal.open_window(window)
        service.stop()

    return [Action(f"stop clustermgtd for at most {deadline - now:.0f} s", stop)]


def wait_for_room(update: Update) -> NotYet | None:
    if not (_may_wait(update) and (reason := _reason_to_wait(update))):
        return None
    limit = update.site.timing.window_wait
    message = f"gave up after {limit:g} s of {reason}; --force-window overrides this"
    overdue = Fault("no_room_in_window", message)
    return NotYet(reason, limit, overdue, gives_way=not update.notes.provision_begun)


def _may_wait(update: Update) -> bool:
    service, plan = update.cluster.clustermgtd, update.plan
    if service is None or not plan.disturbs_slurm or update.attempt.request.force_window:
        return False
    # It writes no heartbeat while the controller is down, so waiting for one would be in vain.
    return plan.controller is not Controller.DOWN and service.status().state == "running"


def _reason_to_wait(update: Update) -> str | None:
    now = update.cluster.clock.now()
    heartbeat_age = now - (update.cluster.fleet.last_heartbeat() or now)
    if heartbeat_age > update.site.timing.window * (1 - _LEAST_ROOM):
        return f"waiting for clustermgtd's next heartbeat (the last is {heartbeat_age:.0f} s old)"
    nodes = update.plan.nodes
    static = set(hostlist.expand(update.attempt.static_before))
    static.difference_update(hostlist.expand(f"{nodes.removed},{nodes.reshaped},{nodes.emptied}"))
    live = update.slurm.nodes() if static else {}
    # A restart of clustermgtd would end these.
    if booting := [name for name in static if name in live and states.is_booting(live[name])]:
        return f"waiting for the static nodes {hostlist.fold(booting)} to boot"
    if (fleet := update.cluster.fleet.status()) in _FLEET_IN_TRANSITION:
        return f"waiting for the compute fleet, which is {fleet}"
    return None
