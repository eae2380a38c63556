"""Compares the live controller with the files on disk."""

import re
from collections.abc import Collection, Iterator, Mapping

from slurmroll.cluster.interface import NodeState, Partition
from slurmroll.head_node import HeadNode
from slurmroll.slurm import conf, hostlist
from slurmroll.slurm.conf import SlurmConf

_NUMBER = re.compile(r"(\d+)(?: sec| min| usec)?")
_PLUGIN = re.compile(r"\w+/\w+")


def differences(head: HeadNode, settings: Collection[str] = ()) -> list[str]:
    """Empty if the controller runs the files. `settings` are also compared by value."""
    slurm = head.cluster.slurm
    wanted = conf.load(str(head.site.slurm.conf), head.read)
    live = slurm.live_config()
    hides_cloud = live.version < (23, 2) and "cloud" not in live.settings.get("privatedata", "")
    return [
        *([] if live.matches_disk else ["slurmctld does not run the files that are on disk"]),
        *_of_settings(wanted, live.settings, settings),
        *_of_nodes(wanted, slurm.nodes(), hides_cloud),
        *_of_partitions(wanted, slurm.partitions()),
    ]


def _of_settings(
    wanted: SlurmConf, live: Mapping[str, str], keys: Collection[str]
) -> Iterator[str]:
    # Slurm prints most values in a form of its own, so only numbers and plugins can be compared.
    for key in sorted(keys):
        value, shown = wanted.settings.get(key, ""), live.get(key, "")
        number = _NUMBER.fullmatch(shown)
        other_number = number and value.isdecimal() and int(value) != int(number[1])
        other_plugin = _PLUGIN.fullmatch(value) and _PLUGIN.fullmatch(shown) and value != shown
        if other_number or other_plugin:
            yield f"{wanted.spelling(key)} is {shown}, not {value}"


def _of_nodes(wanted: SlurmConf, live: Mapping[str, NodeState], hides_cloud: bool) -> Iterator[str]:
    missing = [
        name
        for name in wanted.nodes.keys() - live.keys()
        if not (hides_cloud and wanted.nodes[name].is_cloud)
    ]
    if missing:
        yield f"slurmctld lacks the nodes {hostlist.fold(missing)}"
    cpus = {spec: spec.cpus for spec in set(wanted.nodes.values())}
    misshapen = [
        name
        for name, spec in wanted.nodes.items()
        if name in live and live[name].cpus != cpus[spec]
    ]
    if misshapen:
        yield f"{hostlist.fold(misshapen)} have another number of CPUs"


def _of_partitions(wanted: SlurmConf, live: Mapping[str, Partition]) -> Iterator[str]:
    for name, spec in wanted.partitions.items():
        if name not in live:
            yield f"slurmctld lacks the partition {name}"
        elif missing := spec.nodes.difference(hostlist.expand(live[name].nodes)):
            yield f"the partition {name} lacks the nodes {hostlist.fold(missing)}"
