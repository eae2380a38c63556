"""Nodes and partitions, for where no scratch controller can be run to judge them."""

from collections.abc import Iterator

from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.rehearsal.candidate import SLURM_CONF, Candidate, settings_of
from slurmroll.slurm import conf, hostlist


def check(candidate: Candidate) -> Iterator[Finding]:
    try:
        loaded = conf.load(str(candidate.etc_dir / SLURM_CONF), candidate.read)
    except Refused as refusal:
        yield from refusal.findings
        return
    for kind in ("nodename", "partitionname"):
        seen: set[str] = set()
        for line in candidate.records(kind):
            first = settings_of(line)[0]
            names = set(hostlist.expand(first.value) if kind == "nodename" else [first.value])
            if first.value.upper() != "DEFAULT" and (twice := names & seen):
                yield first.finding("defined_twice", f"{hostlist.fold(twice)} is already defined")
            seen |= names
    for partition in loaded.partitions.values():
        if unknown := partition.nodes - loaded.nodes.keys():
            message = f"no NodeName line defines {hostlist.fold(unknown)}"
            yield settings_of(partition.line)[0].finding("unknown_node", message)
