"""Take back an update that was not committed, in reverse order, and verify the result.

It decides from the journal's notes and the cluster, so it needs no record of which steps ran.
"""

from collections.abc import Sequence
from contextlib import suppress

from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import NodeCommand, content_of
from slurmroll.errors import Fault, SlurmrollError
from slurmroll.findings import has_errors
from slurmroll.journal.model import Notes, Write
from slurmroll.planner import jobs
from slurmroll.planner.model import Controller, Reload
from slurmroll.slurm import hostlist
from slurmroll.updates.names import Outcome
from slurmroll_tasks import controller, fences
from slurmroll_tasks.steps.accounting import accounting_reversal
from slurmroll_tasks.steps.attach_storage import detach_owed
from slurmroll_tasks.steps.generate_configs import install, uninstalled
from slurmroll_tasks.steps.mount_storage import mount_reversal
from slurmroll_tasks.steps.munge_key import restart_munged
from slurmroll_tasks.steps.provision import provision_reversal
from slurmroll_tasks.steps.undo_hosts import (
    hosts_reversal,
    hosts_revival,
    munged_is_lost,
    nodes_readmission,
)
from slurmroll_tasks.update import Update, fence_prefix
from slurmroll_tasks.window import window_of
from slurmroll_tasks.work import Action, Done, Nothing, Work, perform

_STARTS_TO_BE_SURE = 2
_PATIENCE_FOR_POWER_DOWN = 35.0  # ParallelCluster's controller looks every 30 s


def undo(update: Update) -> Work:
    notes = update.notes
    if update.prepared is None or not (notes.acted or window_of(update)):
        return Nothing("nothing had changed")
    if notes.settled:
        return Done(notes.undo_blocked or "; ".join(undone(notes)) or "nothing else had changed")
    if notes.undo_blocked:
        # The old munge key stays if it is back: munged has been restarted on it.
        missing = [write for write in uninstalled(update) if not write.is_munge_key]
        reinstall = [install(update, write.path, write.after) for write in missing]
        owed = reinstall or hosts_revival(update) or release(update)
        return owed or [_settle(update, Outcome.NEEDS_ATTENTION)]
    # Without munged no job has started, and Slurm cannot be asked.
    asks_slurm = not munged_is_lost(update)
    # No fault of slurmdbd, the storage or the cloud may keep the controller down.
    return (
        _restore_munge_key(update)
        or (asks_slurm and (_protect_controller(update) or _protect_new_jobs(update)))
        or _stop_again(update)
        or _restore_files(update, update.attempt.writes)
        or hosts_reversal(update)
        or accounting_reversal(update, insist=False)
        or _reload(update)
        or hosts_revival(update)
        or nodes_readmission(update)
        or accounting_reversal(update, insist=True)
        or mount_reversal(update)
        or provision_reversal(update)
        or release(update)
        or detach_owed(update)
        or [_settle(update, Outcome.RESTORED)]
    )


def undone(notes: Notes) -> tuple[str, ...]:
    """What a settled undo took back, in the operator's words."""
    if notes.settled is not Outcome.RESTORED:
        return ()
    parts = {
        "the previous files are back": notes.files_touched,
        "slurmctld runs them, as read back": notes.undo_reloaded,
        "the fences are lifted": notes.fenced,
        "the partitions are open again": notes.closed_partitions,
        "the hosts and their daemons are as they were": notes.hosts_revived,
        "munged has the previous key": notes.munge_reversed,
        "accounting is as it was": notes.accounting_reversed,
        "the storage is as it was": notes.put_up or notes.taken_down,
        "the provision hook ran in reverse": notes.provision_reversed,
        f"{notes.powering_down} had been powered down, and boot anew": notes.powering_down,
    }
    return (*(text for text, applies in parts.items() if applies), *notes.remarks)


