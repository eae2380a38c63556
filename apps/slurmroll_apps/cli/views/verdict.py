"""The changes between two configurations."""

import json
from collections.abc import Iterator

from slurmroll.dialects import Verdict
from slurmroll_apps.cli.output import Line, Tone, indented
from slurmroll_apps.cli.views.findings import counted

_LONGEST_VALUE = 200


def verdict_lines(verdict: Verdict) -> Iterator[Line]:
    for change in verdict.changes:
        yield Line(change.parameter, "bold")
        values = f"{_shown(change.current_value)} -> {_shown(change.requested_value)}"
        tone: Tone = "green" if change.check == "SUCCEEDED" else "red"
        yield from indented([Line(values), Line(f"{change.policy}: {change.reason}", tone)])
    changes = counted(len(verdict.changes), "change")
    if not verdict.changes:
        yield Line("No changes.", "green")
    elif verdict.allowed:
        yield Line(f"{changes}; ParallelCluster would allow this update.", "green")
    else:
        yield Line(f"{changes}; ParallelCluster would not allow this update.", "bold red")


def _shown(value: object) -> str:
    text = "(not set)" if value in (None, "-") else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
