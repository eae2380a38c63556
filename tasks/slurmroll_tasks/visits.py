"""A host's work as one visit, and what its result means."""

from collections.abc import Collection, Iterable, Iterator

from slurmroll.cluster import hosts as verbs
from slurmroll.cluster.hosts import Act, Control, Seen, Visit
from slurmroll.cluster.interface import FileState, content_of
from slurmroll.errors import Fault, PassingFault
from slurmroll.journal.model import Access, EntryChange, HostWork, Move
from slurmroll.updates.names import Step


def visit_for(work: HostWork, steps: Collection[Step]) -> Visit:
    """The acts of these steps, in their order, and the look that proves them."""
    acts: list[Act] = []
    if work.files_step in steps:
        acts += (act for entry in work.entries for act in _entry_acts(entry))
        acts += (file_act(write.path, write.after) for write in work.writes)
    for step in steps:
        acts += map(_control, work.moves_in(step))
    return visit_of(acts)


def visit_of(acts: Iterable[Act]) -> Visit:
    acts = tuple(acts)
    return Visit(
        acts,
        files=[act.path for act in acts if isinstance(act, verbs.Write | verbs.Remove)],
        daemons=list({act.daemon: None for act in acts if isinstance(act, Control)}),
    )


def file_act(path: str, state: FileState | None) -> Act:
    return verbs.Write(path, state) if state else verbs.Remove(path)


def access_act(path: str, access: Access) -> Act:
    return verbs.SetAccess(path, access.owner, access.group, access.mode)


def fault_in(host: str, visit: Visit, seen: Seen) -> Fault | None:
    """Also where every act reported success, and the look says otherwise."""
    if seen.fault:
        return seen.fault
    running = {}
    for act in visit.acts:
        if isinstance(act, verbs.Write | verbs.Remove):
            wanted = act.state.content if isinstance(act, verbs.Write) else None
            if content_of(seen.files[act.path]) != wanted:
                return PassingFault("no_effect", f"on {host}, {act.path} is not as it was written")
        elif isinstance(act, Control) and act.verb not in ("enable", "disable"):
            running[act.daemon] = act.verb != "stop"
    for daemon, wanted_running in running.items():
        if ((state := seen.daemons[daemon].state) == "running") != wanted_running:
            return PassingFault("no_effect", f"on {host}, {daemon} is {state}")
    return None


def _entry_acts(entry: EntryChange) -> Iterator[Act]:
    after = entry.after
    if entry.before is None and entry.is_file:
        yield verbs.Write(entry.path, FileState("", after.owner, after.group, after.mode or 0o644))
        return
    if entry.before is None:
        yield verbs.MakeDirectory(entry.path)
    if after != Access():
        yield access_act(entry.path, after)


def _control(move: Move) -> Control:
    # Since the look, a reboot or an earlier try may have started it on the old files.
    return Control("restart" if move.verb == "start" else move.verb, move.daemon)
