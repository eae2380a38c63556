"""The head node's mounts and fstab, in memory."""

from slurmroll.errors import PassingFault
from slurmroll.revision import Mount


class Storage:
    def __init__(self) -> None:
        self._stack: list[Mount] = []
        self._our_lines: dict[str, Mount] = {}
        self._other_lines: dict[str, Mount] = {}
        self.busy: set[str] = set()

    def mounted(self) -> dict[str, Mount]:
        return {mount.directory: _as_the_kernel_shows(mount) for mount in self._stack}

    def persisted(self) -> dict[str, Mount]:
        return self._other_lines | self._our_lines

    def mount(self, mount: Mount) -> None:
        self._stack.append(mount)

    def unmount(self, directory: str) -> None:
        layers = [i for i, mount in enumerate(self._stack) if mount.directory == directory]
        if layers and directory in self.busy:
            message = f"umount: {directory}: target is busy"
            raise PassingFault("unmount_failed", message, output=message)
        if layers:
            del self._stack[layers[-1]]

    def persist(self, mount: Mount) -> None:
        self._our_lines[mount.directory] = mount

    def forget(self, directory: str) -> None:
        self._our_lines.pop(directory, None)

    def add_foreign(self, mount: Mount) -> None:
        self.mount(mount)
        self._other_lines[mount.directory] = mount

    def reboot(self) -> None:
        self.busy.clear()
        self._stack = list(self.persisted().values())


def _as_the_kernel_shows(mount: Mount) -> Mount:
    shown = {"options": "rw,relatime"}
    if mount.fstype in ("efs", "nfs"):
        shown["fstype"] = "nfs4"
    if mount.fstype == "efs" and "tls" in mount.options.split(","):
        shown["source"] = "127.0.0.1:/"  # the local end of the tunnel
    return mount.model_copy(update=shown)
