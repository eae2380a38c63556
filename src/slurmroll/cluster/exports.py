"""What this machine's NFS server offers to the nodes."""

import re
import shutil

from slurmroll import aws
from slurmroll.cluster.commands import Runner, search_path
from slurmroll.cluster.interface import Files
from slurmroll.cluster.tables import Table, directory_in, escaped
from slurmroll.errors import Fault, PassingFault
from slurmroll.site.model import Site

_OPTIONS = "rw,sync,no_root_squash"
_ENTRY = r'(?:\\\n|"[^"\n]*"|[^#\n])*.*\n?'  # a backslash continues a line, but not a comment
_DIRECTORY = re.compile(r'\s*(?:"(/[^"]*)"|(/\S*))', re.ASCII)


class Exports:
    def __init__(self, site: Site, runner: Runner, files: Files) -> None:
        self._site = site
        self._runner = runner
        self._table = Table(site.storage.exports, files, _ENTRY)

    def listed(self) -> set[str]:
        return set(filter(None, map(_directory_of, self._table.entries())))

    def loaded(self) -> set[str]:
        if not shutil.which("exportfs", path=search_path()):
            return set()
        result = self._runner.run(["exportfs", "-s"])
        if not result.ok:
            raise result.fault(PassingFault, "exports_unknown")
        return {
            directory_in(line.rsplit(maxsplit=1)[0])
            for line in result.stdout.split("\n")
            if line.startswith("/")
        }

    def add(self, directory: str) -> None:
        """A line that is already there keeps its clients and options."""
        if directory not in self.listed():
            clients = " ".join(f"{network}({_OPTIONS})" for network in self._networks())
            lines = [f"{escaped(directory)} {clients}"]
            if "".join(self._table.entries()).endswith(("\\", "\\\n")):
                lines.insert(0, "")  # or the last entry would gain our clients
            self._table.replace(lambda _: False, lines)
        self._reload(directory, wanted=True)

    def remove(self, directory: str) -> None:
        self._table.replace(lambda entry: _directory_of(entry) == directory)
        if directory in self.loaded():
            self._reload(directory, wanted=False)

    def _reload(self, directory: str, *, wanted: bool) -> None:
        # Its status says little: it also fails over a bad line of somebody else's.
        result = self._runner.run(["exportfs", "-ra"])
        if (directory in self.loaded()) != wanted:
            verb = "does not export" if wanted else "still exports"
            message = f"the NFS server {verb} {directory}: {result.output or 'exportfs is silent'}"
            raise result.fault(Fault, "export_failed", message)

    def _networks(self) -> list[str]:
        named = [str(network) for network in self._site.storage.export_networks]
        if networks := named or aws.vpc_networks(self._site):
            return networks
        # A line without clients would export to the world.
        raise Fault("export_failed", "no network to export to; set storage.export_networks")


def _directory_of(entry: str) -> str | None:
    match = _DIRECTORY.match(entry.replace("\\\n", " "))
    return directory_in(match[1] or match[2]) if match else None
