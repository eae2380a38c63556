"""Which files an update writes and deletes, and what stands against that."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from slurmroll.cluster.interface import FileState
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Committed, Write
from slurmroll.planner import files
from slurmroll.planner.model import FileChange
from slurmroll.revision import ManagedFile, Revision

_PASSWORD = "StoragePass"


@dataclass
class Writes:
    writes: list[Write] = field(default_factory=list)
    changes: list[FileChange] = field(default_factory=list)
    fingerprints: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    read_by_slurm: bool = False

    @property
    def contents(self) -> dict[str, str | None]:
        return {write.path: content_of(write.after) for write in self.writes}


def content_of(state: FileState | None) -> str | None:
    return state.content if state else None


def plan_writes(head: HeadNode, base: Committed, target: Revision, overwrite: bool) -> Writes:
    result = Writes()
    wanted = {file.path: file for file in target.files}
    earlier = {file.path: file for file in base.revision.files}
    # A file that was only adopted is never deleted.
    ours = dict(earlier) if base.number else {}
    left_by_us: dict[str, set[str | None]] = {}
    for attempt in head.journal.leftovers():
        assert attempt.target is not None
        staged = {file.path: file for file in attempt.target.revision.files}
        for write in attempt.writes:
            left_by_us.setdefault(write.path, set()).add(content_of(write.after))
            if write.before is None:
                ours[write.path] = staged[write.path]

    for path, file in (ours | wanted).items():
        before = head.cluster.files.read(path)
        old = content_of(before)
        edited = (
            old is not None
            and path in earlier
            and old not in left_by_us.get(path, ())
            and files.fingerprint(earlier[path], old) != base.fingerprints.get(path)
            and not _anticipates(old, earlier[path], wanted.get(path))
        )
        new = _content_after(file, old, edited) if path in wanted else _left_behind(file, old)
        if new is not None and path in wanted:
            result.fingerprints[path] = files.fingerprint(file, new)
        if new != old:
            _add(result, file, before, new, edited)
            result.findings += _objections(head, file, old, new, edited and not overwrite)
    # New files come first and deletions last, so that no include ever names a missing file.
    result.writes.sort(key=lambda write: (write.after is None, write.before is not None))
    return result


def _anticipates(content: str, earlier: ManagedFile, wanted: ManagedFile | None) -> bool:
    """Whether someone has made by hand the very change that is now submitted."""

    def says(file: ManagedFile) -> bool:
        return files.same_meaning(file, content, files.wanted_content(file, content))

    return wanted is not None and says(wanted) and not says(earlier)


def _content_after(file: ManagedFile, old: str | None, edited: bool) -> str:
    new = files.wanted_content(file, old)
    return old if old is not None and not edited and files.same_meaning(file, old, new) else new


def _left_behind(file: ManagedFile, old: str | None) -> str | None:
    return old if file.owned_keys or file.create_only else None


def _add(
    result: Writes, file: ManagedFile, before: FileState | None, new: str | None, edited: bool
) -> None:
    template = before or FileState("", file.owner, file.group, file.mode)
    after = None if new is None else replace(template, content=new)
    result.writes.append(Write(path=file.path, before=before, after=after))
    result.changes.append(
        FileChange(
            path=file.path,
            action="create" if before is None else "delete" if new is None else "update",
            diff=files.diff(file.path, content_of(before), new),
            hand_edited=edited,
        )
    )
    result.read_by_slurm |= file.syntax == "slurm"


def _objections(
    head: HeadNode, file: ManagedFile, old: str | None, new: str | None, edited: bool
) -> list[Finding]:
    found = {}
    if edited:
        found["hand_edit"] = (
            "was edited by hand; move the edit into the configuration, or pass --overwrite-edits"
        )
    if not any(Path(file.path).is_relative_to(root) for root in head.site.allowed_roots):
        found["outside_write_roots"] = "is outside the directories that the site file allows"
    had_password = files.line_of(old or "", _PASSWORD) is not None
    if had_password != (files.line_of(new or "", _PASSWORD) is not None):
        turned = "off" if had_password else "on"
        found["unsupported_change"] = f"turning the accounting database {turned} is not supported"
    return [Finding(code=code, message=text, file=file.path) for code, text in found.items()]
