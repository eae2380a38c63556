"""The head node's mounts, fstab and exports, in memory."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import Mount

if TYPE_CHECKING:
    from slurmroll.simulator.world import World


class Storage:
    def __init__(self, world: World) -> None:
        self._world = world
        self._stack: list[Mount] = []
        self._fstab: dict[str, Mount] = {}
        self.exports: set[str] = set()
        self.users: dict[str, tuple[str, ...]] = {}  # of each busy directory
        self.reachable_from: dict[str, float] = {}  # by source; any other is reachable

    def mounted(self) -> dict[str, Mount]:
        return {mount.directory: mount for mount in self._stack}

    def persisted(self) -> dict[str, Mount]:
        return dict(self._fstab)

    def directory_of(self, device: str) -> str | None:
        return next((mount.directory for mount in self._stack if mount.source == device), None)

    def probe(self, mount: Mount) -> None:
        if self.reachable_from.get(mount.source, 0) > self._world.timeline.now:
            raise _cannot_mount(f"{mount.source} does not answer")

    def mount(self, mount: Mount) -> None:
        self.probe(mount)
        device = self._world.volumes.device_holding(mount.source)
        if not device and (mount.volume or mount.source.startswith("UUID=")):
            raise _cannot_mount(f"can't find {mount.source}")
        self._stack.append(_as_the_kernel_shows(mount, device))

    def unmount(self, directory: str) -> None:
        layers = [i for i, mount in enumerate(self._stack) if mount.directory == directory]
        if not layers:
            return
        users = self.users.get(directory, ())
        if directory in self.exports:
            users += ("the NFS server",)
        if users:
            message = f"{directory} is busy: it is used by {', '.join(users)}"
            raise PassingFault("mount_busy", message, output=message)
        del self._stack[layers[-1]]

    def persist(self, mount: Mount) -> None:
        self._fstab[mount.directory] = _as_a_line(mount)

    def forget(self, directory: str) -> None:
        self._fstab.pop(directory, None)

    def reboot(self) -> None:
        self.users.clear()
        self._stack.clear()
        for mount in self._fstab.values():
            with suppress(Fault):
                self.mount(mount)


def _cannot_mount(cause: str) -> PassingFault:
    return PassingFault("mount_failed", f"cannot mount: {cause}", output=cause)


def _as_a_line(mount: Mount) -> Mount:
    return mount.model_copy(update={"volume": None, "exported": False})


def _as_the_kernel_shows(mount: Mount, device: str | None) -> Mount:
    shown = {"options": "rw,relatime", "source": device or mount.source}
    if mount.fstype in ("efs", "nfs"):
        shown["fstype"] = "nfs4"
    if mount.fstype == "efs" and "tls" in mount.options.split(","):
        shown["source"] = "127.0.0.1:/"  # the local end of the tunnel
    return _as_a_line(mount).model_copy(update=shown)
