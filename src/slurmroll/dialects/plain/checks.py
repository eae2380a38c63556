"""Faults in a slurm.conf that show without Slurm's help. The rehearsal finds the rest."""

from collections.abc import Iterator
from functools import cache

from slurmroll.findings import Finding
from slurmroll.slurm import hostlist
from slurmroll.slurm.conf import SlurmConf
from slurmroll.slurm.syntax import Line

_NAMES_SHOWN = 200


def conf_faults(conf: SlurmConf, *, complete: bool = True) -> Iterator[Finding]:
    """`complete` is false where an include could not be seen, and may define anything."""
    seen: dict[str, set[str]] = {"nodename": set(), "partitionname": set()}
    for line in conf.lines:
        name = line.pairs[0][1]
        if line.kind in seen and name.upper() != "DEFAULT":
            names = hostlist.expand(name) if line.kind == "nodename" else [name]
            if again := seen[line.kind].intersection(names):
                yield at(line, "duplicate_name", f"{_folded(again)} is defined twice")
            seen[line.kind].update(names)
    if not complete:
        return
    unknown_among = cache(lambda nodes: _folded({node for node in nodes if node not in conf.nodes}))
    for name, partition in conf.partitions.items():
        if unknown := unknown_among(partition.nodes):
            message = f"the partition {name} names {unknown}, which no line defines"
            yield at(partition.line, "unknown_node", message)
    if conf.settings.keys().isdisjoint(("slurmctldhost", "controlmachine")):
        yield Finding(file=conf.paths[0], code="missing_key", message="SlurmctldHost is required")
    if "clustername" not in conf.settings:
        yield Finding(file=conf.paths[0], code="missing_key", message="ClusterName is required")


def at(line: Line, code: str, message: str) -> Finding:
    return Finding(file=line.path, line=line.number, code=code, message=message)


def _folded(names: set[str]) -> str:
    return hostlist.fold(names)[:_NAMES_SHOWN]
