"""How fast nodes are taken out, as a request and the site file say it."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from slurmroll.frozen import Frozen

_LONGEST = 366 * 24 * 3600

OnDeadline = Literal["halt", "skip", "requeue", "terminate"]
ENDS_JOBS = ("requeue", "terminate")


def _amount(given: object) -> int | str:
    match = re.fullmatch(r"([0-9]{1,7})|([0-9]{1,3}(?:\.[0-9]{1,4})?) ?%", str(given).strip())
    if match and match[1] and int(match[1]):
        return int(match[1])
    if match and match[2] and 0 < float(match[2]) <= 100:
        return f"{float(match[2]):g}%"
    raise ValueError("must be a number of nodes from 1, or a share up to 100%, such as 10%")


Amount = Annotated[int | str, BeforeValidator(_amount)]
Count = Annotated[int, Field(ge=0, le=10_000_000)]
Duration = Annotated[float, Field(ge=0, le=_LONGEST, allow_inf_nan=False)]


def nodes_in(amount: int | str, among: int) -> int:
    """A share is rounded down, but never to nothing."""
    if isinstance(amount, int):
        return amount
    return max(1, int(round(float(amount.removesuffix("%")) * among / 100, 6)))


class RolloutSettings(Frozen):
    """The site file's `rollout`."""

    max_unavailable: Amount | None = None  # for rollouts and repairs together. None: every node
    canary: Count = 0
    max_failures: Count = 2
    # Programs with their arguments, run on the head node with a node's name as one more.
    check: tuple[str, ...] = ()
    replace: tuple[str, ...] = ()  # for nodes that are not cloud nodes, in place of a reboot
    program_timeout: Annotated[Duration, Field(gt=0)] = 60


class Pace(Frozen):
    max_unavailable: Amount | None = Field(
        default=None,
        description="The most nodes out at once, repairs included: a number, or a share of "
        "those to replace, such as 10%.",
    )
    canary: Count | None = Field(
        default=None, description="So many nodes must come back well before any other goes."
    )
    max_failures: Count | None = Field(
        default=None, description="The rollout halts when more nodes than this have failed."
    )
    drain_deadline: Duration | None = Field(
        default=None, description="How many seconds a node may wait for its jobs."
    )
    on_deadline: OnDeadline | None = Field(
        default=None,
        description="What happens then. By default halt; requeue and terminate need kill_jobs.",
    )


class RolloutRequest(Pace):
    """The fields of a request that concern its rollout."""

    replace_nodes: str | None = Field(
        default=None,
        min_length=1,
        max_length=1 << 20,
        description="A host list, or ALL: nodes to replace even if the change leaves them current.",
    )
    forecast: bool = Field(default=False, description="For a plan: simulate the rollout.")

    def check_deadline(self, *, kill_jobs: bool) -> None:
        if self.on_deadline and self.drain_deadline is None:
            raise ValueError("on_deadline needs a drain_deadline")
        if self.on_deadline in ENDS_JOBS and not kill_jobs:
            raise ValueError(f"on_deadline {self.on_deadline} ends jobs, so it needs kill_jobs")
