"""Which file systems an update mounts and unmounts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from slurmroll import storage
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.planner.model import StorageChanges
from slurmroll.revision import Mount, Revision

_SYSTEM = (
    Path("/var/lib"),
    Path("/var/log"),
    Path("/var/spool"),
    Path("/usr/lib"),
    Path("/usr/bin"),
)


def plan_storage(head: HeadNode, base: Revision, target: Revision) -> StorageChanges:
    cluster, leftovers = head.cluster, [left.plan.storage for left in head.journal.leftovers()]
    strays = [mount for left in leftovers for mount in left.added]
    gone = {mount for left in leftovers for mount in left.displaced} | _fallen_off(head, base)
    lingering = [m for m in (*_awaiting_unmount(head), *strays) if storage.is_in_fstab(cluster, m)]
    going = [m for m in dict.fromkeys([*base.mounts, *lingering]) if m not in target.mounts]
    new = [mount for mount in target.mounts if mount not in base.mounts or mount in gone]
    displaced = [mount for mount in going if _overlaps_any(mount, new)]
    return StorageChanges(
        added=tuple(m for m in new if _overlaps_any(m, displaced) or not storage.is_up(cluster, m)),
        displaced=tuple(displaced),
        removed=tuple(m for m in going if m not in displaced and m in (*base.mounts, *strays)),
    )


def objections(head: HeadNode, changes: StorageChanges) -> Iterator[Finding]:
    if changes == StorageChanges():
        return
    cluster, fstab = head.cluster, head.cluster.mounts.persisted()
    cleared = {mount.directory for mount in changes.displaced}
    present = {d: m for d, m in {**cluster.mounts.mounted(), **fstab}.items() if d not in cleared}
    for mount in changes.added:
        if other := present.get(mount.directory):
            if other.source != mount.source and not storage.is_in_fstab(cluster, mount):
                message = f"cannot mount {mount.source}: {mount.directory} is for {other.source}"
                yield Finding(code="mount_point_in_use", message=message)
        elif mount.directory not in cleared:
            yield from _what_it_would_hide(head, mount, present)
    for mount in changes.removed:
        if mount.directory in fstab and not storage.is_in_fstab(cluster, mount):
            message = f"{mount.directory} stays: fstab has {fstab[mount.directory].source} there"
            yield Finding(level="warning", code="not_our_mount", message=message)


def _what_it_would_hide(head: HeadNode, mount: Mount, mounts: Iterable[str]) -> Iterator[Finding]:
    site, directory = head.site, Path(mount.directory)
    vital = (*_SYSTEM, site.state_dir, *site.allowed_roots, site.slurm.bin_dir, *map(Path, mounts))
    if hidden := [str(path) for path in vital if path.is_relative_to(directory)]:
        message = f"a mount at {directory} would hide {', '.join(hidden[:5])}"
        yield Finding(code="mount_point_in_use", message=message)
        return
    with suppress(OSError):
        if any(directory.iterdir()):
            message = f"{directory} is not empty, and its files are hidden while it is mounted over"
            yield Finding(level="warning", code="mount_hides_files", message=message)


def _fallen_off(head: HeadNode, base: Revision) -> set[Mount]:
    """In fstab, yet not mounted."""
    mounted = head.cluster.mounts.mounted() if base.mounts else {}
    absent = (mount for mount in base.mounts if mount.directory not in mounted)
    return {mount for mount in absent if storage.is_in_fstab(head.cluster, mount)}


def _overlaps_any(mount: Mount, others: Iterable[Mount]) -> bool:
    return any(storage.overlap(mount, other) for other in others)


def _awaiting_unmount(head: HeadNode) -> list[Mount]:
    return [mount for rollout in head.journal.rollouts() for mount in rollout.unmounts]
