"""The steps that act on hosts: their files, munged, slurmdbd, slurmd and backup controllers.

A host that drops out is set aside, to be listed as behind. Any other failure undoes the update.
"""

from collections.abc import Collection, Mapping
from functools import partial

from slurmroll.cluster import nodes as states
from slurmroll.cluster.hosts import Unseen
from slurmroll.errors import Fault, PassingFault
from slurmroll.findings import Finding
from slurmroll.journal.model import HostsAttempt, HostWork, Lag
from slurmroll.planner import behind, unreached
from slurmroll.planner.estate import grouped
from slurmroll.planner.hosts import refuse_if_backup_in_control
from slurmroll.planner.model import Controller
from slurmroll.slurm import hostlist
from slurmroll.updates.names import Step
from slurmroll_tasks import fences, readiness
from slurmroll_tasks.steps.restart_slurmctld import require_files
from slurmroll_tasks.update import Update
from slurmroll_tasks.visits import fault_in, visit_for
from slurmroll_tasks.work import Action, Done, Nothing, Work


def update_hosts(update: Update) -> Work:
    return visits_owed(update, Step.UPDATE_HOSTS) or _verdict(update, Step.UPDATE_HOSTS)


def restart_slurmd(update: Update) -> Work:
    return visits_owed(update, Step.RESTART_SLURMD) or _verdict(update, Step.RESTART_SLURMD)


def start_daemons(update: Update) -> Work:
    """Start those that had to wait for the reload, and give the nodes back."""
    if update.attempt.hosts is None:
        return Nothing("no host changes")
    if owed := visits_owed(update, Step.START_DAEMONS):
        return owed
    lags = _lags(update)
    if lags != behind.lags(update.journal) or (lags and not update.notes.behind_listed):
        description = f"list {hostlist.fold(lags) or 'no host'} as behind"
        return [Action(description, lambda: list_as_behind(update, lags))]
    if update.notes.fenced and not update.plan.stays_stopped:
        owed = fences.lift(update, update.fence_name("hosts"))
    if lags and not owed:
        return Done(f"{hostlist.fold(lags)} is behind and fenced, and catches up by itself")
    return owed or _verdict(update, Step.START_DAEMONS)


def visits_owed(update: Update, step: Step) -> list[Action]:
    if update.attempt.hosts is None:
        return []
    done = set(hostlist.expand(update.notes.visited.get(step, "")))
    work, gone = work_by_host(update, step), lost(update)
    if not (owed := work.keys() - done - gone.keys()):
        return []
    starting = {name for name, group in work.items() if _starts_slurmd(group, step)}
    # Its failure would say nothing about the change.
    starting.difference_update(hostlist.expand(update.attempt.hosts.unwell))
    if len(starting & owed) > 1 and starting.isdisjoint(done):
        canary = _canary(update, starting & owed)
        description = f"try it on {canary} first: {_describe(work, [canary], step)}"
        first = Action(description, partial(_visit, update, step, {canary: work[canary]}))
        others = f"then {_describe(work, owed - {canary}, step)}"
        return [first, Action(others, partial(_visit_after, update, step, canary))]
    chosen = {name: work[name] for name in owed}
    return [Action(_describe(work, owed, step), partial(_visit, update, step, chosen))]


def summary(update: Update, step: Step) -> str:
    work = work_by_host(update, step)
    return _describe(work, work.keys() - lost(update).keys(), step)


def hosts_of(update: Update) -> HostsAttempt:
    assert update.attempt.hosts is not None
    return update.attempt.hosts


def work_by_host(update: Update, step: Step | None = None) -> dict[str, HostWork]:
    groups = (work for work in hosts_of(update).work if step is None or step in work.steps)
    return {name: work for work in groups for name in hostlist.expand(work.hosts)}


def lost(update: Update) -> dict[str, str]:
    reasons = update.notes.lost.items()
    return {name: reason for names, reason in reasons for name in hostlist.expand(names)}


