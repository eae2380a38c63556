"""Findings and errors."""

from collections.abc import Iterable, Iterator, Sequence

from slurmroll_apps.cli.output import Json, Line, Tone, block, indented

_TONES: dict[str, Tone] = {"error": "red", "warning": "yellow"}


def finding_lines(findings: Iterable[Json]) -> Iterator[Line]:
    for finding in findings:
        first, *rest = block(_sentence(finding), _TONES.get(finding["level"], ""))
        yield from (first, *indented(rest))


def error_lines(error: Json, prefix: str = "") -> Iterator[Line]:
    yield from block(prefix + error["message"], "red")
    yield from finding_lines(f for f in error["findings"] if _sentence(f) not in error["message"])
    if error["command"]:
        yield Line(f"Command: {error['command']}")
    if error["output"]:
        yield from (Line("Output:"), *indented(block(error["output"])))


def checklist_lines(findings: Sequence[Json]) -> Iterator[Line]:
    for finding in findings:
        passed = finding["level"] == "info" and not finding["file"]
        yield from (
            [Line(f"ok: {finding['message']}", "green")] if passed else finding_lines([finding])
        )
    yield Line(tally(findings), "bold")


def tally(findings: Iterable[Json]) -> str:
    levels = [finding["level"] for finding in findings]
    return ", ".join(counted(levels.count(level), level) for level in ("error", "warning"))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")


def _sentence(finding: Json) -> str:
    """As `Finding` prints itself, for callers that cannot afford to load it."""
    place = ":".join(str(finding[key]) for key in ("file", "line") if finding[key])
    return ": ".join(filter(None, (place, finding["level"], finding["path"], finding["message"])))
