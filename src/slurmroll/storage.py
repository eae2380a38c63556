"""Putting a file system in place and taking it away, as the acts that are still owed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Literal

from slurmroll.cluster.interface import Cluster
from slurmroll.errors import PassingFault
from slurmroll.revision import Mount

Part = Literal["mount", "fstab", "export"]


@dataclass(frozen=True)
class Act:
    part: Part
    description: str
    run: Callable[[], None]


def as_mounted(cluster: Cluster, mount: Mount) -> Mount | None:
    """With the source and type that fstab gets. None while its volume is absent or blank."""
    if mount.volume is None:
        return mount
    device = cluster.volumes.device(mount.volume)
    if not (found := device and cluster.volumes.file_system(device)):
        return None
    return mount.model_copy(update={"source": found[0], "fstype": found[1]})


def is_in_fstab(cluster: Cluster, mount: Mount) -> bool:
    """Whether the entry for its directory is this file system's."""
    entry = cluster.mounts.persisted().get(mount.directory)
    if entry is None or mount.volume is None:
        return entry is not None and entry.source == mount.source
    # ParallelCluster names an array by its device, and a single volume by its UUID.
    usable = as_mounted(cluster, mount)
    return entry.source in (usable and usable.source, cluster.volumes.device(mount.volume))


def is_up(cluster: Cluster, mount: Mount) -> bool:
    return is_in_fstab(cluster, mount) and not to_put_up(cluster, mount)


def to_put_up(cluster: Cluster, mount: Mount) -> list[Act]:
    """In order: only what is seen to mount goes into fstab, where it could hang the next boot."""
    mounts, directory = cluster.mounts, mount.directory

    def usable() -> Mount:
        if found := as_mounted(cluster, mount):
            return found
        raise PassingFault("volume_absent", f"{mount.source} has no file system attached here")

    if directory not in mounts.mounted():
        return [
            Act("mount", f"mount {mount.source} at {directory}", lambda: mounts.mount(usable()))
        ]
    if not is_in_fstab(cluster, mount):
        return [Act("fstab", f"add {directory} to fstab", lambda: mounts.persist(usable()))]
    if mount.exported and directory not in mounts.exported():
        return [Act("export", f"export {directory}", partial(mounts.export, directory))]
    return []


def to_take_down(cluster: Cluster, mount: Mount) -> list[Act]:
    """Nothing is forced or deleted, and a volume stays attached."""
    mounts, directory = cluster.mounts, mount.directory
    owed = []
    if mount.exported and directory in mounts.exported():
        owed.append(Act("export", f"unexport {directory}", partial(mounts.unexport, directory)))
    if directory in mounts.mounted():
        owed.append(Act("mount", f"unmount {directory}", partial(mounts.unmount, directory)))
    if directory in mounts.persisted():
        forget = partial(mounts.forget, directory)
        owed.append(Act("fstab", f"remove {directory} from fstab", forget))
    return owed


def overlap(one: Mount, other: Mount) -> bool:
    """Whether one would hide the other, or keep it busy."""
    first, second = PurePosixPath(one.directory), PurePosixPath(other.directory)
    return first.is_relative_to(second) or second.is_relative_to(first)
