"""The hosts that missed an update, and the fence that keeps jobs off them."""

from collections import defaultdict
from collections.abc import Mapping

from slurmroll.cluster.interface import NodeState, Slurm
from slurmroll.cluster.nodes import is_drained_as_rejected
from slurmroll.journal.journal import Journal
from slurmroll.journal.model import Behind, Lag
from slurmroll.slurm import hostlist

FENCE = "slurmroll-behind"

_FILE = "behind"


def lags(journal: Journal) -> dict[str, Lag]:
    return expanded(stored(journal))


def stored(journal: Journal) -> Behind:
    return journal.read(_FILE, Behind) or Behind()


def expanded(behind: Behind) -> dict[str, Lag]:
    return {name: lag for names, lag in behind.hosts.items() for name in hostlist.expand(names)}


def folded(by_host: Mapping[str, Lag]) -> Behind:
    alike: defaultdict[Lag, list[str]] = defaultdict(list)
    for name, lag in by_host.items():
        alike[lag].append(name)
    return Behind(hosts={hostlist.fold(names): lag for lag, names in alike.items()})


def save(journal: Journal, by_host: Mapping[str, Lag]) -> None:
    if by_host != expanded(known := stored(journal)):
        undrained = hostlist.fold(by_host.keys() & hostlist.expand(known.undrained))
        journal.write(_FILE, folded(by_host).model_copy(update={"undrained": undrained}))


def reasons(behind: Behind) -> dict[str, str]:
    """By host list."""
    return {names: lag.reason for names, lag in behind.hosts.items()}


def keep_fence(journal: Journal, slurm: Slurm) -> None:
    """Make it hold just the nodes that are behind."""
    behind, held = lags(journal).keys(), slurm.reservations().get(FENCE)
    live = slurm.nodes() if behind else {}
    nodes = behind & live.keys()
    if nodes != set(hostlist.expand(held.nodes) if held else ()):
        slurm.fence(FENCE, nodes)
    _note_drains(journal, {name: live[name] for name in nodes})


def _note_drains(journal: Journal, nodes: Mapping[str, NodeState]) -> None:
    known = stored(journal)
    earlier = set(hostlist.expand(known.undrained))
    undrained = hostlist.fold(
        name
        for name, node in nodes.items()
        if "drain" not in node.flags or (name in earlier and is_drained_as_rejected(node))
    )
    if undrained != known.undrained:
        journal.write(_FILE, known.model_copy(update={"undrained": undrained}))
