"""Updates, log entries and revisions, one to a row."""

from collections.abc import Iterable, Iterator, Sequence

from slurmroll.updates.names import Outcome
from slurmroll_apps.cli.output import Json, Line, Tone, block, indented, table
from slurmroll_apps.cli.views.live import local_time
from slurmroll_apps.cli.views.status import STATE_TONES

_UPDATE_COLUMNS = ("ID", "CLUSTER", "STATE", "OUTCOME", "REVISION", "SUBMITTED", "BY", "REASON")
_CHANGES_SHOWN = 10


def update_lines(updates: Sequence[Json]) -> Iterable[Line]:
    if not updates:
        return [Line("No updates.")]
    return table([(_UPDATE_COLUMNS, "bold"), *map(_update_row, updates)])


def log_lines(entries: Iterable[Json]) -> Iterator[Line]:
    for entry in entries:
        first, *rest = block(entry["message"])
        yield from (Line(f"{local_time(entry['at'])}  {first.text}"), *indented(rest))


def history_lines(entries: Sequence[Json], live_revision: int | None) -> Iterator[Line]:
    if not entries:
        yield Line("No revisions.")
    for entry in entries:
        live = " (live)" if entry["revision"] == live_revision else ""
        yield Line(
            f"Revision {entry['revision']}{live}, {local_time(entry['committed_at'])}", "bold"
        )
        yield from indented(map(Line, _revision_notes(entry)))


def _update_row(update: Json) -> tuple[Sequence[object], Tone]:
    cells = (
        *(update["id"], update["cluster"], update["state"], update["outcome"] or "-"),
        "-" if update["revision"] is None else update["revision"],
        *(local_time(update["submitted_at"]), update["submitter"], update["reason"]),
    )
    urgent = update["outcome"] == Outcome.NEEDS_ATTENTION
    return cells, "bold red" if urgent else STATE_TONES[update["state"]]


def _revision_notes(entry: Json) -> Iterator[str]:
    if entry["update_id"] is None:
        yield "adopted from the files on disk"
    else:
        by = f" by {entry['submitter']}" if entry["submitter"] else ""
        yield f"{entry['source']}, submitted{by} as {entry['update_id']}"
    if entry["commit"]:
        yield f"git commit: {entry['commit']}"
    if entry["reason"]:
        yield f"reason: {entry['reason']}"
    yield from (f"- {change}" for change in entry["changes"][:_CHANGES_SHOWN])
    if (hidden := len(entry["changes"]) - _CHANGES_SHOWN) > 0:
        yield f"and {hidden} more, which --json lists"
