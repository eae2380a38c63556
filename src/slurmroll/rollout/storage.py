"""Takes away old storage, once the nodes that used it have gone."""

from collections.abc import Iterable

from slurmroll import storage
from slurmroll.errors import Fault
from slurmroll.head_node import HeadNode
from slurmroll.revision import Mount
from slurmroll.rollout.model import Rollout
from slurmroll.updates.status import storable

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 300.0


def is_due(head: HeadNode, rollout: Rollout) -> bool:
    nodes_have_gone = not rollout.waiting and rollout.fence is None
    return (
        bool(rollout.unmounts) and nodes_have_gone and head.cluster.clock.now() >= rollout.retry_at
    )


def retire_if_due(head: HeadNode, rollout: Rollout) -> Rollout:
    if is_due(head, rollout):
        rollout = _retire_all(head, rollout)
        head.journal.save_rollout(rollout)
    return rollout


def _retire_all(head: HeadNode, rollout: Rollout) -> Rollout:
    """What cannot go yet stays, with the reason, and is tried again after a growing pause."""
    obstacles = {}
    for mount in rollout.unmounts:
        try:
            if obstacle := _retire(head, mount):
                obstacles[mount.directory] = obstacle
        except Fault as fault:
            obstacles[mount.directory] = storable(fault.message)
    pause = min(max(rollout.pause * 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)
    return rollout.model_copy(
        update={
            "unmounts": tuple(m for m in rollout.unmounts if m.directory in obstacles),
            "obstacles": obstacles,
            "pause": pause,
            "retry_at": head.cluster.clock.now() + pause,
        }
    )


def _retire(head: HeadNode, mount: Mount) -> str | None:
    cluster = head.cluster
    if any(_shares(mount, other) for other in _planned(head)):
        return "an update that is under way needs it"
    for other in head.journal.rollouts():
        if (other.waiting or other.fence) and any(_shares(mount, its) for its in other.unmounts):
            return f"it came back and went again, and the nodes of {other.update_id} still use it"
    live = _live(head)
    if all(mount.directory != other.directory for other in live):
        entry = cluster.mounts.persisted().get(mount.directory)
        # Someone may have given the directory to something of their own since.
        if entry is None or storage.is_in_fstab(cluster, mount):
            for act in storage.to_take_down(cluster, mount):
                act.run()
            if left := storage.to_take_down(cluster, mount):
                return f"this reported success and had no effect: {left[0].description}"
    is_needed = any(other.volume == mount.volume for other in live)
    if mount.volume and not is_needed and cluster.volumes.is_attached(mount.volume):
        cluster.volumes.detach(mount.volume)
        if cluster.volumes.is_attached(mount.volume):
            return f"{mount.source} is being detached"
    return None


def _shares(one: Mount, other: Mount) -> bool:
    return storage.overlap(one, other) or (one.volume is not None and one.volume == other.volume)


def _live(head: HeadNode) -> tuple[Mount, ...]:
    current = head.journal.current()
    return current.revision.mounts if current else ()


def _planned(head: HeadNode) -> Iterable[Mount]:
    journal = head.journal
    attempts = filter(None, map(journal.attempt, journal.attempt_ids()))
    undecided = (attempt for attempt in attempts if not journal.is_committed(attempt))
    return [m for a in undecided if a.target for m in a.target.revision.mounts]
