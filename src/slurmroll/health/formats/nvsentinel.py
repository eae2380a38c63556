"""An NVSentinel health event, as JSON. Protobuf leaves out fields that are false or zero."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from slurmroll.documents.models import load_model
from slurmroll.documents.tree import Tree, quote
from slurmroll.health.formats.envelope import Foreign, Label, Moment, NodeName, Text
from slurmroll.health.formats.limits import SHORT
from slurmroll.health.verdict import Action, Kind, Symptom, Verdict

KEYS = frozenset({"nodeName", "checkName", "isHealthy", "isFatal"})

_RECOMMENDED = (
    ("NONE", 0, Kind.NEEDS_PERSON),
    ("COMPONENT_RESET", 2, Kind.CARD_UNHEALTHY),
    ("CONTACT_SUPPORT", 5, Kind.NEEDS_PERSON),
    ("RUN_FIELDDIAG", 6, Kind.NEEDS_PERSON),
    ("RESTART_VM", 15, Kind.NODE_UNHEALTHY),
    ("RESTART_BM", 24, Kind.NODE_UNHEALTHY),
    ("REPLACE_VM", 25, Kind.NODE_UNHEALTHY),
    ("RUN_DCGMEUD", 26, Kind.NEEDS_PERSON),
    ("CUSTOM", 27, Kind.NEEDS_PERSON),
    ("UNKNOWN", 99, Kind.NEEDS_PERSON),
)
_FATAL_KINDS = {key: kind for name, number, kind in _RECOMMENDED for key in (name, str(number))}
_Strategy = Literal["UNSPECIFIED", "EXECUTE_REMEDIATION", "STORE_ONLY", "STORE_AND_ANALYSE"]


class _Entity(Foreign):
    entityType: Label
    entityValue: Label


class _Overrides(Foreign):
    force: bool = False
    skip: bool = False


class _Event(Foreign):
    nodeName: NodeName
    agent: Label = "nvsentinel"
    checkName: Label
    componentClass: Text = ""
    isFatal: bool = False
    isHealthy: bool = False
    message: Text = ""
    errorCode: Annotated[tuple[Text, ...], SHORT] = ()
    entitiesImpacted: Annotated[tuple[_Entity, ...], SHORT] = ()
    recommendedAction: Text = "NONE"
    processingStrategy: _Strategy = "EXECUTE_REMEDIATION"
    quarantineOverrides: _Overrides = Field(default_factory=_Overrides)
    drainOverrides: _Overrides = Field(default_factory=_Overrides)
    generatedTimestamp: Moment | None = None
    id: Annotated[Label | None, BeforeValidator(lambda given: given or None)] = None


def classify(tree: Tree) -> Verdict:
    event = load_model(_Event, tree)
    verdict = Verdict(
        node=event.nodeName, source=event.agent, id=event.id, time=event.generatedTimestamp or None
    )
    devices = [f"{entity.entityType}-{entity.entityValue}" for entity in event.entitiesImpacted]
    is_only_stored = event.processingStrategy.startswith("STORE")
    if event.isHealthy and event.isFatal:
        return verdict.model_copy(
            update={"unknown": True, "notes": ("isHealthy and isFatal are both true",)}
        )
    if event.isHealthy:
        covers = tuple((event.checkName, d) for d in devices) or ((event.checkName, None),)
        return verdict.model_copy(update={"covers": () if is_only_stored else covers})

    at_most: Action | None = "drain" if event.drainOverrides.skip else None
    findings = tuple(
        Symptom(
            kind=_kind_of(event),
            check=event.checkName,
            device=device,
            code=",".join(event.errorCode),
            message=event.message,
            at_most="ignore" if is_only_stored or event.quarantineOverrides.skip else at_most,
        )
        for device in devices or [""]
    )
    note = f"recommendedAction has the unknown value {quote(event.recommendedAction)}"
    notes = () if event.recommendedAction in _FATAL_KINDS else (note,)
    return verdict.model_copy(update={"findings": findings, "notes": notes})


def _kind_of(event: _Event) -> Kind:
    if event.isFatal:
        return _FATAL_KINDS.get(event.recommendedAction, Kind.NEEDS_PERSON)
    if event.quarantineOverrides.force:
        return Kind.PRE_SEPARATE
    return Kind.CARD_SUBHEALTHY if event.componentClass == "GPU" else Kind.NOTICE
