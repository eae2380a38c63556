"""Telling the caller why a command could not do its job."""

import signal

from slurmroll.errors import Fault, Refused, SlurmrollError
from slurmroll_apps.cli.output import Json, emit, emit_json
from slurmroll_apps.cli.views.findings import error_lines

_EXIT_ON_SIGINT = 128 + signal.SIGINT


class Interrupted(SlurmrollError):
    """Ctrl-C."""


def report_failure(error: SlurmrollError, as_json: bool, known: Json | None = None) -> int:
    """Returns the exit code. `known` is what the JSON holds beside the error."""
    findings = error.findings if isinstance(error, Refused) else ()
    described = {
        "code": error.code,
        "message": error.message,
        "step": None,
        "command": error.command if isinstance(error, Fault) else "",
        "output": error.output if isinstance(error, Fault) else "",
        "findings": [finding.model_dump(mode="json") for finding in findings],
    }
    if as_json:
        emit_json((known or {}) | {"error": described})
    else:
        emit(error_lines(described, prefix="" if findings else "slurmroll: "), err=True)
    return _EXIT_ON_SIGINT if isinstance(error, Interrupted) else error.exit_code
