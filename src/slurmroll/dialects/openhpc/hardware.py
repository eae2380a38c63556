"""Choosing one description for a group's hosts, the same one every time."""

from collections.abc import Iterator

from pydantic import ValidationError

from slurmroll.dialects.openhpc.facts import GPU_FACT, Facts, Hardware
from slurmroll.dialects.openhpc.lines import value_of
from slurmroll.dialects.openhpc.schema import Group
from slurmroll.dialects.openhpc.source import Placed, Source
from slurmroll.documents.tree import KeyPath
from slurmroll.slurm import hostlist

_MEMORY_SPREAD = 1.05  # alike machines differ by what their firmware and kernel keep


def detects_gpus(source: Source, group: Group) -> bool:
    return (group.gres_autodetect or source.variables.gres_autodetect) == "nvml" and not group.gres


def lacking_facts(source: Source, facts: Facts) -> Iterator[Placed]:
    """The groups of which no host is known well enough."""
    for path, group in source.groups():
        hosts = source.members(group)
        if hosts and _needs_facts(source, group) and not _known(source, group, facts):
            yield path, group


def hardware_of(source: Source, path: KeyPath, group: Group, facts: Facts) -> Hardware | None:
    """The least that its hosts have: Slurm drains a node that has less than its line says."""
    known = _known(source, group, facts)
    if not known:
        return None
    host = min(known, key=lambda name: (known[name].cpus, known[name].gpus or "", name))
    least = known[host].model_copy(update={"memory": min(one.memory for one in known.values())})
    larger = [
        name
        for name, one in known.items()
        if (one.sockets, one.cores, one.threads) != (least.sockets, least.cores, least.threads)
        or (group.ram_mb is None and one.memory > least.memory * _MEMORY_SPREAD)
        or (detects_gpus(source, group) and one.gpus != least.gpus)
    ]
    if larger:
        message = (
            f"{hostlist.fold(larger)[:200]} differ from the least of {source.group_name(group)}, "
            "which describes them all; give them a group of their own"
        )
        source.note(path, "unlike_hosts", message, "warning")
    return least


def lack(source: Source, group: Group) -> str:
    wanted = (
        f"memory, processors and {GPU_FACT}"
        if detects_gpus(source, group)
        else "memory and processors"
    )
    return f"no host of {source.group_name(group)} has facts about its {wanted}"


def _needs_facts(source: Source, group: Group) -> bool:
    stated = [
        value_of(group.node_params, key) for key in ("Sockets", "CoresPerSocket", "ThreadsPerCore")
    ]
    memory = group.ram_mb or value_of(group.node_params, "RealMemory")
    return not (memory and all(stated)) or detects_gpus(source, group)


def _known(source: Source, group: Group, facts: Facts) -> dict[str, Hardware]:
    known = {}
    for host in filter(facts.__contains__, source.members(group)):
        try:
            hardware = Hardware.model_validate(facts[host])
        except ValidationError:  # as for a host that was down when its facts were gathered
            continue
        if hardware.gpus is not None or not detects_gpus(source, group):
            known[host] = hardware
    return known
