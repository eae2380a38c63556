"""Which file systems an update mounts and unmounts. Entries that stay are not even looked at."""

from collections.abc import Iterator

from slurmroll import storage
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.planner.model import StorageChanges
from slurmroll.revision import Mount, Revision


def plan_storage(head: HeadNode, base: Revision, target: Revision) -> StorageChanges:
    old = [*base.mounts, *_lingering(head)]
    going = [mount for mount in dict.fromkeys(old) if mount not in target.mounts]
    new = [mount for mount in target.mounts if mount not in base.mounts]
    displaced = [mount for mount in going if any(storage.overlap(mount, other) for other in new)]
    return StorageChanges(
        added=tuple(
            mount
            for mount in new
            if any(storage.overlap(mount, other) for other in displaced)
            or not storage.is_in_fstab(head.cluster, mount)
            or storage.to_put_up(head.cluster, mount)
        ),
        displaced=tuple(displaced),
        removed=tuple(m for m in going if m not in displaced and m not in _awaiting_unmount(head)),
    )


def objections(head: HeadNode, changes: StorageChanges) -> Iterator[Finding]:
    if not changes.added:
        return
    mounts = head.cluster.mounts
    present = {**mounts.mounted(), **mounts.persisted()}
    cleared = {mount.directory for mount in changes.displaced}
    for mount in changes.added:
        other = None if mount.directory in cleared else present.get(mount.directory)
        if other and other.source != mount.source and not storage.is_in_fstab(head.cluster, mount):
            message = f"cannot mount {mount.source}: {mount.directory} is for {other.source}"
            yield Finding(code="mount_point_in_use", message=message)


def _awaiting_unmount(head: HeadNode) -> list[Mount]:
    rollouts = filter(None, map(head.journal.rollout, head.journal.rollout_ids()))
    return [mount for rollout in rollouts for mount in rollout.unmounts]


def _lingering(head: HeadNode) -> list[Mount]:
    """What is still mounted for old nodes, or by an update that could not be undone."""
    left = [mount for attempt in head.journal.leftovers() for mount in attempt.plan.storage.added]
    return [m for m in (*_awaiting_unmount(head), *left) if storage.is_in_fstab(head.cluster, m)]
