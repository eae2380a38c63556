"""What it takes to wait for a job, or to move it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class RunningJob:
    """One that holds nodes and has not begun to end."""

    id: str
    nodes: str  # host list
    cpus: int  # in all
    began: float
    ends_by: float | None  # its time limit; None if it has none
    may_requeue: bool
    restarts: int
