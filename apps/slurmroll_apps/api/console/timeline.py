"""An update's steps in time, each with the lines that it logged."""

from dataclasses import dataclass
from datetime import datetime

from slurmroll.store.reading import Json
from slurmroll.updates.names import StepState
from slurmroll.updates.status import Status, StepStatus, utc_now


@dataclass(frozen=True)
class Row:
    step: StepStatus
    output: tuple[str, ...] = ()
    seconds: float | None = None  # None: it has not run
    # Its bar, in percent of the time that all the steps took.
    offset: float = 0
    width: float = 0


def timeline(status: Status, log: list[Json]) -> list[Row]:
    """Shows each step's last attempt. The log has the earlier ones."""
    lines = [(datetime.fromisoformat(line["at"]), line["message"]) for line in log]
    starts = {
        step.name: step.started_at
        for step in status.steps
        if step.started_at and step.state is not StepState.PENDING
    }
    spans = {}
    for name, start in starts.items():
        # An undo moves a step's end, so the next start bounds it too.
        following = min((other for other in starts.values() if other > start), default=None)
        ends = (following, status.step(name).finished_at, status.finished_at)
        end = max(start, min(filter(None, ends), default=utc_now()))
        # A step's lines are stamped when they are saved, which is just after it ends.
        saved = min((at for at, _ in lines if at >= end and at != following), default=end)
        output = (text for at, text in lines if start <= at <= min(saved, following or saved))
        spans[name] = start, end, tuple(text for text in output if not _is_summary(name, text))
    if not spans:
        return [Row(step) for step in status.steps]
    first = min(starts.values())
    whole = (max(end for _, end, _ in spans.values()) - first).total_seconds() or 1

    def row(step: StepStatus) -> Row:
        if step.name not in spans:
            return Row(step)
        start, end, output = spans[step.name]
        seconds, offset = (end - start).total_seconds(), (start - first).total_seconds()
        more = () if output == (step.detail,) else output
        return Row(step, more, seconds, 100 * offset / whole, 100 * seconds / whole)

    return [row(step) for step in status.steps]


def _is_summary(step: str, line: str) -> bool:
    """The row itself says as much."""
    return line.startswith((f"{step} succeeded:", f"{step} skipped:"))