def release(update: Update) -> list[Action]:
    """Give back the nodes and partitions that the update held."""
    notes = update.notes
    journal, committed = update.journal, update.journal.live_number()
    # An earlier run of this update may have committed, and then these are that run's.
    if (
        (call := journal.post_update())
        and call.update_id == update.id
        and call.revision > committed
    ):
        return [Action("drop the post-update hook", lambda: journal.owe_post_update(None))]
    if (rollout := journal.rollout(update.id)) and rollout.revision > committed:
        return [Action("drop the rollout", lambda: journal.remove_rollout(update.id))]
    if not (notes.fenced or notes.closed_partitions or notes.kept_states):
        return []
    if update.attempt.was_idle and not update.slurm.ping():
        return []  # the monitor lifts stray fences when slurmctld next runs
    kept = notes.undo_blocked
    owed = fences.restore_states(update, but=update.attempt.restated_partitions if kept else ())
    if notes.powering_down:
        live = update.slurm.nodes()
        owed += fences.restore_drains(update, live)
        static = hostlist.expand(update.attempt.static_before)
        ours = set(hostlist.expand(notes.powering_down)).intersection(static) - notes.drains.keys()
        off = [name for name in ours if name in live and "powered_down" in live[name].flags]
        if off and update.cluster.clustermgtd is None and not notes.powered_up:
            owed.append(Action(f"power up {hostlist.fold(off)}", lambda: _power_up(update, off)))
    return owed or fences.lift(update, fence_prefix(update.id))


def give_up(update: Update) -> None:
    """What can still be done once the undo has run out of tries."""
    if update.notes.reload_begun and update.plan.controller is not Controller.DOWN:
        update.journal.owe_controller(True)
    if update.prepared:
        # A backup controller or a slurmd must not stay stopped for the sake of another's fault.
        with suppress(SlurmrollError):
            perform(lambda abandoned: hosts_revival(abandoned) or Done(""), update)
    with suppress(SlurmrollError):
        perform(lambda abandoned: release(abandoned) or Done(""), update)


def _power_up(update: Update, names: list[str]) -> None:
    update.slurm.update_nodes(names, NodeCommand.POWER_UP)
    update.note(powered_up=True)


def _protect_new_jobs(update: Update) -> list[Action]:
    """Going back removes or reshapes what is new, and a job may have found it already."""
    notes = update.notes
    losses = jobs.Losses.of_undoing(update.attempt, verified=notes.verified)
    if not (losses and notes.files_touched) or notes.undo_reloaded or not _owes_reload(update):
        return []
    if not update.slurm.ping():
        if update.attempt.was_idle or notes.undo_probed:
            return []
        if any(not write.is_munge_key for write in uninstalled(update)):
            return []
        return [Action("start slurmctld to see its jobs", lambda: _probe(update))]
    live = update.slurm.nodes()
    present = losses.nodes & live.keys()
    shut = fences.fence(update, update.fence_name("vacate"), present) if present else []
    shut += fences.close(update, losses.partitions, "INACTIVE")
    if at_risk := [job.id for job in update.slurm.jobs() if losses.why_it_dies(job)]:
        return [_block(update, f"going back would kill {jobs.named(at_risk)}")]
    cloud = present.intersection(losses.removed, hostlist.expand(update.attempt.cloud_nodes))
    up = [n for n in cloud if not states.is_off(live[n]) and "power_down" not in live[n].flags]
    if shut or not up:
        return shut

    def power_down() -> None:
        fences.power_down(update, up, NodeCommand.POWER_DOWN_FORCE)
        fences.await_off(update, up, _PATIENCE_FOR_POWER_DOWN)

    return [Action(f"power down the new nodes {hostlist.fold(up)}", power_down)]


def _protect_controller(update: Update) -> list[Action]:
    """The old files may hold an edit that no controller has ever loaded."""
    never_live = update.plan.controller is not Controller.CURRENT and not update.attempt.was_idle
    if not (never_live and update.notes.reload_begun) or uninstalled(update):
        return []
    old = {
        write.path: content_of(write.before) for write in update.attempt.writes if write.for_slurm
    }
    if old and update.slurm.ping() and has_errors(update.cluster.rehearse(old).findings):
        return [_block(update, "slurmctld would not start on the previous ones")]
    return []


