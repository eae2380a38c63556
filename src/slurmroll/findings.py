"""What validation and planning have to say, tied to the user's file and line."""

from collections.abc import Iterable
from typing import Literal

from slurmroll.frozen import Frozen


class Location(Frozen):
    file: str | None = None
    line: int | None = None
    path: str | None = None  # Scheduling.SlurmQueues[cpu].Name


class Finding(Location):
    level: Literal["error", "warning", "info"] = "error"
    code: str
    message: str

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return ": ".join(part for part in (place, self.level, self.path, self.message) if part)


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.level == "error" for finding in findings)
