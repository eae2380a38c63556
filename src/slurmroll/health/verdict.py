"""What one report says about one node, whatever its format."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from slurmroll.frozen import Frozen

CardState = Literal["Healthy", "NetworkUnhealthy", "Unhealthy"]
Action = Literal["ignore", "drain", "requeue", "replace"]
Message = Annotated[str, AfterValidator(lambda text: text.strip()[:300])]
# A check and a device. None stands for any, and the device "" for the node as a whole.
Scope = tuple[str | None, str | None]


class State(StrEnum):
    """Worst first."""

    NODE_UNHEALTHY = "NodeUnhealthy"
    CARD_UNHEALTHY = "CardUnhealthy"
    CARD_NETWORK_UNHEALTHY = "CardNetworkUnhealthy"
    PRE_SEPARATE = "PreSeparate"
    UNKNOWN = "Unknown"
    HEALTHY = "Healthy"


class Kind(StrEnum):
    """What the site's policy maps to an action. Worst first."""

    VANISHED = "Vanished"
    NODE_UNHEALTHY = "NodeUnhealthy"
    CARD_UNHEALTHY = "CardUnhealthy"
    NEEDS_PERSON = "NeedsPerson"
    CARD_NETWORK_UNHEALTHY = "CardNetworkUnhealthy"
    PRE_SEPARATE = "PreSeparate"
    CARD_PRE_SEPARATE = "CardPreSeparate"
    CARD_SUBHEALTHY = "CardSubHealthy"
    SWITCH_SUBHEALTHY = "SwitchSubHealthy"
    APPLICATION_ERROR = "ApplicationError"
    NOTICE = "Notice"


MILDNESS = {kind: rank for rank, kind in enumerate(Kind)}
_STATES = tuple(State)
_STATE_OF = {
    Kind.VANISHED: State.NODE_UNHEALTHY,
    Kind.NODE_UNHEALTHY: State.NODE_UNHEALTHY,
    Kind.CARD_UNHEALTHY: State.CARD_UNHEALTHY,
    Kind.CARD_NETWORK_UNHEALTHY: State.CARD_NETWORK_UNHEALTHY,
    Kind.PRE_SEPARATE: State.PRE_SEPARATE,
}


class Symptom(Frozen):
    kind: Kind
    check: str = ""
    device: str = ""
    code: Message = ""
    message: Message = ""
    at_most: Action | None = None  # a report may ask for less than the policy, never for more
    # For a line of a log, which has its own time and may be sent again and again.
    time: float | None = None
    event: str | None = None

    @property
    def state(self) -> State:
        if self.kind is Kind.NEEDS_PERSON:
            return State.CARD_UNHEALTHY if self.device else State.NODE_UNHEALTHY
        return _STATE_OF.get(self.kind, State.HEALTHY)

    def is_in(self, scope: Scope) -> bool:
        return scope[0] in (None, self.check) and scope[1] in (None, self.device)


class Verdict(Frozen):
    node: str = ""  # some formats do not name it
    source: str
    id: str | None = None
    time: float | None = None
    jobs: tuple[str, ...] | None = None  # those that the fault hits, if the reporter knows
    findings: tuple[Symptom, ...] = ()
    # Within these, the source's earlier findings are gone unless the report repeats them.
    covers: tuple[Scope, ...] = ()
    unknown: bool = False  # what it says is not enough to call the node healthy
    notes: tuple[Message, ...] = ()
    cards: dict[str, CardState] = Field(default_factory=dict)
    faults: tuple[dict[str, str], ...] = ()  # Ascend's fault list

    @property
    def state(self) -> State:
        return worst_state(self.findings, unknown=self.unknown)

    @property
    def fault_node(self) -> bool:
        return _STATES.index(self.state) < _STATES.index(State.PRE_SEPARATE)

    def has(self, kind: Kind) -> bool:
        return any(finding.kind is kind for finding in self.findings)

    def summary(self) -> dict[str, Any]:
        shown = {"kind", "check", "device", "code", "message"}
        faulty = [card for card, state in self.card_states().items() if state != "Healthy"]
        return {
            "node": self.node or None,
            "source": self.source,
            "state": self.state.value,
            "fault_node": self.fault_node,
            "card_subhealth": self.has(Kind.CARD_SUBHEALTHY),
            "switch_subhealth": self.has(Kind.SWITCH_SUBHEALTHY),
            "cards": self.card_states(),
            "faulty_cards": faulty,
            "faulty_card_ids": sorted({n for n in map(_number_of, faulty) if n is not None}),
            "faults": list(self.faults),
            "findings": [f.model_dump(mode="json", include=shown) for f in self.findings],
            "notes": list(self.notes),
        }

    def card_states(self) -> dict[str, CardState]:
        cards = dict(self.cards)
        for finding in self.findings:
            if finding.device and finding.state is State.CARD_UNHEALTHY:
                cards[finding.device] = "Unhealthy"
            elif finding.device and finding.state is State.CARD_NETWORK_UNHEALTHY:
                is_dead = cards.get(finding.device) == "Unhealthy"
                cards[finding.device] = "Unhealthy" if is_dead else "NetworkUnhealthy"
        return cards


def worst_state(findings: Iterable[Symptom], *, unknown: bool = False) -> State:
    otherwise = State.UNKNOWN if unknown else State.HEALTHY
    return min([otherwise, *(finding.state for finding in findings)], key=_STATES.index)


def _number_of(card: str) -> int | None:
    name, _, number = card.partition("-")
    return int(number) if name and number.isascii() and number.isdigit() else None
