"""One update."""

from collections.abc import Iterator
from datetime import datetime

from slurmroll.updates.names import Outcome, State, StepState
from slurmroll_apps.cli.output import Json, Line, Tone, block, indented, section, table
from slurmroll_apps.cli.views.findings import error_lines, finding_lines
from slurmroll_apps.cli.views.live import live_lines, local_time
from slurmroll_apps.cli.views.rollouts import rollout_lines

# Updates and steps share the names of their states.
STATE_TONES: dict[str, Tone] = {
    "pending": "dim",
    "skipped": "dim",
    "queued": "cyan",
    "running": "cyan",
    "waiting": "yellow",
    "retrying": "yellow",
    "undone": "yellow",
    "cancelled": "yellow",
    "succeeded": "green",
    "failed": "red",
    "refused": "red",
}


def status_lines(status: Json, *, steps: bool = True) -> list[Line]:
    return [
        *live_lines(status["cluster"], status["live"]),
        Line(),
        headline(status),
        *indented(_origin(status)),
        *section("Steps", step_lines(status) if steps else ()),
        *section("Nodes", rollout_lines(status["rollout"])),
        *section("Warnings", finding_lines(_own_warnings(status))),
        *_failure(status),
        *section("Next", map(Line, status["next_commands"])),
    ]


def headline(status: Json) -> Line:
    state, outcome, revision = status["state"], status["outcome"], status["revision"]
    if outcome == Outcome.NEEDS_ATTENTION:
        return Line(f"Update {status['id']} {state}: the cluster needs attention", "bold red")
    result = ""
    if outcome == Outcome.APPLIED:
        result = f": applied as revision {revision}"
    elif outcome == Outcome.RESTORED:
        result = ": the earlier configuration is restored"
    elif outcome == Outcome.UNCHANGED:
        result = ": the cluster is unchanged"
    verb = state if state in (State.SUCCEEDED, State.FAILED) else f"is {state}"
    return Line(f"Update {status['id']} {verb}{result}", STATE_TONES[state])


def step_lines(status: Json) -> Iterator[Line]:
    return table(
        (
            (step["name"], step["state"], _duration(step), step_note(step)),
            STATE_TONES[step["state"]],
        )
        for step in status["steps"]
    )


def step_note(step: Json) -> str:
    attempt = f"(attempt {step['attempts']})" if step["attempts"] > 1 else ""
    return " ".join(filter(None, (step["detail"].partition("\n")[0], attempt)))


def _origin(status: Json) -> Iterator[Line]:
    by = f" by {status['submitter']}" if status["submitter"] else ""
    source = f"{status['source']}, " if status["source"] else ""
    yield Line(f"{source}submitted{by} at {local_time(status['submitted_at'])}")
    if status["reason"]:
        yield Line(f"reason: {status['reason']}")


def _own_warnings(status: Json) -> list[Json]:
    in_error = status["error"]["findings"] if status["error"] else []
    return [finding for finding in status["warnings"] if finding not in in_error]


def _failure(status: Json) -> list[Line]:
    if not (error := status["error"]):
        return []
    place = f" in {error['step']}" if error["step"] else ""
    undone = [line for sentence in status["undone"] for line in block(sentence)]
    if not undone and status["state"] == State.FAILED:
        committed = status["outcome"] == Outcome.APPLIED
        undone = [Line("nothing" + (", since the revision is committed" if committed else ""))]
    return [
        *section(f"Cause{place} ({error['code']})", error_lines(error)),
        *section("Undone", undone),
    ]


def _duration(step: Json) -> str:
    has_run = step["state"] in (StepState.SUCCEEDED, StepState.FAILED)
    if not (has_run and step["started_at"] and step["finished_at"]):
        return ""
    start, end = (datetime.fromisoformat(step[key]) for key in ("started_at", "finished_at"))
    return f"{(end - start).total_seconds():5.1f} s"
