"""Hosts with files and daemons of their own."""

from __future__ import annotations

import grp
import os
import pwd
import shutil
import stat
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Literal, get_args

from slurmroll.cluster.accounting import SLURMDBD_PORT
from slurmroll.cluster.files import LocalFiles
from slurmroll.cluster.hosts import DaemonState, Entry, Unseen
from slurmroll.cluster.interface import FileState, content_of
from slurmroll.errors import Fault, PassingFault, Refused
from slurmroll.revision import DaemonName
from slurmroll.simulator.configuration import read_disk
from slurmroll.simulator.daemon import Daemon
from slurmroll.site.model import Site
from slurmroll.slurm import conf

if TYPE_CHECKING:
    from slurmroll.simulator.world import World

_NEW_DIRECTORY = Entry("root", "root", 0o755, is_directory=True)
_KEY_SIZES = range(32, 1025)


class HostTable:
    """A host that is named for the first time has its packages, and nothing configured."""

    def __init__(self, world: World, site: Site) -> None:
        self.world, self.site = world, site
        self.head_name = site.parallelcluster.head_hostname
        self.others: dict[str, Host] = {}
        self.fatal_to_slurmd: set[str] = set()
        self.backup_in_control = ""
        self._head: Host | None = None

    def __getitem__(self, name: str) -> Host:
        site = self.site
        if name == self.head_name:
            if not self._head:
                self._head = Host(self, name, (*site.allowed_roots, site.munge.key_file.parent))
                for daemon in ("munge", "slurmdbd", "slurmctld"):
                    self._head.daemons[daemon] = self.world.daemons[daemon]
            return self._head
        if name not in self.others:
            shared = (site.slurm.etc_dir,) if site.distribution == "shared" else ()
            self.others[name] = Host(self, name, shared)
        return self.others[name]


class Host:
    """What lies under `on_disk` is the head node's real files. The rest is in memory."""

    def __init__(self, table: HostTable, name: str, on_disk: tuple[Path, ...]) -> None:
        self.name = name
        self.absence: Unseen | None = None
        self.disk_full = False
        self.files: dict[str, FileState] = {}
        self.directories = {"/": _NEW_DIRECTORY, "/etc": _NEW_DIRECTORY}
        self.daemons: dict[DaemonName, Daemon] = {
            daemon: HostDaemon(table, self, daemon) for daemon in get_args(DaemonName)
        }
        self._on_disk = tuple(f"{root}/" for root in on_disk)

    def read(self, path: str) -> FileState | None:
        if not self._is_on_disk(path):
            self._refuse_directory(path)
            return self.files.get(path)
        file, entry = LocalFiles().read(path), self.entry(path)
        return replace(file, owner=entry.owner, group=entry.group) if file and entry else None

    def entry(self, path: str) -> Entry | None:
        if self._is_on_disk(path):
            return _entry_on_disk(Path(path))
        if file := self.files.get(path):
            return Entry(file.owner or "root", file.group or "root", file.mode, is_directory=False)
        return self.directories.get(path)

    def write(self, path: str, state: FileState) -> None:
        if self.disk_full:
            raise PassingFault("file_error", f"cannot write {path}: No space left on device")
        if self._is_on_disk(path):
            # Only root can give files away, and anyone may simulate.
            allowed = state if os.geteuid() == 0 else replace(state, owner=None, group=None)
            LocalFiles().write(path, allowed)
        else:
            self._refuse_directory(path)
            self.make_directory(str(PurePath(path).parent))
            owner, group = state.owner or "root", state.group or "root"
            self.files[path] = replace(state, owner=owner, group=group)

    def remove(self, path: str) -> None:
        if self._is_on_disk(path):
            LocalFiles().remove(path)
        self._refuse_directory(path)
        self.files.pop(path, None)

    def make_directory(self, path: str) -> None:
        if entry := self.entry(path):
            if not entry.is_directory:
                raise Fault("file_error", f"cannot make {path}: Not a directory")
        elif self._is_on_disk(path):
            Path(path).mkdir(0o755, parents=True)
        else:
            self.make_directory(str(PurePath(path).parent))
            self.directories[path] = _NEW_DIRECTORY

    def set_access(self, path: str, owner: str | None, group: str | None, mode: int | None) -> None:
        if not (entry := self.entry(path)):
            raise Fault("file_error", f"cannot change {path}: No such file or directory")
        owner, group = owner or entry.owner, group or entry.group
        mode = entry.mode if mode is None else mode
        if self._is_on_disk(path):
            with suppress(LookupError, PermissionError):
                shutil.chown(path, owner, group)
            Path(path).chmod(mode)
        elif entry.is_directory:
            self.directories[path] = Entry(owner, group, mode, is_directory=True)
        else:
            self.files[path] = FileState(self.files[path].content, owner, group, mode)

    def daemon_state(self, name: DaemonName) -> DaemonState:
        if not (daemon := self.daemons.get(name)):
            return DaemonState("missing")
        status = daemon.status()
        return DaemonState(status.state, status.instance, daemon.enabled)

    def power(self, to: Literal["off", "on"]) -> None:
        self.absence = Unseen("No route to host") if to == "off" else None
        for daemon in self.daemons.values():
            daemon.stop()
            if to == "on" and daemon.enabled:
                daemon.start()

    def _refuse_directory(self, path: str) -> None:
        if path in self.directories:
            raise Fault("file_error", f"{path} is a directory")

    def _is_on_disk(self, path: str) -> bool:
        return f"{path}/".startswith(self._on_disk)


