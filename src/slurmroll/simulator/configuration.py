"""What the simulated controller keeps of slurm.conf."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

from slurmroll.cluster.files import LocalFiles
from slurmroll.cluster.interface import content_of
from slurmroll.errors import Refused
from slurmroll.simulator.checks import fatal_errors
from slurmroll.simulator.nodes import Node, mask_of
from slurmroll.simulator.slots import MAX_SLOTS
from slurmroll.slurm import conf, hostlist
from slurmroll.slurm.syntax import Reader

_DEFAULTS = {
    "authtype": "auth/munge",
    "killwait": "30",
    "maxarraysize": "1001",
    "maxjobcount": "10000",
    "messagetimeout": "10",
    "minjobage": "300",
    "resumetimeout": "60",
    "schedulertype": "sched/backfill",
    "slurmctldtimeout": "120",
    "slurmdtimeout": "300",
    "suspendtime": "INFINITE",
    "suspendtimeout": "30",
}
_KEYS_BY_UNIT = {
    "sec": "acctgathernodefreq batchstarttimeout completewait getenvtimeout groupupdatetime "
    "healthcheckinterval inactivelimit killwait messagetimeout minjobage resumetimeout "
    "schedulertimeslice slurmctldtimeout slurmdtimeout suspendtime suspendtimeout tcptimeout "
    "unkillablesteptimeout waittime",
    "min": "overtimelimit resvoverrun",
    "nodes/min": "resumerate suspendrate",
    "usec": "epilogmsgtime",
}
_UNITS = {key: unit for unit, keys in _KEYS_BY_UNIT.items() for key in keys.split()}


@dataclass(frozen=True, slots=True)
class PartitionConfig:
    state: str
    is_default: bool
    nodes: str  # host list
    members: int  # a bit for each node, in the order of the configuration
    largest_node: int  # CPUs


@dataclass(frozen=True)
class Configuration:
    texts: Mapping[str, str | None] = field(default_factory=dict)  # by path
    settings: Mapping[str, str] = field(default_factory=dict)
    nodes: Mapping[str, Node] = field(default_factory=dict)  # as they are when first seen
    partitions: Mapping[str, PartitionConfig] = field(default_factory=dict)
    never_suspended: frozenset[str] = frozenset()
    is_partial: bool = False  # some settings of these files await a restart

    def matches(self, read: Reader) -> bool:
        return bool(self.texts) and all(read(path) == text for path, text in self.texts.items())

    def seconds(self, key: str) -> int | None:
        """None means never."""
        text = self.settings.get(key, "")
        return int(text) if text.isdecimal() else None

    def options(self, key: str) -> dict[str, str]:
        """A setting of the form `flag,name=value`, in lower case."""
        items = (item.partition("=") for item in self.settings.get(key, "").lower().split(","))
        return {name: value for name, _, value in items}

    def shown_settings(self) -> dict[str, str]:
        """In the spelling of `scontrol show config`, which is not always that of the file."""
        shown: dict[str, str] = {}
        for key, value in self.settings.items():
            if key == "slurmctldhost":
                shown |= {f"{key}[{i}]": host for i, host in enumerate(value.split("\n"))}
            elif key in _UNITS and value.isdecimal():
                shown[key] = f"{value} {_UNITS[key]}"
            elif key == "selecttypeparameters":
                shown[key] = value.upper()
            elif not key.endswith("pass"):
                shown[key] = value
        return shown


def read_disk(path: str) -> str | None:
    return content_of(LocalFiles().read(path))


def load(path: str, read: Reader, modern: bool, saved_cluster_name: str | None) -> Configuration:
    """Raises `Refused` where slurmctld would exit."""
    texts: dict[str, str | None] = {}
    parsed = conf.load(path, lambda name: texts.setdefault(name, read(name)))
    if errors := fatal_errors(parsed, modern, saved_cluster_name):
        raise Refused.because(errors)
    return replace(of(parsed), texts=texts)


def of(parsed: conf.SlurmConf) -> Configuration:
    first_state = cache(_first_state)
    nodes = {name: first_state(spec) for name, spec in parsed.nodes.items()}
    indexes = {name: index for index, name in enumerate(nodes)}
    partitions = {
        name: PartitionConfig(
            state=spec.state,
            is_default=spec.values.get("default", "").upper() == "YES",
            nodes=hostlist.fold(spec.nodes),
            members=mask_of(indexes[node] for node in spec.nodes),
            largest_node=min(MAX_SLOTS, max((nodes[node].cpus for node in spec.nodes), default=0)),
        )
        for name, spec in parsed.partitions.items()
    }
    settings = {**_DEFAULTS, **parsed.settings}
    settings["clustername"] = settings.get("clustername", "").lower()
    return Configuration({}, settings, nodes, partitions, _never_suspended(parsed))


def _first_state(spec: conf.NodeSpec) -> Node:
    state = spec.values.get("state", "").upper()
    return Node(
        cpus=spec.cpus,
        cloud=state == "CLOUD",
        power="powered_down" if state == "CLOUD" else "",
        down=state == "DOWN",
        drain=state == "DRAIN",
        reason=spec.values.get("reason", ""),
    )


def _never_suspended(parsed: conf.SlurmConf) -> frozenset[str]:
    names: set[str] = set()
    # Slurm logs a bad list here and carries on.
    with suppress(hostlist.HostlistError):
        names.update(hostlist.expand(parsed.settings.get("suspendexcnodes", "")))
    for partition in parsed.partitions.keys() & parsed.settings.get("suspendexcparts", "").split(
        ","
    ):
        names |= parsed.partitions[partition].nodes
    return frozenset(names.intersection(parsed.nodes))
