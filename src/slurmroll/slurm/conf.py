"""slurm.conf as the controller understands it: settings, nodes and partitions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod

from slurmroll.slurm import hostlist
from slurmroll.slurm.syntax import Line, Reader, read_lines

_SYNONYMS = {"feature": "features"}
# Other keys keep their last value only.
_REPEATABLE = {"slurmctldhost", "prolog", "epilog", "prologslurmctld", "epilogslurmctld"}
_TOPOLOGY = ("boards", "sockets", "socketsperboard", "corespersocket", "threadspercore")


@dataclass(frozen=True, slots=True, eq=False)
class NodeSpec:
    """One NodeName line with the defaults before it. Its nodes share the object."""

    values: Mapping[str, str]  # by lower-case key, without the names
    line: Line

    @property
    def is_cloud(self) -> bool:
        return self.values.get("state", "").upper() == "CLOUD"

    @property
    def cpus(self) -> int:
        if "cpus" in self.values:
            return _number(self.values["cpus"])
        return prod(_number(self.values.get(key, "1")) for key in _TOPOLOGY)


@dataclass(frozen=True, slots=True)
class PartitionSpec:
    values: Mapping[str, str]  # by lower-case key, without its name and nodes
    nodes: frozenset[str]
    line: Line = field(compare=False)

    @property
    def state(self) -> str:
        return self.values.get("state", "UP").upper()


@dataclass(frozen=True, slots=True)
class SlurmConf:
    settings: Mapping[str, str]  # by lower-case key; repeated values are joined by newlines
    nodes: Mapping[str, NodeSpec]
    partitions: Mapping[str, PartitionSpec]
    lines: tuple[Line, ...]
    paths: tuple[str, ...]  # slurm.conf and all that it includes

    def spelling(self, key: str) -> str:
        """A lower-case key as the files write it."""
        written = (name for line in self.lines for name, _ in line.pairs if name.lower() == key)
        return next(written, key)


def load(path: str, read: Reader) -> SlurmConf:
    """Raises `Refused` for what cannot be read. Slurm itself judges keys and values."""
    return interpret(*read_lines(path, read))


def interpret(lines: list[Line], paths: list[str]) -> SlurmConf:
    settings: dict[str, str] = {}
    nodes: dict[str, NodeSpec] = {}
    defaults: dict[str, dict[str, str]] = {"nodename": {}, "partitionname": {}}
    node_sets: dict[str, tuple[dict[str, str], Line]] = {}
    partitions: dict[str, tuple[dict[str, str], Line]] = {}
    for line in lines:
        name = line.pairs[0][1]
        values = {_SYNONYMS.get(key.lower(), key.lower()): text for key, text in line.pairs[1:]}
        if line.kind in defaults and name.upper() == "DEFAULT":
            defaults[line.kind] |= values
        elif line.kind == "nodename":
            values = defaults["nodename"] | values
            # An old name for CPUs, over which even a default of CPUs wins.
            if "procs" in values:
                values.setdefault("cpus", values.pop("procs"))
            spec = NodeSpec(values, line)
            nodes |= dict.fromkeys(_expand(name, line), spec)
            if len(nodes) > hostlist.MAX_HOSTS:
                raise line.refusal("too_many_nodes", f"over {hostlist.MAX_HOSTS:,} nodes")
        elif line.kind == "partitionname":
            partitions[name] = (defaults["partitionname"] | values, line)
        elif line.kind == "nodeset":
            node_sets[name] = (values, line)
        elif line.kind not in ("downnodes", "frontendname"):
            for key, text in line.pairs:
                key = key.lower()
                repeated = key in _REPEATABLE and key in settings
                settings[key] = f"{settings[key]}\n{text}" if repeated else text

    members = {name: _set_members(*node_set, nodes) for name, node_set in node_sets.items()}
    specs = {name: _partition(*partition, members, nodes) for name, partition in partitions.items()}
    return SlurmConf(settings, nodes, specs, tuple(lines), tuple(paths))


def _set_members(values: dict[str, str], line: Line, nodes: Mapping[str, NodeSpec]) -> list[str]:
    listed = values.get("nodes", "")
    members = list(nodes) if listed.upper() == "ALL" else _expand(listed, line)
    if feature := values.get("features"):
        members += [
            name
            for name, spec in nodes.items()
            if feature in spec.values.get("features", "").split(",")
        ]
    return members


def _partition(
    values: dict[str, str],
    line: Line,
    node_sets: Mapping[str, list[str]],
    nodes: Mapping[str, NodeSpec],
) -> PartitionSpec:
    listed = values.pop("nodes", "")
    names = set(nodes if listed.upper() == "ALL" else _expand(listed, line))
    for node_set in names & node_sets.keys():
        names.remove(node_set)
        names.update(node_sets[node_set])
    return PartitionSpec(values, frozenset(names), line)


def _expand(names: str, line: Line) -> list[str]:
    try:
        return hostlist.expand(names)
    except hostlist.HostlistError as error:
        raise line.refusal("bad_host_list", str(error)) from None


def _number(text: str) -> int:
    return int(text) if text.isdecimal() else 1