def set_aside(update: Update, reasons: Mapping[str, str]) -> None:
    known = lost(update) | {name: update.hide(why) for name, why in reasons.items()}
    update.note(lost=grouped(known, known.__getitem__))


def lags_of_lost(update: Update) -> dict[str, Lag]:
    """They may have been lost at any point of a visit."""
    earlier, work = behind.expanded(hosts_of(update).behind_before), work_by_host(update)
    lags = {}
    for name, reason in lost(update).items():
        was = earlier.get(name) or Lag(revision=update.plan.base_revision, reason="")
        starts = {move.daemon for move in work[name].moves if move.verb in ("start", "restart")}
        lags[name] = Lag(
            revision=was.revision,
            reason=reason,
            touched=True,
            starts=tuple(sorted(starts)),
            strays=tuple(sorted({*was.strays, *work[name].created})),
        )
    return lags


def list_as_behind(update: Update, lags: Mapping[str, Lag]) -> None:
    update.note(behind_listed=False, visiting={Step.START_DAEMONS: ""} | update.notes.visiting)
    behind.save(update.journal, lags)
    if update.slurm.ping():
        behind.keep_fence(update.journal, update.slurm)
    update.note(behind_listed=True)


def warnings(update: Update) -> list[Finding]:
    """What the plan could not know."""
    found = [unreached.finding("host_behind", *case) for case in update.notes.lost.items()]
    if why := update.notes.rejected:
        message = f"{why}; mend the node or its definition, and then resume it"
        found.append(Finding(level="warning", code="node_rejected", message=message))
    return found


def _verdict(update: Update, step: Step) -> Work:
    text = summary(update, step) if update.attempt.hosts else ""
    if text and step is Step.START_DAEMONS and update.notes.rejected:
        text += f"; {update.notes.rejected}"
    return Done(text) if text else Nothing("no host needs anything here")


def _lags(update: Update) -> dict[str, Lag]:
    hosts = hosts_of(update)
    lags = behind.expanded(hosts.behind) | lags_of_lost(update)
    staying = set(hostlist.expand(hosts.roster.everyone)) if lags else set()
    return {name: lag for name, lag in lags.items() if name in staying}


def _starts_slurmd(work: HostWork, step: Step) -> bool:
    return any(m.daemon == "slurmd" and "start" in m.verb for m in work.moves_in(step))


def _canary(update: Update, names: Collection[str]) -> str:
    """One without jobs, if there is any."""
    live = update.slurm.nodes() if update.slurm.ping() else {}
    return min(names, key=lambda name: (name in live and states.has_jobs(live[name]), name))


def _describe(work: Mapping[str, HostWork], names: Collection[str], step: Step) -> str:
    by_deed: dict[str, list[str]] = {}
    for name in sorted(names):
        group = work[name]
        has_files = group.files_step is step and (group.writes or group.entries)
        deeds = [f"{move.verb} {move.daemon}" for move in group.moves_in(step)]
        for deed in ["install files", *deeds] if has_files else deeds:
            by_deed.setdefault(deed, []).append(name)
    return "; ".join(f"{deed} on {hostlist.fold(hosts)}" for deed, hosts in by_deed.items())


def _visit_after(update: Update, step: Step, canary: str) -> None:
    gone = lost(update)
    if canary not in gone:  # or else the next look picks another
        done = set(hostlist.expand(update.notes.visited[step]))
        work = work_by_host(update, step)
        _visit(update, step, {name: work[name] for name in work.keys() - done - gone.keys()})