class HostDaemon(Daemon):
    """It reads its files when it starts, and exits at once if they will not do."""

    def __init__(self, table: HostTable, host: Host, name: DaemonName) -> None:
        super().__init__()
        self._table, self._host, self._name = table, host, name
        self._port = 0
        self.enabled = False
        self.started_with: dict[str, str | None] = {}  # by path

    def _began(self) -> None:
        self.started_with = {}
        try:
            if self._name == "munge":
                self._load_key()
            else:
                self._load_settings()
        except Refused as error:
            self.die(f"{self._name}: fatal: {error.message}")

    def _ended(self, cleanly: bool) -> None:
        if self._port:
            self._table.world.accounting.external[self._host.name, self._port] = False

    def _load_key(self) -> None:
        key = self._read(str(self._table.site.munge.key_file)) or ""
        if len(key.encode(errors="surrogateescape")) not in _KEY_SIZES:
            raise Refused("bad_key", "the key must have 32 to 1024 bytes")

    def _load_settings(self) -> None:
        table, paths = self._table, self._table.site.slurm
        if self._name == "slurmdbd":
            settings = conf.load(str(paths.etc_dir / "slurmdbd.conf"), self._read).settings
            self._port = int(settings.get("dbdport", SLURMDBD_PORT))
            table.world.accounting.external[self._host.name, self._port] = True
            return
        options = [path for path in self._host.files if PurePath(path).name == "slurmd"]
        configless = self._name == "slurmd" and (
            any("--conf-server" in (self._read(path) or "") for path in options)
            or table.site.distribution == "configless"
        )
        if configless and not table.world.controller.answers:
            raise Refused("no_configuration", "Unable to fetch the configuration")
        read = self._fetch if configless else self._read
        conf.load(str(paths.conf), read)
        if self._name == "slurmd":
            for other in ("gres.conf", "cgroup.conf", "mpi.conf"):
                read(str(paths.etc_dir / other))
            for path, text in self.started_with.items():
                if bad := [word for word in table.fatal_to_slurmd if word in (text or "")]:
                    raise Refused("bad_setting", f"cannot use {bad[0]} in {path}")

    def _read(self, path: str) -> str | None:
        return self.started_with.setdefault(path, content_of(self._host.read(path)))

    def _fetch(self, path: str) -> str | None:
        """slurm.conf comes as the controller has loaded it."""
        loaded = self._table.world.controller.config.texts
        return self.started_with.setdefault(path, loaded.get(path) or read_disk(path))


def _entry_on_disk(path: Path) -> Entry | None:
    try:
        info = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    owner, group = str(info.st_uid), str(info.st_gid)
    with suppress(KeyError):
        owner = pwd.getpwuid(info.st_uid).pw_name
    with suppress(KeyError):
        group = grp.getgrgid(info.st_gid).gr_name
    return Entry(owner, group, stat.S_IMODE(info.st_mode), stat.S_ISDIR(info.st_mode))
