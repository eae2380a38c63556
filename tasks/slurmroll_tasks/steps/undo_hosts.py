"""Taking hosts back, in two halves: before the controller's reload, and after it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from slurmroll.cluster.hosts import Act, Control, Seen, Unseen, Visit
from slurmroll.cluster.interface import NodeCommand, content_of
from slurmroll.errors import Fault, Refused
from slurmroll.journal.model import HostWork, Move
from slurmroll.planner import behind
from slurmroll.revision import DaemonName
from slurmroll.slurm import hostlist
from slurmroll.updates.names import Step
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
                forward.await_slurmdbd(update)
    update.note(hosts_reversed=True)


def _acts_back(
    update: Update, name: str, work: HostWork, moves: list[Move], seen: Seen
) -> Iterator[Act]:
    moved = {move.daemon for move in moves if move.verb not in ("enable", "disable")}
    for daemon in reversed((*_BEFORE_RELOAD, *_AFTER_RELOAD)):
        if daemon in moved and daemon not in work.running:
            yield Control("stop", daemon)
    for write in reversed(work.writes):
        found = content_of(seen.files[write.path])
        if found != content_of(write.before):
            if found is not None and found != content_of(write.after):
                copy = update.journal.rescue(update.id, f"{name}/{write.path}", found)
                remark = f"an edit made to {write.path} on {name} meanwhile is saved as {copy}"
                update.note(remarks=tuple(dict.fromkeys([*update.notes.remarks, remark])))
            yield file_act(write.path, write.before)
    yield from (access_act(entry.path, entry.before) for entry in work.entries if entry.before)
    for move in moves:
        if move.verb in ("enable", "disable"):
            yield Control("disable" if move.verb == "enable" else "enable", move.daemon)
    yield from (Control("restart", d) for d in _BEFORE_RELOAD if d in moved and d in work.running)


def _revive(update: Update) -> None:
    hosts, gone, visits = forward.hosts_of(update), forward.lost(update), {}
    for name, (work, moves) in _touched(update).items():
        moved = {move.daemon for move in moves if move.verb not in ("enable", "disable")}
        if daemons := [d for d in _AFTER_RELOAD if d in moved and d in work.running]:
            visits[name] = visit_of(Control("restart", daemon) for daemon in daemons)
    _run(update, {name: visit for name, visit in visits.items() if name not in gone}, {})
    lags = behind.expanded(hosts.behind_before) | forward.lags_of_lost(update)
    running = {name: work.running for name, work in forward.work_by_host(update).items()}
    for name in forward.lost(update):
        lags[name] = lags[name].model_copy(update={"starts": running[name]})
    if update.notes.undo_blocked:
        lags = behind.expanded(hosts.behind) | lags
    forward.list_as_behind(update, lags)
    _readmit(update)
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
    """Slurm keeps the drain that it gave a node for a bad registration."""
    drained_before = hostlist.expand(forward.hosts_of(update).drained)
    nodes = set(hostlist.expand(update.notes.rejected)).difference(drained_before)

    def are_valid() -> bool:
        live = update.slurm.nodes()
        return not any("invalid_reg" in live[name].flags for name in nodes)

    limit = update.site.timing.controller_start
    if nodes and not update.notes.undo_blocked and forward.await_true(update, are_valid, limit):
        update.slurm.update_nodes(nodes, NodeCommand.UNDRAIN)
