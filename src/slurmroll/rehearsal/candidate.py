"""A set of Slurm's files, read and ready to be judged."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.slurm.syntax import Line, Reader, Version, read_lines

SLURM_CONF, GRES_CONF, CGROUP_CONF = "slurm.conf", "gres.conf", "cgroup.conf"
_NAMES = (SLURM_CONF, GRES_CONF, CGROUP_CONF, "topology.conf")
_RECORDS = {"nodename", "partitionname", "nodeset", "downnodes", "frontendname"}


@dataclass(frozen=True, slots=True)
class Setting:
    key: str  # as written
    value: str
    line: Line

    @property
    def name(self) -> str:
        return self.key.lower()

    def finding(
        self, code: str, message: str, level: Literal["error", "warning"] = "error"
    ) -> Finding:
        place = self.line
        return Finding(
            level=level,
            code=code,
            message=message,
            file=place.path,
            line=place.number,
            path=self.key,
        )


@dataclass(frozen=True, slots=True)
class Candidate:
    files: Mapping[str, list[Line]]  # by name, with includes in place; only those that load
    unreadable: Mapping[str, tuple[Finding, ...]]
    etc_dir: Path
    read: Reader
    version: Version
    staged: Collection[str] = ()  # paths of the files that the update brings

    def settings(self, name: str = SLURM_CONF) -> Iterator[Setting]:
        """The keys of a file in order, without those of nodes and partitions."""
        for line in self.files.get(name, ()):
            if not is_record(line):
                yield from settings_of(line)

    def records(self, kind: str, name: str = SLURM_CONF) -> Iterator[Line]:
        return (line for line in self.files.get(name, ()) if line.kind == kind)

    def in_effect(self) -> dict[str, Setting]:
        """By lower-case key, the last in slurm.conf."""
        return {setting.name: setting for setting in self.settings()}

    def value(self, name: str, default: str = "") -> str:
        setting = self.in_effect().get(name)
        return setting.value if setting else default


def load(etc_dir: Path, read: Reader, version: Version, staged: Collection[str] = ()) -> Candidate:
    files, unreadable = {}, {}
    for name in _NAMES:
        path = str(etc_dir / name)
        if name == SLURM_CONF or read(path) is not None:
            try:
                files[name] = read_lines(path, read, version)[0]
            except Refused as refusal:
                unreadable[name] = refusal.findings
    return Candidate(files, unreadable, etc_dir, read, version, staged)


def is_record(line: Line) -> bool:
    return line.kind in _RECORDS


def settings_of(line: Line) -> list[Setting]:
    return [Setting(key, value, line) for key, value in line.pairs]
