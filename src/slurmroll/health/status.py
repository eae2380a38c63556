"""A node's health as clients see it."""

from pydantic import BaseModel, ConfigDict, Field, computed_field

from slurmroll.frozen import Frozen
from slurmroll.health.verdict import Action, Kind, State, Symptom, worst_state


class Finding(Symptom):
    source: str
    report: str  # the id of the report that first said so
    by: str = ""  # who sent that
    jobs: tuple[str, ...] | None = None
    first_seen: float
    last_seen: float
    set_aside: str = ""  # why it is not acted on
    revives_at: float = 0  # from then on, a report that repeats it counts again

    @property
    def key(self) -> tuple[str, str, str, Kind]:
        return self.source, self.check, self.device, self.kind

    @property
    def as_of(self) -> float:
        return self.last_seen if self.time is None else self.time

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kind, self.device, "from", self.source)))


class Deed(Frozen):
    at: float
    what: str
    report: str | None = None  # the one that caused it
    cause: str = ""


class NodeHealth(BaseModel):
    model_config = ConfigDict(defer_build=True)

    node: str
    last_report: float = 0
    findings: list[Finding] = Field(default_factory=list)  # worst first
    doubts: dict[str, str] = Field(default_factory=dict)  # by source, of its last report
    action: Action = "ignore"  # what the policy asks for
    withheld: str = ""  # why that is not done
    held: str = ""  # why it waits for a person
    phase: str = ""  # of its repair
    detail: str = ""
    history: list[Deed] = Field(default_factory=list)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def state(self) -> State:
        return worst_state(self.findings, unknown=bool(self.doubts))
