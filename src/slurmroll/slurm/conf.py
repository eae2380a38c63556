"""slurm.conf as the controller understands it: settings, nodes and partitions."""

import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import prod

from slurmroll.slurm import hostlist
from slurmroll.slurm.syntax import Line, Pairs, Reader, read_lines

MAX_NAMES = 5_000_000

_MAX_DEFAULTS = 100  # more than Slurm has keys for a node or a partition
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
    settings: dict[str, list[str]] = {}
    nodes: dict[str, NodeSpec] = {}
    defaults: dict[str, dict[str, str]] = {"nodename": {}, "partitionname": {}}
    node_sets: dict[str, tuple[dict[str, str], Line]] = {}
    partitions: dict[str, tuple[dict[str, str], Line]] = {}
    names = _Names(nodes)

    @lru_cache(maxsize=256)  # so that alike lines share one mapping
    def node_values(pairs: Pairs) -> Mapping[str, str]:
        values = defaults["nodename"] | _by_key(pairs)
        # An old name for CPUs, over which even a default of CPUs wins.
        if "procs" in values:
            values.setdefault("cpus", values.pop("procs"))
        return values

    for line in lines:
        kind, name, rest = line.kind, line.pairs[0][1], line.pairs[1:]
        if kind in defaults and name.upper() == "DEFAULT":
            defaults[kind] |= _by_key(rest)
            node_values.cache_clear()
            if len(defaults[kind]) > _MAX_DEFAULTS:
                raise line.refusal("too_large", f"over {_MAX_DEFAULTS} keys have a default")
        elif kind == "nodename":
            names.define(name, NodeSpec(node_values(rest), line))
        elif kind == "partitionname":
            partitions[name] = (defaults["partitionname"] | _by_key(rest), line)
        elif kind == "nodeset":
            node_sets[name] = (_by_key(rest), line)
        elif kind not in ("downnodes", "frontendname"):
            for key, text in line.pairs:
                if key.lower() in _REPEATABLE:
                    settings.setdefault(key.lower(), []).append(text)
                else:
                    settings[key.lower()] = [text]

    for name, node_set in node_sets.items():
        names.define_set(name, *node_set)
    specs = {
        name: PartitionSpec(values, names.members(values.pop("nodes", ""), line), line)
        for name, (values, line) in partitions.items()
    }
    joined = {key: "\n".join(texts) for key, texts in settings.items()}
    return SlurmConf(joined, nodes, specs, tuple(lines), tuple(paths))


def _by_key(pairs: Pairs) -> dict[str, str]:
    return {sys.intern(_SYNONYMS.get(key.lower(), key.lower())): text for key, text in pairs}


class _Names:
    """Expands one configuration's host lists, within one budget."""

    def __init__(self, nodes: dict[str, NodeSpec]) -> None:
        self._nodes = nodes
        self._sets: dict[str, list[str]] = {}
        self._members: dict[str, frozenset[str]] = {}
        self._spent = 0

    def define(self, listed: str, spec: NodeSpec) -> None:
        for key in spec.values.keys() & {"nodeaddr", "nodehostname"}:
            with suppress(hostlist.HostlistError):  # reported by whoever needs the addresses
                self._spend(hostlist.count(spec.values[key]), spec.line)
        self._nodes |= dict.fromkeys(self._expand(listed, spec.line), spec)
        if len(self._nodes) > hostlist.MAX_HOSTS:
            raise spec.line.refusal("too_many_nodes", f"over {hostlist.MAX_HOSTS:,} nodes")

    def define_set(self, name: str, values: Mapping[str, str], line: Line) -> None:
        members = self._listed(values.get("nodes", ""), line)
        feature = values.get("features")
        for alike in self._by_feature.get(feature, ()) if feature else ():
            self._spend(len(alike), line)
            members += alike
        self._sets[name] = members

    def members(self, listed: str, line: Line) -> frozenset[str]:
        if listed not in self._members:
            names = set(self._listed(listed, line))
            for node_set in names & self._sets.keys():
                self._spend(len(self._sets[node_set]), line)
                names.remove(node_set)
                names.update(self._sets[node_set])
            self._members[listed] = frozenset(names)
        return self._members[listed]

    @cached_property
    def _by_feature(self) -> dict[str, list[list[str]]]:
        by_text, by_feature = defaultdict(list), defaultdict(list)
        for name, spec in self._nodes.items():
            by_text[spec.values.get("features", "")].append(name)
        for text, alike in by_text.items():
            for feature in set(text.split(",")):
                by_feature[feature].append(alike)
        return by_feature

    def _listed(self, listed: str, line: Line) -> list[str]:
        if listed.upper() != "ALL":
            return self._expand(listed, line)
        self._spend(len(self._nodes), line)
        return list(self._nodes)

    def _expand(self, listed: str, line: Line) -> list[str]:
        try:
            names = hostlist.expand(listed)
        except hostlist.HostlistError as error:
            raise line.refusal("bad_host_list", str(error)) from None
        self._spend(len(names), line)
        return names

    def _spend(self, names: int, line: Line) -> None:
        self._spent += names
        if self._spent > MAX_NAMES:
            message = f"the host lists come to over {MAX_NAMES:,} names in all"
            raise line.refusal("too_many_nodes", message)


def _number(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 20 else 1