def _block(update: Update, reason: str) -> Action:
    why = f"the new files stay, since {reason}"
    return Action(why, lambda: update.note(undo_blocked=why))


def _probe(update: Update) -> None:
    fences.keep_states(update, answers=False)
    # If it cannot run the new files, only the old ones can bring back a controller at all.
    for _ in range(_STARTS_TO_BE_SURE):
        try:
            controller.restart(update)
            return
        except Fault as fault:
            never_ran = update.plan.reload is Reload.RESTART and not update.notes.restarted
            if never_ran or fault.code == "slurmctld_silent":
                break
            if fault.code != "slurmctld_died":
                raise
    update.note(undo_probed=True)


def _restore_munge_key(update: Update) -> list[Action]:
    """First of all, since without munged nothing can be asked of Slurm."""
    notes = update.notes
    if not (update.plan.changes_munge_key and notes.files_touched) or notes.munge_reversed:
        return []

    def restart() -> None:
        restart_munged(update)
        update.note(munge_reversed=True)

    keys = [write for write in update.attempt.writes if write.is_munge_key]
    return _restore_files(update, keys) or [Action("restart munged on the previous key", restart)]


def _restore_files(update: Update, writes: Sequence[Write]) -> list[Action]:
    owed = []
    for write in reversed(writes if update.notes.files_touched else ()):
        found = update.head.read(write.path)
        if found != content_of(write.before) and not write.stays_on_undo:
            if found is not None and found != content_of(write.after):
                owed.append(_rescue(update, write, found))
            owed.append(install(update, write.path, write.before))
    return owed


def _rescue(update: Update, write: Write, content: str) -> Action:
    def run() -> None:
        copy = update.journal.rescue(update.id, write.path, content)
        update.remark(f"an edit made to {write.path} meanwhile is saved as {copy}")

    return Action(f"save the edit made to {write.path} meanwhile", run)


def _stop_again(update: Update) -> list[Action]:
    """The old files may be none at all."""
    service = update.cluster.slurmctld
    began = update.attempt.was_idle and update.notes.reload_begun
    runs = began and service.status().state == "running"
    return [Action("stop slurmctld, as it was", service.stop)] if runs else []


def _owes_reload(update: Update) -> bool:
    """Without our doing, a reboot or an administrator may have loaded the new files."""
    notes, plan = update.notes, update.plan
    could_be_loaded = notes.files_touched and plan.controller is Controller.CURRENT
    reloads = plan.reload is not Reload.NONE or plan.stops_controller
    return reloads and (notes.reload_begun or could_be_loaded)


def _reload(update: Update) -> list[Action]:
    if update.notes.undo_reloaded or update.attempt.was_idle or not _owes_reload(update):
        return []
    if not update.notes.reload_begun and controller.runs_files_on_disk(update):
        return []
    return [Action("reload the previous configuration", lambda: _reload_previous(update))]


def _reload_previous(update: Update) -> None:
    answers = update.slurm.ping()
    fences.keep_states(update, answers=answers)
    needs_restart = update.plan.reload is Reload.RESTART
    # Another database does not show in slurm.conf.
    if (
        not answers
        or update.plan.registers
        or (needs_restart and not controller.runs_files_on_disk(update))
    ):
        controller.restart(update)
    try:
        controller.reconfigure(update)
    except Fault as fault:
        # If it never worked on the way forward either, no slurmd has the new files to forget.
        if update.notes.reconfigured or not controller.runs_files_on_disk(update):
            raise
        update.log(f"reconfigure failed and is not needed: {fault}")
    controller.verify(update)
    update.note(undo_reloaded=True)


def _settle(update: Update, outcome: Outcome) -> Action:
    return Action(f"record the outcome: {outcome}", lambda: update.note(settled=outcome))
