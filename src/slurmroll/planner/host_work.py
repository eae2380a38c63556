"""From what a host has and what it is to have, to what must be done there."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from slurmroll.cluster.hosts import Entry, Seen, Visit
from slurmroll.cluster.interface import content_of
from slurmroll.journal.model import Access, EntryChange, HostWork, Move, Write
from slurmroll.planner import files
from slurmroll.planner.shares import NOTHING, Share
from slurmroll.planner.writes import content_after, state_after
from slurmroll.revision import Daemon, DaemonName, ManagedDirectory, ManagedFile
from slurmroll.updates.names import Step

Names = frozenset[DaemonName]

_RESTART_STEP: dict[DaemonName, Step] = {
    "munge": Step.MUNGE_KEY,
    "slurmdbd": Step.ACCOUNTING,
    "slurmd": Step.RESTART_SLURMD,
    "slurmctld": Step.START_DAEMONS,
}
_NEEDED_TO_THE_END = ("munge", "slurmdbd")


@dataclass(frozen=True)
class Debts:
    """What an update asks of a host, beyond its share."""

    earlier: Share = NOTHING  # what it was last given
    restart: Names = frozenset()
    pause: Names = frozenset()  # stopped while the controller reloads
    first: Names = frozenset()  # configured for the first time, and so started
    retire: Names = frozenset()  # stopped and disabled
    strays: frozenset[str] = frozenset()  # paths: see `Lag`
    is_head: bool = False
    judges_edits: bool = True


@dataclass(frozen=True)
class Context:
    """What is the same for every host."""

    # The head node's files as they were, where a reconfigure takes every slurmd on from there.
    reloaded: Mapping[str, str | None] = field(default_factory=dict)
    never_deleted: Collection[str] = ()


@dataclass(frozen=True)
class Judged:
    work: HostWork
    edited: tuple[str, ...]  # paths
    missing: Mapping[DaemonName, bool]  # wanted running, and not installed: is it indispensable?


def look_for(share: Share, debts: Debts) -> Visit:
    paths = [file.path for file in (*share.files, *debts.earlier.files)]
    return Visit(
        files=tuple(dict.fromkeys([*paths, *sorted(debts.strays)])),
        entries=tuple(entry.path for entry in share.entries),
        daemons=tuple(dict.fromkeys([*(daemon.name for daemon in share.daemons), *debts.retire])),
    )


def signature(seen: Seen) -> object:
    """Equal for hosts that `judge` would treat alike."""
    daemons = tuple((found.state, found.enabled) for found in seen.daemons.values())
    return tuple(seen.files.values()), tuple(seen.entries.values()), daemons


def judge(share: Share, debts: Debts, seen: Seen, context: Context) -> Judged:
    writes, edited, restart = _writes(share, debts, seen, context)
    daemons = {daemon.name: daemon for daemon in share.daemons}
    for name in debts.retire:
        daemons[name] = Daemon(name=name, host="", enabled=False, started=False)
    first = set(debts.first)
    if any(write.before is None and write.path.endswith("/slurm.conf") for write in writes):
        first.update(daemons)  # as after a reinstallation
    if first - debts.retire:
        first.add("munge")
    moves = [
        move
        for daemon in daemons.values()
        for move in _moves(daemon, seen, debts, restart | debts.restart, first)
    ]
    step = _step_of_files(moves, debts)
    written = {write.path for write in writes}
    access = [file for file in share.files if file.enforced and file.path not in written]
    work = HostWork(
        writes=tuple(writes),
        entries=tuple(filter(None, (_entry(item, seen) for item in (*share.entries, *access)))),
        moves=tuple(moves),
        files_step=step,
        running=tuple(name for name, found in seen.daemons.items() if found.state == "running"),
    )
    absent = [daemon for name, daemon in daemons.items() if seen.daemons[name].state == "missing"]
    owed = restart | debts.restart | debts.pause
    # The head node's other daemons are under the administrator's eye, and may be run by hand.
    needed = owed & {"munge"} if debts.is_head else owed
    missing = {
        daemon.name: bool(daemon.started or daemon.name in needed)
        for daemon in absent
        if (daemon.name in owed | first if daemon.started is None else daemon.started)
    }
    return Judged(work, tuple(edited), missing)


def _writes(
    share: Share, debts: Debts, seen: Seen, context: Context
) -> tuple[list[Write], list[str], set[DaemonName]]:
    wanted = {file.path: file for file in share.files}
    earlier = {file.path: file for file in debts.earlier.files}
    writes, edited = [], []
    restart: set[DaemonName] = set()
    for path, file in (earlier | wanted).items():
        before = seen.files[path]
        old, is_key = content_of(before), "munge" in file.read_by
        if path in wanted:
            new: str | None = content_after(file, old)
        elif path in context.never_deleted:
            continue
        else:
            new = files.released_content(file, old)
        if new == old:
            continue
        writes.append(Write(path=path, before=before, after=state_after(file, before, new)))
        # A host with another key than the cluster's is merely cut off.
        judged = debts.judges_edits and path in earlier and not is_key
        if judged and old is not None and not files.says(earlier[path], old):
            edited.append(path)
        if old is None or new is None or not files.same_meaning(file, old, new):
            rereads = path in context.reloaded and context.reloaded[path] == old
            restart.update(name for name in file.read_by if not (name == "slurmd" and rereads))
    for path in sorted(debts.strays.difference(wanted, earlier, context.never_deleted)):
        if before := seen.files[path]:
            writes.append(Write(path=path, before=before, after=None))
    return sorted(writes, key=Write.order), edited, restart


def _entry(item: ManagedFile | ManagedDirectory, seen: Seen) -> EntryChange | None:
    found = seen.entries[item.path] if item.path in seen.entries else seen.files[item.path]
    is_file = isinstance(item, ManagedFile)
    after = Access(owner=item.owner, group=item.group, mode=item.mode)
    if found is None:
        if isinstance(item, ManagedFile) and not item.create_only:
            return None
        return EntryChange(path=item.path, after=after, is_file=is_file)
    if isinstance(item, ManagedFile) and not item.enforced:
        return None
    before = Access(owner=found.owner, group=found.group, mode=found.mode)
    cleared = item.cleared_bits if isinstance(item, ManagedDirectory) else 0
    after = Access(
        owner=item.owner or found.owner,
        group=item.group or found.group,
        mode=(found.mode if item.mode is None else item.mode) & ~cleared,
    )
    is_file = not (isinstance(found, Entry) and found.is_directory)
    change = EntryChange(path=item.path, before=before, after=after, is_file=is_file)
    return change if after != before else None


def _moves(
    daemon: Daemon,
    seen: Seen,
    debts: Debts,
    restart: Collection[DaemonName],
    first: Collection[DaemonName],
) -> Iterator[Move]:
    name, found = daemon.name, seen.daemons[daemon.name]
    if found.state == "missing":
        return
    enabled = daemon.enabled
    if enabled is None and name in first and found.state != "running":
        enabled = True  # what we bring up must survive a reboot
    if None not in (enabled, found.enabled) and enabled != found.enabled:
        yield Move(verb="enable" if enabled else "disable", daemon=name)
    if debts.is_head and name == "slurmctld":
        return
    if found.state != "running":
        meant_to_run = name in first or (name in restart and found.state == "failed")
        if meant_to_run if daemon.started is None else daemon.started:
            # The controller must know a node before its slurmd can register.
            step = Step.START_DAEMONS if name == "slurmd" else _RESTART_STEP[name]
            yield Move(verb="start", daemon=name, step=step)
    elif daemon.started is False:
        last = name in _NEEDED_TO_THE_END
        yield Move(verb="stop", daemon=name, step=Step.START_DAEMONS if last else None)
    elif name in debts.pause:
        yield Move(verb="stop", daemon=name)
        yield Move(verb="start", daemon=name, step=Step.START_DAEMONS)
    elif name in restart:
        yield Move(verb="restart", daemon=name, step=_RESTART_STEP[name])


def _step_of_files(moves: list[Move], debts: Debts) -> Step:
    """With the host's first visit. For a slurmd that is its start, so the canary is alone."""
    steps = {move.step for move in moves}
    for early in (Step.MUNGE_KEY, Step.ACCOUNTING):
        if early in steps:
            return early
    if debts.is_head or any(move.verb == "stop" and move.step is None for move in moves):
        return Step.UPDATE_HOSTS
    return next((m.step for m in moves if m.daemon == "slurmd" and m.step), Step.UPDATE_HOSTS)
