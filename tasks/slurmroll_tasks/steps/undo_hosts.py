"""Taking hosts back, in two halves: before the controller's reload, and after it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from slurmroll.cluster.hosts import Act, Control, Seen, Unseen, Visit
from slurmroll.cluster.interface import content_of
from slurmroll.errors import Fault, Refused
from slurmroll.journal.model import HostWork, Move
from slurmroll.planner import behind
from slurmroll.revision import DaemonName
from slurmroll.slurm import hostlist
from slurmroll.updates.names import Step
from slurmroll_tasks import readiness
from slurmroll_tasks.steps import hosts as forward
from slurmroll_tasks.update import Update
from slurmroll_tasks.visits import access_act, fault_in, file_act, visit_of
from slurmroll_tasks.work import Action

# The controller needs the first two, and the others need the controller.
_BEFORE_RELOAD: tuple[DaemonName, ...] = ("munge", "slurmdbd")
_AFTER_RELOAD: tuple[DaemonName, ...] = ("slurmctld", "slurmd")

Touched = dict[str, tuple[HostWork, list[Move]]]


def munged_is_lost(update: Update) -> bool:
    touched = Step.MUNGE_KEY in update.notes.visiting
    return touched and update.cluster.munge.status().state != "running"


def hosts_reversal(update: Update) -> list[Action]:
    if not update.notes.visiting or update.notes.hosts_reversed:
        return []
    return [Action("put the hosts' files back", lambda: _reverse(update))]


def hosts_revival(update: Update) -> list[Action]:
    """Also where the new files stay: whatever ran before the update runs after it."""
    if not update.notes.visiting or update.notes.hosts_revived:
        return []
    return [Action("start the hosts' daemons as they were", lambda: _revive(update))]


def nodes_readmission(update: Update) -> list[Action]:
    """Last of all, when the controller and the nodes run the previous files."""
    hosts, notes = update.attempt.hosts, update.notes
    concerned = hosts and (notes.visiting or (hosts.watched and notes.reload_begun))
    if not concerned or notes.nodes_readmitted or not update.slurm.ping():
        return []
    return [Action("see the nodes back in service", lambda: _readmit(update))]


def _touched(update: Update) -> Touched:
    work, touched = forward.work_by_host(update), Touched()
    for step, names in update.notes.visiting.items():
        for name in hostlist.expand(names):
            touched.setdefault(name, (work[name], []))[1].extend(work[name].moves_in(step))
    return touched


def _reverse(update: Update) -> None:
    touched, roster = _touched(update), forward.hosts_of(update).roster
    # A look first, since what failed, such as a full disk, may also refuse a needless write.
    looks = {
        name: Visit(files=[w.path for w in work.writes]) for name, (work, _) in touched.items()
    }
    known = {content_of(w.after) or "" for work, _ in touched.values() for w in work.writes}
    visits, dropped = {}, {}
    for name, seen in update.cluster.hosts.visit(roster, looks, known).items():
        if isinstance(seen, Unseen):
            dropped[name] = seen.reason
        elif acts := list(_acts_back(update, name, *touched[name], seen)):
            visits[name] = visit_of(acts)
    _run(update, visits, dropped)
    if Step.ACCOUNTING in update.notes.visiting:
        with suppress(Fault, Refused):  # no fault of slurmdbd may keep the controller down
            if any("slurmdbd" in work.running for work, _ in touched.values()):
                readiness.await_slurmdbd(update)
    update.note(hosts_reversed=True)


def _acts_back(
    update: Update, name: str, work: HostWork, moves: list[Move], seen: Seen
) -> Iterator[Act]:
    moved = _moved(moves)
    for daemon in reversed((*_BEFORE_RELOAD, *_AFTER_RELOAD)):
        if daemon in moved and daemon not in work.running:
            yield Control("stop", daemon)
    for write in reversed(work.writes):
        found = content_of(seen.files[write.path])
        if found != content_of(write.before):
            if found is not None and found != content_of(write.after):
                copy = update.journal.rescue(update.id, f"{name}/{write.path}", found)
                update.remark(f"an edit made to {write.path} on {name} is saved as {copy}")
            yield file_act(write.path, write.before)
    yield from (access_act(entry.path, entry.before) for entry in work.entries if entry.before)
    for move in moves:
        if move.verb in ("enable", "disable"):
            yield Control("disable" if move.verb == "enable" else "enable", move.daemon)
    yield from (Control("restart", d) for d in _BEFORE_RELOAD if d in moved and d in work.running)


def _revive(update: Update) -> None:
    hosts, gone, visits = forward.hosts_of(update), forward.lost(update), {}
    for name, (work, moves) in _touched(update).items():
        if daemons := _to_revive(work, moves):
            visits[name] = visit_of(Control("restart", daemon) for daemon in daemons)
    _run(update, {name: visit for name, visit in visits.items() if name not in gone}, {})
    lags = behind.expanded(hosts.behind_before) | forward.lags_of_lost(update)
    running = {name: work.running for name, work in forward.work_by_host(update).items()}
    for name in forward.lost(update):
        lags[name] = lags[name].model_copy(update={"starts": running[name]})
    if update.notes.undo_blocked:
        lags = behind.expanded(hosts.behind) | lags
    forward.list_as_behind(update, lags)
    update.note(hosts_revived=True)


def _run(update: Update, visits: Mapping[str, Visit], dropped: dict[str, str]) -> None:
    """A host that is out of reach is set aside, and is taken back when it catches up."""
    hosts, faults = forward.hosts_of(update), []
    unwell = set(hostlist.expand(hosts.unwell))
    for name, seen in update.cluster.hosts.visit(hosts.roster, visits).items():
        if isinstance(seen, Unseen):
            dropped[name] = seen.reason
        elif fault := fault_in(name, visits[name], seen):
            if name in unwell:
                dropped[name] = fault.message
            else:
                faults.append(fault)
    if why := dropped.pop(hosts.roster.head, None):
        faults.append(Fault("host_unreachable", why))
    if dropped:
        forward.set_aside(update, dropped)
    if faults:
        raise faults[0]


def _readmit(update: Update) -> None:
    hosts, touched = forward.hosts_of(update), _touched(update)
    revived = {name for name, case in touched.items() if "slurmd" in _to_revive(*case)}
    revived.difference_update(hostlist.expand(hosts.unwell), forward.lost(update))
    if silent := readiness.unregistered(update.head, revived):
        update.remark(f"slurmd runs on {hostlist.fold(silent)}, and has not registered")
    concerned = revived.union(hostlist.expand(hosts.watched))
    concerned.difference_update(hostlist.expand(hosts.drained))
    if why := readiness.readmit(update.head, concerned, update.site.timing.controller_start):
        raise Fault("node_rejected", why)
    update.note(nodes_readmitted=True)


def _moved(moves: list[Move]) -> set[DaemonName]:
    return {move.daemon for move in moves if move.verb not in ("enable", "disable")}


def _to_revive(work: HostWork, moves: list[Move]) -> list[DaemonName]:
    return [name for name in _AFTER_RELOAD if name in _moved(moves) and name in work.running]
