"""A directory's files at the paths that they are to have, and their includes."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.revision import Directory, Document, Inputs
from slurmroll.site.model import Site
from slurmroll.slurm.syntax import Line, Reader, logical_lines, read_lines

_ABSOLUTE_INCLUDE = re.compile(r"(?im)^[ \t]*include[ \t]+(/[^\s#]+)")
_CLUSTER_NAME = re.compile(r'(?im)^[ \t]*ClusterName[ \t]*=[ \t]*"?([\w.-]{1,255})')
_NAMES_HOSTS = re.compile(
    r"include\s+\S+$|(NodeName|NodeSet|SlurmctldHost|ClusterName|SlurmUser|AuthType"
    r"|SlurmctldParameters|AccountingStorageHost|Dbd\w+|Control\w+|Backup\w+)\s*=",
    re.IGNORECASE,
)


class Source:
    def __init__(self, inputs: Inputs, site: Site) -> None:
        assert inputs.directory is not None
        self.directory = inputs.directory
        self.etc = str(site.slurm.etc_dir)
        self.texts = {self.path(name): text for name, text in self.directory.files.items()}
        self.findings: list[Finding] = []
        self.unseen: list[str] = []  # includes that only the hosts have
        self._outside = {file.name: file.text for file in inputs.outside_includes}

    def path(self, name: str) -> str:
        return posixpath.join(self.etc, name)

    def lines(self, name: str) -> tuple[list[Line], list[str]]:
        """Those that can be read, and the path of every file. The rest become findings."""
        try:
            return read_lines(self.path(name), self._read, faults=self.findings)
        except Refused as refused:
            self.findings += refused.findings
            return [], [self.path(name)]

    def located(self) -> Iterator[Finding]:
        """The findings, under the names that the author knows."""
        for finding in dict.fromkeys(self.findings):
            if finding.file in self.texts:
                name = posixpath.relpath(finding.file, self.etc)
                yield finding.model_copy(update={"file": f"{self.directory.name}/{name}"})
            else:
                yield finding

    def _read(self, path: str) -> str | None:
        text = self.texts.get(path, self._outside.get(path))
        if text is None and not path.startswith(f"{self.etc}/"):
            self.unseen.append(path)
            return ""
        return text and text.removeprefix("\ufeff")  # reported once, with its cause


def resolve(inputs: Inputs, site: Site, earlier: Inputs | None, read: Reader) -> Inputs:
    """With what the head node's own includes say about hosts."""
    source = Source(inputs, site)
    # These are about to be deleted.
    dropped = set(
        map(source.path, earlier.directory.files if earlier and earlier.directory else ())
    )
    outside: dict[str, str] = {}

    def read_either(path: str) -> str | None:
        if path in source.texts or path in dropped or (text := read(path)) is None:
            return source.texts.get(path)
        kept = (line for _, line in logical_lines(text) if _NAMES_HOSTS.match(line))
        outside[path] = "\n".join(kept).replace("\\", "\\\\").replace("#", "\\#")
        return outside[path]

    for top in map(source.path, ("slurm.conf", "slurmdbd.conf", "gres.conf", "topology.conf")):
        if re.search(r"(?im)^[ \t]*include\s", source.texts.get(top, "")):
            with suppress(Refused):  # rendering reports it
                read_lines(top, read_either, faults=[])
    found = tuple(Document(name=path, text=text) for path, text in outside.items())
    return inputs.model_copy(update={"outside_includes": found})


def likely_etc_dir(directory: Directory) -> str:
    """Where an absolute include expects the directory to be."""
    longest_first = sorted(directory.files, key=len, reverse=True)
    text = directory.files.get("slurm.conf", "")
    cluster = match[1].lower() if (match := _CLUSTER_NAME.search(text)) else "%c"
    includes = _ABSOLUTE_INCLUDE.findall("\n".join([text, *directory.files.values()]))
    for written in includes[:100]:
        included = written[:4096].replace("%c", cluster)
        for name in longest_first:
            if included.endswith(f"/{name}") and (parent := included[: -len(name) - 1]):
                return posixpath.normpath(str(parent))
    return "/etc/slurm"
