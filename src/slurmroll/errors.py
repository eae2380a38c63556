"""The kinds of failure, each with a stable code and the exit code that it earns."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slurmroll.findings import Finding


class ExitCode(IntEnum):
    DONE = 0
    FAILED = 1
    REFUSED = 2
    UNREACHABLE = 3
    TIMED_OUT = 4


class SlurmrollError(Exception):
    exit_code = ExitCode.FAILED

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class Refused(SlurmrollError):
    """Bad input, or a request that is not safe. Nothing was changed."""

    exit_code = ExitCode.REFUSED

    def __init__(self, code: str, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(code, message)
        self.findings = tuple(findings)

    @classmethod
    def because(cls, findings: Iterable[Finding]) -> Refused:
        """Refuse with every finding at once, under the code of the first error."""
        findings = tuple(findings)
        errors = [finding for finding in findings if finding.level == "error"]
        return cls(errors[0].code, "\n".join(map(str, errors)), findings)


class Unreachable(SlurmrollError):
    """Redis or the worker does not answer."""

    exit_code = ExitCode.UNREACHABLE


class WaitTimedOut(SlurmrollError):
    """The caller stopped waiting. The update goes on."""

    exit_code = ExitCode.TIMED_OUT


class Fault(SlurmrollError):
    """Something on the cluster failed, and trying again would not help."""

    def __init__(self, code: str, message: str, *, command: str = "", output: str = "") -> None:
        super().__init__(code, message)
        self.command = command
        self.output = output


class PassingFault(Fault):
    """Something on the cluster failed or timed out, and may work when tried again."""
