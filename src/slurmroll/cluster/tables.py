"""Editing fstab, exports and mdadm.conf, whose other lines must stay byte for byte."""

import os
import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from slurmroll.cluster.interface import Files, FileState

_SPECIAL = re.compile(r'[\s\\"#]', re.ASCII)
_OCTAL = re.compile(rb"\\([0-3][0-7]{2})")


@dataclass(frozen=True, slots=True)
class Table:
    path: Path
    files: Files
    entry: str = r".*\n?"  # matches one, with its line's end

    def entries(self) -> list[str]:
        return self._split(self._state().content)

    def replace(self, is_old: Callable[[str], bool], lines: Sequence[str] = ()) -> None:
        """Put `lines` where the first old entry was, or at the end, and drop the old ones."""
        state = self._state()
        entries = self._split(state.content)
        at = next((i for i, entry in enumerate(entries) if is_old(entry)), len(entries))
        before = "".join(entries[:at])
        if lines and before and not before.endswith("\n"):
            before += "\n"
        after = "".join(entry for entry in entries[at:] if not is_old(entry))
        content = before + "".join(f"{line}\n" for line in lines) + after
        if content != state.content:
            self.files.write(str(self.path), replace(state, content=content))

    def _state(self) -> FileState:
        return self.files.read(str(self.path)) or FileState("", None, None, 0o644)

    def _split(self, content: str) -> list[str]:
        return list(filter(None, re.findall(self.entry, content)))


def escaped(field: str) -> str:
    return _SPECIAL.sub(lambda match: f"\\{ord(match[0]):03o}", field)


def directory_in(field: str) -> str:
    raw = _OCTAL.sub(lambda match: bytes([int(match[1], 8)]), os.fsencode(field))
    return normal(os.fsdecode(raw))


def normal(directory: str) -> str:
    return re.sub(r"^//", "/", posixpath.normpath(directory))
