"""Which files an update writes and deletes, and what stands against that."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from slurmroll.cluster.accounting import with_password
from slurmroll.cluster.interface import FileState, content_of
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Committed, Write
from slurmroll.planner import files
from slurmroll.planner.model import FileChange
from slurmroll.revision import ManagedFile, Revision


@dataclass
class Writes:
    writes: list[Write] = field(default_factory=list)
    changes: list[FileChange] = field(default_factory=list)
    fingerprints: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def for_slurm(self) -> dict[str, str | None]:
        return {write.path: content_of(write.after) for write in self.writes if write.for_slurm}

    def add(self, write: Write, diff: str, *, hand_edited: bool = False) -> None:
        self.writes.append(write)
        # New files come first and deletions last, so that no include ever names a missing file.
        self.writes.sort(key=lambda item: (item.after is None, item.before is not None))
        self.changes.append(
            FileChange(
                path=write.path,
                action="update"
                if write.before and write.after
                else "create"
                if write.after
                else "delete",
                diff=diff,
                hand_edited=hand_edited,
            )
        )


@dataclass(frozen=True)
class Circumstances:
    overwrite_edits: bool = False
    outside_update: bool = False  # the edits are ParallelCluster's own doing
    password: str | None = field(default=None, repr=False)  # None: the one on disk stays


def plan_writes(head: HeadNode, base: Committed, target: Revision, given: Circumstances) -> Writes:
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
            new: str | None = _content_after(file, old, edited, given.password)
            result.fingerprints[path] = files.fingerprint(file, new or "")
        else:
            new = old if file.owned_keys or file.create_only else None
        if new == old:
            continue
        for_slurm = file.syntax == "slurm" and not path.endswith("slurmdbd.conf")
        write = Write(
            path=path, before=before, after=_state(file, before, new), for_slurm=for_slurm
        )
        if old and new and file.secret_keys and files.has_password(old):
            rotated = files.same_meaning(
                file, files.without_secrets(file, old), files.without_secrets(file, new)
            )
            write = write.model_copy(update={"stays_on_undo": rotated})
        result.add(write, files.diff(path, old, new), hand_edited=edited)
        if edited and not given.overwrite_edits:
            result.findings.append(_hand_edit(path, given))
        if not any(Path(path).is_relative_to(root) for root in head.site.allowed_roots):
            message = "is outside the directories that the site file allows"
            result.findings.append(Finding(code="outside_write_roots", message=message, file=path))
        if base.inputs is None and files.has_password(old) and not files.has_password(new):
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


def _content_after(file: ManagedFile, old: str | None, edited: bool, password: str | None) -> str:
    new = files.wanted_content(file, old)
    if password is not None and files.PASSWORD_KEY in file.secret_keys:
        new = with_password(new, password)
    return old if old is not None and not edited and files.same_meaning(file, old, new) else new


def _state(file: ManagedFile, before: FileState | None, content: str | None) -> FileState | None:
    if content is None:
        return None
    # The file may be there, and open to all, from before it held a secret.
    if before is None or file.secret_keys:
        return FileState(content, file.owner, file.group, file.mode)
    return replace(before, content=content)


def _hand_edit(path: str, given: Circumstances) -> Finding:
    how = "rewritten by pcluster update-cluster" if given.outside_update else "edited by hand"
    message = f"was {how}; move that change into the configuration, or pass --overwrite-edits"
    return Finding(code="hand_edit", message=message, file=path)
