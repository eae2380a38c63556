"""An update on its way."""

from collections.abc import Iterator

from slurmroll.updates.names import FINAL_STATES, Step, StepState
from slurmroll_apps.cli.output import Json, Line, indented
from slurmroll_apps.cli.views.live import hold_alarms
from slurmroll_apps.cli.views.rollouts import rollout_lines
from slurmroll_apps.cli.views.status import (
    STATE_TONES,
    headline,
    step_lines,
    step_note,
)


def receipt_lines(status: Json) -> list[Line]:
    return [headline(status), *_holds(status)]


def frame_lines(status: Json) -> list[Line]:
    """What goes under the headline on a terminal."""
    return [*_holds(status), *indented([*step_lines(status), *rollout_lines(status["rollout"])])]


def unreported_lines(status: Json, reported: dict[str, list[Line]]) -> Iterator[Line]:
    """A line for whatever differs from `reported`, which is brought up to date."""
    subjects = {
        "update": [Line(f"Update {status['id']} on {status['cluster']}")],
        "holds": _holds(status),
        **{step["name"]: _step_change(step) for step in status["steps"]},
        "rollout": list(rollout_lines(status["rollout"])),
    }
    for subject, lines in subjects.items():
        if lines != reported.get(subject):
            reported[subject] = lines
            yield from lines


def _holds(status: Json) -> list[Line]:
    is_rolling = status["rollout"] and status["rollout"]["state"] != "done"
    if status["state"] in FINAL_STATES and not is_rolling:
        return []
    return list(hold_alarms(status["cluster"], status["live"]))


def _step_change(step: Json) -> list[Line]:
    if step["state"] == StepState.PENDING and not step["detail"]:  # else it says what it waits for
        return []
    if step["state"] == StepState.RUNNING and not step["detail"] and step["name"] != Step.PREPARE:
        return []  # most take milliseconds, and a slow one says what it waits for
    text = ": ".join(filter(None, (f"{step['name']} {step['state']}", step_note(step))))
    return [Line(text, STATE_TONES[step["state"]])]
