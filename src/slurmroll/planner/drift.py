"""How the cluster has moved away from its live revision."""

from slurmroll import storage
from slurmroll.cluster.interface import content_of
from slurmroll.errors import Refused
from slurmroll.head_node import HeadNode
from slurmroll.planner import adoption, files, readback
from slurmroll.planner.model import Drift, FileChange
from slurmroll.planner.writes import Circumstances, plan_writes


def drift_of(head: HeadNode) -> Drift:
    changes, differences = [], []
    if current := head.journal.current():
        way_back = plan_writes(head, current, current.revision, Circumstances())
        edited = {change.path for change in way_back.changes if change.hand_edited}
        for write in way_back.writes:
            found, recorded = content_of(write.before), content_of(write.after)
            change = FileChange(
                path=write.path,
                action="delete" if found is None else "create" if recorded is None else "update",
                diff=files.diff(write.path, recorded, found),
                hand_edited=write.path in edited,
            )
            changes.append(change)
        if outside := adoption.after_outside_update(head, current):
            differences.append(outside[1].message)
        differences += [
            f"{mount.source} at {mount.directory} lacks its mount, fstab line or export"
            for mount in current.revision.mounts
            if not storage.is_up(head.cluster, mount)
        ]
    try:
        up = head.cluster.slurm.ping()
        differences += readback.differences(head) if up else ["slurmctld does not answer"]
    except Refused as error:
        differences.append(f"the files on disk do not load: {files.masked(error.message)}")
    return Drift(
        cluster=head.site.cluster,
        revision=head.journal.live_number(),
        files=tuple(changes),
        differences=tuple(differences),
    )
