"""How the cluster has moved away from its live revision."""

from slurmroll import storage
from slurmroll.cluster.interface import content_of
from slurmroll.errors import Refused
from slurmroll.head_node import HeadNode
from slurmroll.planner import adoption, behind, files, readback, shares
from slurmroll.planner.estate import Estate, grouped, merged
from slurmroll.planner.host_work import Debts
from slurmroll.planner.model import Drift, FileChange
from slurmroll.planner.writes import Circumstances, plan_writes
from slurmroll.sealing.opening import Secrets
from slurmroll.slurm import hostlist


def drift_of(head: HeadNode) -> Drift:
    changes: list[FileChange] = []
    differences: list[str] = []
    stays_stopped = False
    if current := head.journal.current():
        opener = Secrets(head.site.state_dir)
        revision = shares.opened(head, current.revision, opener)
        own, hide = shares.head_part(head.site, revision), opener.hide if revision.hosts else str
        by_path = {file.path: file for file in own.files}
        way_back = plan_writes(
            head, current.model_copy(update={"revision": own}), own, Circumstances()
        )
        edited = {change.path for change in way_back.changes if change.hand_edited}
        for write in way_back.writes:
            found, recorded = content_of(write.before), content_of(write.after)
            change = FileChange(
                path=write.path,
                action="delete" if found is None else "create" if recorded is None else "update",
                diff=files.shown_diff(by_path[write.path], recorded, found, hide)
                if write.path in by_path
                else files.diff(write.path, recorded, found and hide(found)),
                hand_edited=write.path in edited,
            )
            changes.append(change)
        if revision.hosts and current.number:
            stays_stopped = shares.keeps_controller_stopped(revision)
            elsewhere, differences = _of_hosts(Estate(head, revision, opener))
            changes += elsewhere
        if outside := adoption.after_outside_update(head, current):
            differences.append(outside[1].message)
        differences += [
            f"{mount.source} at {mount.directory} lacks its mount, fstab line or export"
            for mount in current.revision.mounts
            if not storage.is_up(head.cluster, mount)
        ]
    try:
        up = head.cluster.slurm.ping()
        if stays_stopped:
            differences += ["slurmctld runs, and the revision keeps it stopped"] if up else []
        else:
            differences += readback.differences(head) if up else ["slurmctld does not answer"]
    except Refused as error:
        differences.append(f"the files on disk do not load: {files.masked(error.message)}")
    return Drift(
        cluster=head.site.cluster,
        revision=head.journal.live_number(),
        files=tuple(changes),
        differences=tuple(differences),
    )


def _of_hosts(estate: Estate) -> tuple[tuple[FileChange, ...], list[str]]:
    """Those hosts are looked at that hold anything of the revision."""
    debts = {
        name: Debts(earlier=share, is_head=name == estate.roster.head)
        for name, share in estate.shares.items()
        if share.demands and name not in estate.lags
    }
    survey = estate.look(debts, {})
    lagging = behind.reasons(behind.folded(estate.lags))
    unseen = grouped(survey.unseen, lambda name: survey.unseen[name].reason)
    wrong = {"start": "not running", "stop": "running", "enable": "disabled", "disable": "enabled"}
    return merged(estate.file_changes(survey, backwards=True)), [
        *(f"{names} is behind: {reason}" for names, reason in lagging.items()),
        *(f"{names} cannot be reached: {reason}" for names, reason in unseen.items()),
        *(
            f"{move.daemon} is {wrong[move.verb]} on {hostlist.fold(names)}"
            for judged, names in survey.judged
            for move in judged.work.moves
            if move.verb in wrong
        ),
    ]
