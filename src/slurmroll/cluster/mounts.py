"""This machine's mounts, and our own lines in its fstab."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from slurmroll.cluster.commands import Runner
from slurmroll.cluster.interface import Files, FileState
from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import Mount

# On the line above each of our entries: some readers of fstab reject a comment after one.
_MARK = "# slurmroll manages the entry for "
_SPECIAL = re.compile(r"[ \t\n\r\\]|^#")
_LASTING = re.compile(
    r"unknown filesystem type|wrong fs type|bad option|must be superuser|only root",
    re.IGNORECASE,
)


class RealMounts:
    def __init__(self, fstab: Path, runner: Runner, files: Files) -> None:
        self._fstab = fstab
        self._runner = runner
        self._files = files

    def mounted(self) -> Mapping[str, Mount]:
        return self._findmnt("--kernel")

    def persisted(self) -> Mapping[str, Mount]:
        if not self._fstab.exists():
            return {}
        return self._findmnt("--fstab", f"--tab-file={self._fstab}")

    def mount(self, mount: Mount) -> None:
        try:
            Path(mount.directory).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = f"cannot make {mount.directory}: {error.strerror}"
            raise Fault("mount_failed", message) from error
        options = ("--types", mount.fstype, "--options", mount.options)
        places = ("--source", mount.source, "--target", mount.directory)
        result = self._runner.run(["mount", *options, *places], leaves_daemons=True)
        if not result.ok:
            # A new file system can take minutes to be reachable.
            kind = Fault if _LASTING.search(result.output) else PassingFault
            raise result.fault(kind, "mount_failed", f"cannot mount: {result.output}")

    def unmount(self, directory: str) -> None:
        result = self._runner.run(["umount", "--", directory])
        if not result.ok and directory in self.mounted():
            kind = PassingFault if "busy" in result.output else Fault
            raise result.fault(kind, "unmount_failed")

    def persist(self, mount: Mount) -> None:
        fields = (mount.source, mount.directory, mount.fstype, mount.options or "defaults")
        self._set_entry(mount.directory, f"{' '.join(map(_escaped, fields))} 0 0")

    def forget(self, directory: str) -> None:
        self._set_entry(directory, None)

    def _findmnt(self, *table: str) -> dict[str, Mount]:
        columns = "--output=SOURCE,TARGET,FSTYPE,OPTIONS"
        result = self._runner.run(["findmnt", "--json", "--list", columns, *table])
        if not result.stdout.strip():
            # An empty table is a silent failure; one with only bad lines, a talkative one.
            if result.stderr and "parse error" not in result.stderr:
                raise result.fault(Fault, "mounts_unknown")
            return {}
        return {
            row["target"]: Mount(
                source=row["source"] or "",
                directory=row["target"],
                fstype=row["fstype"] or "",
                options=row["options"] or "defaults",
            )
            for row in json.loads(result.stdout)["filesystems"]
        }

    def _set_entry(self, directory: str, entry: str | None) -> None:
        state = self._files.read(str(self._fstab)) or FileState("", None, None, 0o644)
        target = _escaped(directory)
        ours = [] if entry is None else [_MARK + target, entry]
        lines = state.content.removesuffix("\n").split("\n") if state.content else []
        if _MARK + target in lines:
            at = lines.index(_MARK + target)
            # Someone may have deleted our entry and left its mark above one of theirs.
            still_there = "".join(lines[at + 1 : at + 2]).split()[1:2] == [target]
            lines[at : at + 1 + still_there] = ours
        elif ours:
            lines += ours
        else:
            return
        content = "".join(f"{line}\n" for line in lines)
        if content != state.content:
            self._files.write(str(self._fstab), replace(state, content=content))


def _escaped(field: str) -> str:
    return _SPECIAL.sub(lambda match: f"\\{ord(match[0]):03o}", field)
