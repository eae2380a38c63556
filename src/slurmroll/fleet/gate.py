"""Whether one cluster's update lets the next wave start."""

from typing import Literal

from slurmroll.fleet.file import Until
from slurmroll.updates.names import State
from slurmroll.updates.status import Status

Verdict = Literal["not submitted", "waiting", "away", "passed", "failed", "withdrawn"]


def judge(status: Status, until: Until) -> tuple[Verdict, str]:
    """The verdict, and its reason for a person."""
    rollout, live = status.rollout, status.live
    if status.is_final and status.state is not State.SUCCEEDED:
        cause = status.error.message.partition("\n")[0] if status.error else ""
        outcome = f" ({status.outcome})" if status.outcome else ""
        return "failed", f"{status.state}{outcome}: {cause}"
    if not status.is_final:
        doing = str(status.state)
    elif rollout is None:
        return "passed", f"revision {status.revision}" if status.revision else "unchanged"
    elif rollout.state in ("halted", "aborted"):
        return "failed", f"its rollout is {rollout.state}: {rollout.why}".removesuffix(": ")
    else:
        doing = f"{rollout.replaced} of {rollout.total} nodes replaced"
        # Where no canaries were asked for, the first node to be replaced stands for them.
        is_proven = not rollout.canaries_left and (rollout.replaced > 0 or not rollout.waiting)
        may_go_on = until == "canaries" and is_proven and rollout.state != "paused"
        if rollout.state == "done" or may_go_on:
            return "passed", f"revision {status.revision}, {doing}"
        if rollout.canaries_left:
            doing += f", canaries to go: {rollout.canaries_left}"
        if rollout.state == "paused":
            doing += "; the rollout is paused"
    if live.worker != "online":
        return "away", f"{doing}; its worker is away"
    if live.paused:
        doing += f"; the cluster is paused by {live.paused.by}"
    return "waiting", doing
