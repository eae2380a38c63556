"""The hosts that missed an update, and the fence that keeps jobs off them."""

from collections import defaultdict
from collections.abc import Mapping

from slurmroll.cluster.interface import Slurm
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
    if by_host != lags(journal):
        journal.write(_FILE, folded(by_host))


def reasons(behind: Behind) -> dict[str, str]:
    """By host list."""
    return {names: lag.reason for names, lag in behind.hosts.items()}


def keep_fence(journal: Journal, slurm: Slurm) -> None:
    """Make it hold just the nodes that are behind."""
    behind, held = lags(journal).keys(), slurm.reservations().get(FENCE)
    nodes = behind & slurm.nodes().keys() if behind else set()
    if nodes != set(hostlist.expand(held.nodes) if held else ()):
        slurm.fence(FENCE, nodes)
