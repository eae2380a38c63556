"""This machine's mounts, its fstab and its exports."""

import json
import os
import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from slurmroll.cluster import systemd
from slurmroll.cluster.commands import Result, Runner, search_path
from slurmroll.cluster.exports import Exports
from slurmroll.cluster.interface import Files
from slurmroll.cluster.mount_users import processes_using
from slurmroll.cluster.private_mounts import privately
from slurmroll.cluster.tables import Table, directory_in, escaped, normal
from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import Mount
from slurmroll.site.model import Site

# On the line above each of our entries: some readers of fstab reject a comment after one.
_MARK = "# slurmroll manages the entry for "
_TARGET = re.compile(rf"(?:{_MARK}|\s*[^#\s]\S*\s+)(\S+)", re.ASCII)
_LASTING = re.compile(
    r"unknown filesystem type|wrong fs type|bad option|must be superuser|only root|not permitted",
    re.IGNORECASE,
)
# EFS's helper notes its tunnel's pid in /run/efs, and a watchdog outside would act on it.
_PROBE = """
if [ -d /run/efs ]; then mount --types tmpfs efs /run/efs; fi
"$@"
umount /mnt
"""


class RealMounts:
    def __init__(self, site: Site, runner: Runner, files: Files) -> None:
        self._fstab = Table(site.fstab, files)
        self._exports = Exports(site, runner, files)
        self._runner = runner

    def mounted(self) -> Mapping[str, Mount]:
        mounts = self._findmnt("--kernel")
        if waiting := [directory for directory, mount in mounts.items() if _is_automount(mount)]:
            entries = self.persisted()
            mounts |= {name: entries[name] for name in waiting if name in entries}
        return mounts

    def persisted(self) -> Mapping[str, Mount]:
        if not self._fstab.path.exists():
            return {}
        return self._findmnt("--fstab", f"--tab-file={self._fstab.path}")

    def mount(self, mount: Mount) -> None:
        try:
            Path(mount.directory).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            message = f"cannot make {mount.directory}: {error.strerror}"
            raise Fault("mount_failed", message) from error
        command = _mount_command(mount, mount.directory)
        if shutil.which(f"mount.{mount.fstype}", path=search_path()):
            # A helper may leave a daemon, such as EFS's tunnel, that must outlive the worker.
            command = systemd.outside_our_unit(command)
        # Without udev, mount finds a UUID in a cache that may know the device's last content.
        uncached = {"BLKID_FILE": os.devnull}
        _require_mounted(self._runner.run(command, env=uncached, leaves_daemons=True))

    def probe(self, mount: Mount) -> None:
        _require_mounted(self._runner.run(privately(_PROBE, *_mount_command(mount, "/mnt"))))

    def unmount(self, directory: str) -> None:
        top = self._top(directory)
        if top and not _is_automount(top):
            if directory in self._exports.loaded() - self._exports.listed():
                self._exports.remove(directory)  # an unexport was cut short
            result = self._runner.run(["umount", "--", directory])
            if (top := self._top(directory)) and not result.ok:
                busy = "busy" in result.output
                raise (
                    self._busy(directory, result) if busy else result.fault(Fault, "unmount_failed")
                )
        # Only now: stopping the unit would lazily detach whatever is mounted over it.
        if top and _is_automount(top):
            systemd.stop_automount(directory, self._runner)

    def persist(self, mount: Mount) -> None:
        fields = (mount.source, mount.directory, mount.fstype, mount.options or "defaults")
        entry = f"{' '.join(map(escaped, fields))} 0 0"
        self._set_lines(mount.directory, _MARK + escaped(mount.directory), entry)

    def forget(self, directory: str) -> None:
        self._set_lines(directory)

    def exported(self) -> Collection[str]:
        listed = self._exports.listed()
        return listed and listed & self._exports.loaded()

    def export(self, directory: str) -> None:
        self._exports.add(directory)

    def unexport(self, directory: str) -> None:
        self._exports.remove(directory)

    def _top(self, directory: str) -> Mount | None:
        return self._findmnt("--kernel").get(directory)

    def _busy(self, directory: str, result: Result) -> Fault:
        users = processes_using(directory, self._runner)
        users += [f"the mount {d}" for d in self.mounted() if d.startswith(f"{directory}/")]
        if directory in self._exports.loaded():
            users.append("the NFS server")
        who = ", ".join(users) or "something that `fuser -m` does not show"
        return result.fault(PassingFault, "mount_busy", f"{directory} is busy: it is used by {who}")

    def _findmnt(self, *table: str) -> dict[str, Mount]:
        columns = "--output=SOURCE,TARGET,FSTYPE,OPTIONS"
        result = self._runner.run(["findmnt", "--json", "--list", columns, *table])
        if not result.stdout.strip():
            # An empty table is a silent failure; one with only bad lines, a talkative one.
            if result.stderr and "parse error" not in result.stderr:
                raise result.fault(Fault, "mounts_unknown")
            return {}
        mounts = (
            Mount(
                source=row["source"] or "",
                directory=normal(row["target"]),
                fstype=row["fstype"] or "",
                options=row["options"] or "defaults",
            )
            for row in json.loads(result.stdout)["filesystems"]
        )
        return {mount.directory: mount for mount in mounts}

    def _set_lines(self, directory: str, *lines: str) -> None:
        def is_for_directory(line: str) -> bool:
            match = _TARGET.match(line)
            return match is not None and directory_in(match[1]) == directory

        self._fstab.replace(is_for_directory, lines)
        if self._fstab.path == Path("/etc/fstab"):
            # The units made from the old line would mount it again, or unmount its successor.
            systemd.reload_units(self._runner)


def _is_automount(mount: Mount) -> bool:
    return (mount.fstype, mount.source) == ("autofs", "systemd-1")


def _mount_command(mount: Mount, target: str) -> list[str]:
    options = ("--types", mount.fstype, "--options", mount.options)
    return ["mount", *options, "--source", mount.source, "--target", target]


def _require_mounted(result: Result) -> None:
    if not result.ok:
        # A new file system can take minutes to be reachable.
        kind = Fault if _LASTING.search(result.output) else PassingFault
        raise result.fault(kind, "mount_failed", f"cannot mount: {result.output}")
