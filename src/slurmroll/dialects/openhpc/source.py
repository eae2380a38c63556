"""An evaluated inventory, read, with the findings about it."""

import posixpath
from collections.abc import Iterable, Mapping
from functools import cached_property

from slurmroll.dialects.openhpc.schema import (
    OLD_FORM_ONLY,
    PREFIX,
    Entry,
    Evaluated,
    Group,
    Variables,
)
from slurmroll.dialects.plain.names import is_host_name
from slurmroll.documents.json_reader import read_json
from slurmroll.documents.models import load_model
from slurmroll.documents.tree import KeyPath, Level, Tree
from slurmroll.errors import Refused
from slurmroll.findings import Finding, Location
from slurmroll.revision import Document

Placed = tuple[KeyPath, Group]


class Source:
    def __init__(self, document: Document) -> None:
        """Raises `Refused`."""
        self.name = document.name
        self.evaluated = load_model(Evaluated, read_json(document))
        self.findings: list[Finding] = []
        self._tree = Tree(self.name, self.evaluated.variables)
        try:
            self.variables = load_model(Variables, self._tree)
        except Refused as refused:
            raise Refused.because(
                found.model_copy(update=dict(self._placed(found))) for found in refused.findings
            ) from None

    @cached_property
    def is_old(self) -> bool:
        """Whether it is written for the role's versions before nodegroups."""
        given = self.variables
        if given.nodegroups is not None or given.partitions is not None:
            return False
        return any(getattr(given, name) not in (None, "") for name in OLD_FORM_ONLY)

    @cached_property
    def control_host(self) -> str:
        enabled = self.hosts_with("control")
        return self.variables.slurm_control_host or next(iter(enabled), "")

    @cached_property
    def login_hosts(self) -> list[str]:
        return self._usable(self.evaluated.groups.get(self.variables.login_only_nodes, ()))

    def hosts_with(self, flag: str | None = None) -> list[str]:
        """Those on which the role runs, with this flag of `openhpc_enable` if one is named."""
        alike = (hosts for hosts in self.evaluated.hosts if flag is None or getattr(hosts, flag))
        return [name for hosts in alike for name in hosts.names]

    def partitions(self) -> list[tuple[KeyPath, Entry]]:
        given = self.variables
        name = "nodegroups" if given.partitions is None else "partitions"
        return self._entries("slurm_partitions" if self.is_old else name)

    def groups(self) -> list[Placed]:
        """Every entry that stands for hosts."""
        if not self.is_old:
            return list(self._entries("nodegroups"))
        return [group for partition in self.partitions() for group in groups_of(*partition)]

    def group_name(self, group: Group) -> str:
        own = group.cluster_name if self.is_old else None
        return f"{own or self.variables.cluster_name}_{group.name}"

    def members(self, group: Group) -> list[str]:
        return self._usable(self.evaluated.groups.get(self.group_name(group), ()))

    def locate(self, path: KeyPath) -> Location:
        """`path` begins with a variable's name, without the prefix."""
        return self._placed(self._tree.locate((f"{PREFIX}{path[0]}", *path[1:])))

    def note(self, path: KeyPath, code: str, message: str, level: Level = "error") -> None:
        place = dict(self.locate(path))
        self.findings.append(Finding(**place, level=level, code=code, message=message))

    def _entries(self, name: str) -> list[tuple[KeyPath, Entry]]:
        entries = getattr(self.variables, name) or ()
        return [((name, index), entry) for index, entry in enumerate(entries)]

    def _usable(self, names: Iterable[str]) -> list[str]:
        """The checks report the others."""
        return list(filter(is_host_name, dict.fromkeys(names)))

    def _placed(self, found: Location) -> Location:
        return placed(found, self.name, self.evaluated.places)


def placed(found: Location, inventory: str, places: Mapping[str, tuple[str, int]]) -> Location:
    """At the line that sets its variable, if that is known."""
    variable = (found.path or "").replace("[", ".").partition(".")[0]
    relative, line = places.get(variable, (".", None))
    file = posixpath.normpath(posixpath.join(inventory, relative))
    return Location(file=file, line=line, path=found.path)


def groups_of(path: KeyPath, partition: Entry) -> list[Placed]:
    """In the old form, where a partition without groups is its own."""
    if partition.groups is None:
        return [(path, partition)]
    return [((*path, "groups", index), group) for index, group in enumerate(partition.groups)]
