"""Following an update to its end, and the exit code that it earns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from slurmroll.errors import ExitCode, Unreachable, WaitTimedOut
from slurmroll.updates.names import Outcome, State
from slurmroll_apps.cli.failures import Interrupted, report_failure
from slurmroll_apps.cli.output import Json, Line, emit, is_terminal, report
from slurmroll_apps.cli.target import Target
from slurmroll_apps.cli.views.progress import receipt_lines, unreported_lines
from slurmroll_apps.cli.views.status import status_lines

_EXIT_CODES = {State.SUCCEEDED: ExitCode.DONE, State.REFUSED: ExitCode.REFUSED}


def acknowledge(target: Target, update_id: str, as_json: bool) -> int:
    status = target.reader.status(update_id)
    report(status, [*receipt_lines(status), Line(f"Next: slurmroll watch {status['id']}")], as_json)
    return ExitCode.DONE


def wait_for(
    target: Target,
    any_id: str,
    timeout: float | None,
    *,
    rollout: bool,
    as_json: bool,
    cancelling: bool = False,
) -> int:
    animated = is_terminal(err=as_json)
    status: Json = {"id": any_id}
    try:
        with _display(animated, err=as_json) as show:
            for status in target.reader.follow(any_id, timeout, rollout=rollout):
                show(status)
    except KeyboardInterrupt:
        update_id = status["id"]
        message = (
            f"stopped watching; update {update_id} goes on\n"
            f"To see it again: slurmroll watch {update_id}\n"
            f"To stop it: slurmroll cancel {update_id}"
        )
        return report_failure(Interrupted("interrupted", message), as_json, status)
    except (Unreachable, WaitTimedOut) as error:
        return report_failure(error, as_json, status)
    lines = status_lines(status) if animated else [Line(), *status_lines(status, steps=False)]
    report(status, lines, as_json)
    if (
        cancelling
        and status["state"] == State.CANCELLED
        and status["outcome"] != Outcome.NEEDS_ATTENTION
    ):
        return ExitCode.DONE
    if rollout and status["rollout"] and status["rollout"]["state"] != "done":
        return ExitCode.FAILED
    return _EXIT_CODES.get(status["state"], ExitCode.FAILED)


@contextmanager
def _display(animated: bool, *, err: bool) -> Iterator[Callable[[Json], None]]:
    if animated:
        from slurmroll_apps.cli.animation import animation

        with animation(err=err) as show:
            yield show
    else:
        reported: dict[str, list[Line]] = {}
        yield lambda status: emit(unreported_lines(status, reported), err=err)
