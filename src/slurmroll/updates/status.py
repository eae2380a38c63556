"""What callers are told about an update and its cluster."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from slurmroll.errors import Fault, Refused, SlurmrollError
from slurmroll.findings import Finding
from slurmroll.frozen import Frozen
from slurmroll.rollout.status import RolloutStatus as RolloutStatus
from slurmroll.updates.names import CHAIN, FINAL_STATES, Outcome, State, Step, StepState

MAX_OUTPUT = 4000
MAX_FINDINGS = 200


def utc_now() -> datetime:
    return datetime.now(UTC)


class Error(Frozen):
    code: str
    message: str
    step: Step | None = None
    command: str = ""
    output: str = ""
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, error: SlurmrollError, step: Step | None = None) -> "Error":
        return cls(
            code=error.code,
            message=storable(error.message[: 4 * MAX_OUTPUT]),
            step=step,
            command=storable(error.command[:MAX_OUTPUT]) if isinstance(error, Fault) else "",
            output=storable(error.output[-MAX_OUTPUT:]) if isinstance(error, Fault) else "",
            findings=error.findings[:MAX_FINDINGS] if isinstance(error, Refused) else (),
        )


def storable(text: str) -> str:
    """Without the lone surrogates that stand for undecodable bytes, which JSON cannot hold."""
    return text.encode(errors="replace").decode()


class StepStatus(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: Step
    state: StepState = StepState.PENDING
    attempts: int = 0
    detail: str = ""
    task_id: str | None = None  # of the Celery task that last ran it
    started_at: datetime | None = None
    finished_at: datetime | None = None


class Pause(Frozen):
    by: str
    reason: str
    automatic: bool = False
    back_to: int | None = None  # the revision from which the update that needs attention began


class Facts(Frozen):
    """What the worker last saw on the head node."""

    revision: int
    slurmctld: Literal["up", "down"]
    clustermgtd: str | None  # None: the cluster has none
    uncommitted_files: bool  # an update that could not be undone left its files
    behind: dict[str, str] = Field(default_factory=dict)  # host list: why it missed an update
    observed_at: datetime


class Live(Frozen):
    revision: int | None = None
    slurmctld: Literal["up", "down"] | None = None
    clustermgtd: str | None = None
    uncommitted_files: bool = False
    behind: dict[str, str] = Field(default_factory=dict)
    observed_at: datetime | None = None
    worker: Literal["online", "away"]
    paused: Pause | None = None


class UpdateFields(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: str
    cluster: str
    state: State = State.QUEUED
    outcome: Outcome | None = None
    revision: int | None = None  # set once the update is committed
    base_revision: int | None = None  # the one that was live when it was planned
    source: str = ""
    submitter: str = ""
    reason: str = ""
    submitted_at: datetime = Field(default_factory=utc_now)
    finished_at: datetime | None = None
    steps: list[StepStatus] = Field(default_factory=lambda: [StepStatus(name=s) for s in CHAIN])
    warnings: tuple[Finding, ...] = ()
    error: Error | None = None
    undone: tuple[str, ...] = ()
    next_commands: tuple[str, ...] = ()

    @property
    def is_final(self) -> bool:
        return self.state in FINAL_STATES

    def step(self, name: str) -> StepStatus:
        for step in self.steps:
            if step.name == name:
                return step
        raise KeyError(name)


class Status(UpdateFields):
    rollout: RolloutStatus | None = None
    live: Live


class HistoryEntry(Frozen):
    revision: int
    update_id: str | None  # None: adopted from the files on disk
    source: str
    submitter: str = ""
    reason: str = ""
    commit: str | None = None  # of the git checkout that it came from
    committed_at: datetime
    changes: tuple[str, ...] = ()
