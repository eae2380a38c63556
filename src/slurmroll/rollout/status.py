"""What callers are told about a rollout, before it starts and while it runs."""

from typing import Literal

from pydantic import Field

from slurmroll.frozen import Frozen
from slurmroll.rollout.settings import Pace

Order = Literal["pause", "resume", "abort", "release"]


class Steering(Frozen):
    order: Order
    by: str = ""
    reason: str = ""


class RolloutStatus(Frozen):
    state: Literal["running", "paused", "halted", "aborted", "done"]
    why: str = ""  # it is in that state, or stands still
    strategy: str
    total: int
    replaced: int
    max_unavailable: int | None = None  # the budget in force. None: every node at once
    canaries_left: int = 0
    # Host lists. `waiting` is every node still to replace, which the next four divide.
    waiting: str = ""
    queued: str = ""
    draining: str = ""
    replacing: str = ""
    checking: str = ""
    done: str = ""
    stuck: str = ""  # free of jobs for long, yet not replaced
    failed: dict[str, str] = Field(default_factory=dict)  # host list: why; they are kept out
    left_alone: dict[str, str] = Field(default_factory=dict)  # host list: why
    unmounts: dict[str, str] = Field(default_factory=dict)  # directory: what it waits for


class Forecast(Frozen):
    seconds: float | None  # None: it would not end by itself
    nodes: int  # that are in service now
    capacity: tuple[tuple[float, int], ...]  # seconds from the start, and nodes in service then
    lowest: int
    unfinished: str = ""  # host list: those that it would not replace
    assumptions: tuple[str, ...]


class RolloutPreview(Frozen):
    pace: Pace
    nodes: int  # that run now, and so would be replaced
    max_unavailable: int | None
    first: str  # host list
    forecast: Forecast | None = None