def _visit(update: Update, step: Step, work: Mapping[str, HostWork]) -> None:
    hosts = hosts_of(update)
    require_files(update)
    if any(group.verbs("slurmctld") for group in work.values()):
        refuse_if_backup_in_control(update.head)
    _hold(update)
    update.note(visiting=_with(update.notes.visiting, step, work))
    by_group = {id(group): visit_for(group, [step]) for group in work.values()}
    visits = {name: by_group[id(group)] for name, group in work.items()}
    unwell = set(hostlist.expand(hosts.unwell))
    faults, dropped = {}, {}
    for name, seen in update.cluster.hosts.visit(hosts.roster, visits).items():
        if isinstance(seen, Unseen):
            dropped[name] = seen.reason
        elif fault := fault_in(name, visits[name], seen):
            if name in unwell and name != hosts.roster.head:
                dropped[name] = fault.message
            else:
                faults[name] = fault
    for name in _with_bad_disks(update, faults):
        dropped[name] = faults.pop(name).message
    _check_dispensable(update, step, dropped)
    if dropped:
        set_aside(update, dropped)
    done = work.keys() - faults.keys() - dropped.keys()
    if not faults:
        _check_daemons(update, step, {name: work[name] for name in done})
        update.note(visited=_with(update.notes.visited, step, done))
        return
    fault = faults[min(faults)]
    if others := faults.keys() - {min(faults)}:
        fault.message += f" ({hostlist.fold(others)} failed too)"
    raise fault


def _with_bad_disks(update: Update, faults: Mapping[str, Fault]) -> list[str]:
    """Among the nodes that are out of service anyway."""
    names = {name for name, fault in faults.items() if fault.code == "file_error"}
    names.difference_update(hosts_of(update).roster.controllers)
    live = update.slurm.nodes() if names and update.slurm.ping() else {}
    return [name for name in names if states.is_laid_up(live.get(name))]


def _with(lists: Mapping[Step, str], step: Step, names: Collection[str]) -> dict[Step, str]:
    return {**lists, step: hostlist.fold([*hostlist.expand(lists.get(step, "")), *names])}


def _hold(update: Update) -> None:
    """A job that started on a node without slurmd, or with another munge key, would fail."""
    hosts = hosts_of(update)
    held = set(behind.expanded(hosts.behind))
    for group in hosts.work:
        if group.verbs("slurmd") or group.verbs("munge"):
            held.update(hostlist.expand(group.hosts))
    held.update(lost(update))
    # Slurm drops a reservation that loses a node.
    held.difference_update(hostlist.expand(update.plan.nodes.removed))
    was_down = update.plan.controller is Controller.DOWN and not update.notes.reload_begun
    if held and not was_down and update.slurm.ping():
        for action in fences.fence(
            update, update.fence_name("hosts"), held & update.slurm.nodes().keys()
        ):
            action.run()


def _check_dispensable(update: Update, step: Step, dropped: Mapping[str, str]) -> None:
    """Not a controller that runs, the database, or a node that a new key cuts off from its jobs."""
    hosts = hosts_of(update)
    head, *backups = hosts.roster.controllers
    needed = {name for name in dropped if name == head or step is Step.ACCOUNTING}
    needed |= unreached.running_backups(update.head, dropped.keys() & backups)
    if not update.notes.verified:  # without its verdict the reconfigure could end every slurmd
        needed |= dropped.keys() & hostlist.expand(hosts.trial)
    spares_jobs = not update.attempt.request.kill_jobs
    if step is Step.MUNGE_KEY and dropped and spares_jobs and update.slurm.ping():
        live = update.slurm.nodes()
        needed |= {name for name in dropped if name in live and states.has_jobs(live[name])}
    if needed:
        message = f"{hostlist.fold(needed)} cannot be reached ({dropped[min(needed)]})"
        raise PassingFault("host_unreachable", message)


def _check_daemons(update: Update, step: Step, work: Mapping[str, HostWork]) -> None:
    """By what the controller and the clients see of them."""
    if update.plan.stays_stopped or not work:
        return
    if step is Step.ACCOUNTING:
        readiness.await_slurmdbd(update)
    if nodes := {name for name, group in work.items() if _starts_slurmd(group, step)}:
        readiness.await_registration(update, nodes - set(hostlist.expand(hosts_of(update).unwell)))
    if step is Step.START_DAEMONS:
        started = (name for name, group in work.items() if group.verbs("slurmctld")[-1:])
        readiness.await_standby(
            update, [name for name in started if work[name].verbs("slurmctld") != ["stop"]]
        )
