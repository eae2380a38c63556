"""Which files an update writes and deletes, and what stands against that."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from slurmroll.cluster.accounting import with_password
from slurmroll.cluster.interface import FileState, content_of
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Committed, Write
from slurmroll.planner import files, roots
from slurmroll.planner.model import FileChange
from slurmroll.revision import DaemonName, ManagedFile, Revision


@dataclass
class Writes:
    writes: list[Write] = field(default_factory=list)
    changes: list[FileChange] = field(default_factory=list)
    fingerprints: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    other_meaning: list[ManagedFile] = field(default_factory=list)
    # As the last revision had them: Slurm's files where someone has made this change by hand.
    recorded: dict[str, str] = field(default_factory=dict)

    def read_by(self, daemon: DaemonName) -> set[str]:
        return {file.path for file in self.other_meaning if daemon in file.read_by}

    @property
    def for_slurm(self) -> dict[str, str | None]:
        return {write.path: content_of(write.after) for write in self.writes if write.for_slurm}

    @property
    def others(self) -> dict[str, str | None]:
        return {write.path: content_of(write.after) for write in self.writes if not write.for_slurm}

    def add(self, write: Write, diff: str, *, hand_edited: bool = False) -> None:
        self.writes.append(write)
        self.writes.sort(key=Write.order)
        self.changes.append(
            FileChange(path=write.path, action=write.action, diff=diff, hand_edited=hand_edited)
        )


@dataclass(frozen=True)
class Circumstances:
    overwrite_edits: bool = False
    outside_update: bool = False  # the edits are ParallelCluster's own doing
    password: str | None = field(default=None, repr=False)  # None: the one on disk stays
    hide: Callable[[str], str] = str  # secrets, from a diff


def plan_writes(head: HeadNode, base: Committed, target: Revision, given: Circumstances) -> Writes:
    """Of the head node. Both revisions are opened, and hold only its part."""
    result = Writes()
    wanted = {file.path: file for file in target.files}
    earlier = {file.path: file for file in base.revision.files}
    created_by_us, left_by_us = _leftovers(head)
    # A file that was only adopted is never deleted.
    for path, file in ((earlier if base.number else {}) | created_by_us | wanted).items():
        before = head.cluster.files.read(path)
        old = content_of(before)
        edited = (
            old is not None
            and path in earlier
            and (path, old) not in left_by_us
            and files.fingerprint(earlier[path], old) != base.fingerprints.get(path)
            and not _anticipates(old, earlier[path], wanted.get(path), given)
        )
        if path in wanted:
            new: str | None = content_after(file, old, edited, given.password)
            result.fingerprints[path] = files.fingerprint(file, new or "")
        else:
            new = files.released_content(file, old)
        was = old
        for_slurm = file.syntax == "slurm" and not path.endswith("slurmdbd.conf")
        if target.hosts:
            for_slurm = not {"slurmctld", "slurmd"}.isdisjoint(file.read_by)
            is_news = base.fingerprints.get(path) != result.fingerprints.get(path)
            if new == old and base.number and is_news:
                was = earlier[path].content if path in earlier else None
                if for_slurm and was != new:
                    result.recorded[path] = was or ""
        if was != new and not (was and new and files.same_meaning(file, was, new)):
            result.other_meaning.append(file)
        if new == old:
            continue
        write = Write(
            path=path, before=before, after=state_after(file, before, new), for_slurm=for_slurm
        )
        if old and new and file.secret_keys and files.has_password(old):
            rotated = files.same_meaning(
                file, files.without_secrets(file, old), files.without_secrets(file, new)
            )
            write = write.model_copy(update={"stays_on_undo": rotated})
        allowed = roots.is_allowed(head.site, file)
        diff = files.shown_diff(file, old, new, given.hide) if allowed else ""
        result.add(write, diff, hand_edited=edited)
        if edited and not given.overwrite_edits:
            result.findings.append(_hand_edit(path, given))
        if not allowed:
            result.findings.append(roots.refusal(path))
        if (
            not (base.inputs or target.hosts)
            and files.has_password(old)
            and not files.has_password(new)
        ):
            message = "accounting is on, and this first submission has no Database; add it"
            result.findings.append(Finding(code="baseline_unknown", message=message, file=path))
    return result


def _leftovers(head: HeadNode) -> tuple[dict[str, ManagedFile], set[tuple[str, str | None]]]:
    """The files made, and the contents written, by updates that could not be undone."""
    created: dict[str, ManagedFile] = {}
    written: set[tuple[str, str | None]] = set()
    for attempt in head.journal.leftovers():
        made = {write.path for write in attempt.writes if write.before is None}
        staged = attempt.target.revision.files if attempt.target else ()
        created |= {file.path: file for file in staged if file.path in made}
        written |= {(write.path, content_of(write.after)) for write in attempt.writes}
    return created, written


def _anticipates(
    content: str, earlier: ManagedFile, wanted: ManagedFile | None, given: Circumstances
) -> bool:
    """Whether someone else has made the very change that is now submitted."""
    if wanted is None or not files.says(wanted, content):
        return False
    return given.outside_update or not files.says(earlier, content)


def content_after(
    file: ManagedFile, old: str | None, edited: bool = False, password: str | None = None
) -> str:
    new = files.wanted_content(file, old)
    if password is not None and files.PASSWORD_KEY in file.secret_keys:
        new = with_password(new, password)
    if old is None or edited or file.verbatim:
        return new
    return old if files.same_meaning(file, old, new) else new


def state_after(
    file: ManagedFile, before: FileState | None, content: str | None
) -> FileState | None:
    if content is None:
        return None
    # The file may be there, and open to all, from before it held a secret.
    if before is None or file.secret_keys or file.enforced:
        return FileState(content, file.owner, file.group, file.mode)
    if before.mode & 0o004 and not file.mode & 0o004:
        return FileState(content, file.owner or before.owner, before.group, file.mode)
    return replace(before, content=content)


def _hand_edit(path: str, given: Circumstances) -> Finding:
    how = "rewritten by pcluster update-cluster" if given.outside_update else "edited by hand"
    message = f"was {how}; move that change into the configuration, or pass --overwrite-edits"
    return Finding(code="hand_edit", message=message, file=path)
