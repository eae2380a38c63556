"""What to tell the operator when an update did not go through."""

import shlex

from slurmroll.updates.names import Outcome, State, Step, StepState
from slurmroll.updates.status import UpdateFields

# Refusals that the same request overcomes with one more flag. The safest flag is named.
_FLAG_FOR_REFUSAL = {
    "jobs_would_be_killed": "--wait-for-jobs",
    "needs_provisioning": "--provisioned",
    "hand_edit": "--overwrite-edits",
    "no_room_in_window": "--force-window",
}


def next_commands(update: UpdateFields, state: State) -> tuple[str, ...]:
    if update.error is None:
        return ()
    retry = f"slurmroll retry {update.id} --wait"
    again = f"slurmroll submit --from {update.id}"
    cluster = f"--cluster {update.cluster}"
    if update.outcome is Outcome.NEEDS_ATTENTION:
        if update.revision is not None:
            return (retry,)
        return (
            retry,
            f"slurmroll rollback {cluster} --to {update.base_revision} --wait-for-jobs --wait",
            f"slurmroll submit CORRECTED_CONFIG {cluster} --now --wait",
        )
    codes = [finding.code for finding in update.error.findings if finding.level == "error"]
    flags = dict.fromkeys(_FLAG_FOR_REFUSAL.get(code) for code in codes or [update.error.code])
    if None not in flags:
        return (f"{again} {' '.join(filter(None, flags))} --wait",)
    if state is State.CANCELLED or update.error.code == "superseded":
        return (f"{again} --wait",)
    if state is State.FAILED:
        return (retry,)
    if update.error.code == "revision_mismatch" or update.source.startswith("revision "):
        return (f"slurmroll history {cluster}",)
    return (f"slurmroll plan {shlex.quote(update.source or 'CONFIG')} {cluster}",)


def failure_text(update: UpdateFields, ending: State) -> str:
    """The cause, what was undone and the command to paste, on the one line that Flower shows."""
    error = update.error
    assert error is not None
    parts = [f"{error.step} {ending}: {error.message}"]
    if error.command:
        parts.append(f"Command: {error.command}")
    if error.output:
        parts.append(f"Output: {error.output[-400:]}")
    parts.append(f"Undone: {_undone(update)}")
    parts.append(f"Next: {next_commands(update, ending)[0]}")
    return " | ".join(" ".join(part.split()) for part in parts)


def _undone(update: UpdateFields) -> str:
    if update.revision is not None:
        return f"nothing, since revision {update.revision} is committed"
    if update.outcome is Outcome.NEEDS_ATTENTION:
        return "; ".join([*update.undone, "the cluster needs attention"])
    if update.outcome is None and any(step.name is Step.UNDO for step in update.steps):
        return "not yet, the undo is being tried again"
    undone = list(update.undone)
    if update.step(Step.STOP_CLUSTERMGTD).state is StepState.SUCCEEDED:
        undone.append("clustermgtd is started next")
    return "; ".join(undone) or "nothing had changed"
