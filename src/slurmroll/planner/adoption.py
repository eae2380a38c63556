"""Taking over the files on disk: at first, and again after `pcluster update-cluster` has run."""

from slurmroll import dialects, storage
from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Committed
from slurmroll.planner import files
from slurmroll.planner.shares import head_part
from slurmroll.revision import Daemon, Document, Inputs, Revision, Strategy, Transition
from slurmroll.updates.status import HistoryEntry, utc_now

_CHANGES_NAMED = 20


def adopted_inputs(head: HeadNode) -> Inputs | None:
    """The configuration behind the files on disk.

    ParallelCluster downloads the next one before it applies it, so that may be the previous copy.
    """
    latest = dialects.adopt(head.site, head.read)
    previous = dialects.adopt(head.site, head.read, previous=True) if latest else None
    if latest is None or previous is None:
        return latest
    against_latest, against_previous = _mismatches(head, latest), _mismatches(head, previous)
    if against_latest != against_previous:
        return latest if against_latest < against_previous else previous
    # A new image shows in no file.
    step = _transition(head, previous, latest)
    unapplied = step and step.replaced_partitions and not dialects.applied_by_its_tool(head.site)
    return previous if unapplied else latest


def revision_zero(head: HeadNode, adopted: Inputs | None, target: Revision) -> Committed:
    if target.hosts:
        return _plain_revision_zero(head, target)
    expected = _rendered(head, adopted)
    wanted = {file.path: file for file in target.files}
    # An include file that was downloaded is known only by its copy on disk.
    known = {
        file.path: file
        for file in (expected.files if expected else ())
        if not file.create_only or wanted.get(file.path, file).create_only or file.owned_keys
    }
    found, fingerprints = [], {}
    for path, file in (wanted | known).items():
        if (content := head.read(path)) is None:
            continue
        found.append(file.model_copy(update={"content": files.without_secrets(file, content)}))
        # Where the old configuration is known, so is what someone has since changed by hand.
        edited = path in known and not files.says(file, content)
        ours = files.wanted_content(file, content) if edited else content
        fingerprints[path] = files.fingerprint(file, ours)
    assumed = expected or _as_found(head, target)
    return Committed(
        entry=_entry_zero(),
        inputs=adopted,
        revision=assumed.model_copy(update={"files": tuple(found), "origins": (), "findings": ()}),
        fingerprints=fingerprints,
        head_node_config=head_node_config(head),
    )


def _plain_revision_zero(head: HeadNode, target: Revision) -> Committed:
    """The head node's files. The planner adds those that it finds on other hosts."""
    found = tuple(
        file.model_copy(update={"content": content, "encoding": "utf-8", "enforced": False})
        for file in head_part(head.site, target).files
        if (content := head.read(file.path)) is not None
    )
    key = target.munge_key if head.read(str(head.site.munge.key_file)) else None
    as_found = Revision(
        files=found,
        hosts=target.hosts,
        distribution=target.distribution,
        munge_key=key.model_copy(update={"secret": None}) if key else None,
        daemons=tuple(Daemon(name=daemon.name, host=daemon.host) for daemon in target.daemons),
    )
    return Committed(
        entry=_entry_zero(),
        inputs=None,
        revision=as_found,
        fingerprints={file.path: files.fingerprint(file, file.content) for file in found},
        head_node_config=head_node_config(head),
    )


def _entry_zero() -> HistoryEntry:
    source = "the files on disk"
    return HistoryEntry(revision=0, update_id=None, source=source, committed_at=utc_now())


def _as_found(head: HeadNode, target: Revision) -> Revision:
    """Without the old configuration: the parts of the target that are seen to be in place."""
    database = target.database
    return target.model_copy(
        update={
            "mounts": tuple(m for m in target.mounts if storage.is_in_fstab(head.cluster, m)),
            "database": database
            if database and files.has_password(head.read(database.password_file))
            else None,
            "munge_key_secret": None,
        }
    )


def head_node_config(head: HeadNode) -> Document | None:
    latest = dialects.adopt(head.site, head.read)
    return latest.config if latest else None


def after_outside_update(head: HeadNode, live: Committed) -> tuple[Committed, Finding] | None:
    """If ParallelCluster has written its configuration over the live revision: the new base."""
    outside = dialects.adopt(head.site, head.read)
    if outside is None or outside.config == live.head_node_config:
        return None
    theirs = _rendered(head, outside)
    if theirs is None or not (
        dialects.applied_by_its_tool(head.site) or _overwrote(head, live, theirs)
    ):
        return None
    reverted = _changes(head, live.inputs, outside)
    if live.inputs and live.head_node_config:
        known_to_it = live.inputs.model_copy(update={"config": live.head_node_config})
        ours = {_subject(line) for line in _changes(head, live.inputs, known_to_it)}
        reverted = [line for line in reverted if _subject(line) in ours]
    listed = "; ".join(reverted[:_CHANGES_NAMED]) + "; and more" * (len(reverted) > _CHANGES_NAMED)
    finding = Finding(
        level="warning",
        code="outside_update",
        file=outside.config.name,
        message=f"pcluster update-cluster has run since revision {live.number}, and reverted "
        + (f"this: {files.masked(listed)}" if reverted else "nothing of it"),
    )
    # The fingerprints stay ours, so that overwriting what it wrote takes consent.
    # It knows nothing of our mounts, and so has left them.
    places = {mount.directory for mount in theirs.mounts}
    left = [mount for mount in live.revision.mounts if mount.directory not in places]
    mounts = (*theirs.mounts, *(m for m in left if storage.is_in_fstab(head.cluster, m)))
    revision = theirs.model_copy(update={"files": live.revision.files, "mounts": mounts})
    return live.model_copy(update={"inputs": outside, "revision": revision}), finding


def _overwrote(head: HeadNode, live: Committed, theirs: Revision) -> bool:
    """Its recipe leaves the files alone when, by its own last copy, scheduling has not changed."""
    generated = {file.path: file for file in theirs.files}
    for file in live.revision.files:
        content = head.read(file.path)
        if content is not None and file.path in generated:
            rewritten = files.fingerprint(file, content) != live.fingerprints.get(file.path)
            if rewritten and files.says(generated[file.path], content):
                return True
    return False


def _transition(head: HeadNode, old: Inputs | None, new: Inputs) -> Transition | None:
    try:
        return dialects.transition(old, new, head.site, strategy=Strategy.DRAIN)
    except Refused:
        return None


def _changes(head: HeadNode, old: Inputs | None, new: Inputs) -> list[str]:
    step = _transition(head, old, new)
    return list(step.changes) if step else []


def _subject(change: str) -> str:
    return change.partition(" ")[0]


def _rendered(head: HeadNode, inputs: Inputs | None) -> Revision | None:
    try:
        return dialects.render(inputs, head.site) if inputs else None
    except Refused:
        return None


def _mismatches(head: HeadNode, inputs: Inputs) -> float:
    if (revision := _rendered(head, inputs)) is None:
        return float("inf")
    contents = ((file, head.read(file.path)) for file in revision.files)
    unmounted = sum(not storage.is_in_fstab(head.cluster, mount) for mount in revision.mounts)
    return unmounted + sum(text is None or not files.says(file, text) for file, text in contents)
