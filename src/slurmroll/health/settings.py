"""The site file's `health`: what is done about each kind of finding, and within which limits."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from slurmroll.frozen import Frozen
from slurmroll.health.verdict import Action, Kind, Symptom
from slurmroll.rollout.settings import Count, Duration
from slurmroll.slurm import hostlist

DAY = 24 * 3600
ACTIONS: tuple[Action, ...] = get_args(Action)  # gentlest first

_USUAL: dict[Kind, Action] = {
    Kind.VANISHED: "replace",
    Kind.NODE_UNHEALTHY: "replace",
    Kind.CARD_UNHEALTHY: "replace",
    Kind.NEEDS_PERSON: "drain",
    Kind.CARD_NETWORK_UNHEALTHY: "drain",
    Kind.PRE_SEPARATE: "drain",
    Kind.CARD_PRE_SEPARATE: "drain",
}


class Rule(Frozen):
    action: Action
    # How jobs leave: after the grace period, at once, or only by ending.
    requeue: Literal["graceful", "forced", "never"] = "graceful"

    @model_validator(mode="before")
    @classmethod
    def _from_a_word(cls, given: Any) -> Any:
        return {"action": given} if isinstance(given, str) else given


class BreakerSettings(Frozen):
    count: Annotated[Count, Field(ge=1)] = 50
    percent: Annotated[
        float, Field(gt=0, le=100), BeforeValidator(lambda given: str(given).rstrip("% "))
    ] = 10
    floor: Annotated[Count, Field(ge=1)] = 2
    window: Annotated[Duration, Field(gt=0)] = 3600

    def limit(self, nodes: int) -> int:
        """How many nodes may be taken out before it trips."""
        return min(self.count, max(self.floor, int(nodes * self.percent / 100)))


def _host_list(given: str) -> str:
    hostlist.expand(given)
    return given


def _joined(given: object) -> object:
    return ",".join(map(str, given)) if isinstance(given, list) else given


class HealthSettings(Frozen):
    mode: Literal["record", "repair"] = "record"
    policy: dict[Kind, Rule] = Field(default_factory=dict)
    xids: dict[int, Kind] = Field(default_factory=dict)
    exclude: Annotated[str, BeforeValidator(_joined), AfterValidator(_host_list)] = ""
    grace: Duration = 900
    max_requeues: Count = 3
    quiet_period: Duration = 600
    max_repairs: Annotated[int, Field(ge=1, le=100)] = 3
    repair_window: Duration = 7 * DAY
    dismissal: Duration = DAY  # how long findings that a person overruled are not acted on
    breaker: BreakerSettings = Field(default_factory=BreakerSettings)

    @field_validator("policy")
    @classmethod
    def _spares_sound_hardware(cls, policy: dict[Kind, Rule]) -> dict[Kind, Rule]:
        for kind in (Kind.APPLICATION_ERROR, Kind.NOTICE):
            if kind in policy and policy[kind].action == "replace":
                raise ValueError(f"{kind} is no fault of the hardware, so it cannot replace it")
        return policy

    def rule_for(self, finding: Symptom) -> Rule:
        rule = self.policy.get(finding.kind) or Rule(action=_USUAL.get(finding.kind, "ignore"))
        if finding.at_most and ACTIONS.index(finding.at_most) < ACTIONS.index(rule.action):
            return Rule(action=finding.at_most)
        return rule
