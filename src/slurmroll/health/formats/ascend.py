"""Huawei MindCluster's view of a node: its NPU cards, its switch and the host monitor NodeD."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import from_json

from slurmroll.documents.models import load_model
from slurmroll.documents.tree import Tree, quote, without_nulls
from slurmroll.errors import Refused
from slurmroll.health.formats.envelope import (
    Envelope,
    Foreign,
    Label,
    Moment,
    NodeName,
    Text,
)
from slurmroll.health.formats.limits import MAX_ITEMS, SHORT
from slurmroll.health.verdict import CardState, Kind, Scope, Symptom, Verdict

KEYS = frozenset(
    {"annotations", "labels", "vanished", "DeviceInfoCfg", "SwitchInfoCfg", "NodeInfo"}
)

_RESOURCES = ("huawei.com/Ascend910", "huawei.com/Ascend310", "huawei.com/Ascend310P")
_NODED, _SWITCH, _LABEL = "nodedNodeHealtyStatus", "NodeStatus", "nodeDEnable"  # sic
_NODED_KINDS = {"Healthy": None, "PreSeparate": Kind.PRE_SEPARATE, "UnHealthy": Kind.NODE_UNHEALTHY}
_SWITCH_KINDS = {
    "Healthy": None,
    "SubHealthy": Kind.SWITCH_SUBHEALTHY,
    "UnHealthy": Kind.NODE_UNHEALTHY,
}
# What a fault means for a card that no list calls faulty.
_UNLISTED_KINDS = {
    "NotHandleFault": Kind.NOTICE,
    "SubHealthFault": Kind.CARD_SUBHEALTHY,
    "PreSeparateNPU": Kind.CARD_PRE_SEPARATE,
    "FreeRestartNPU": Kind.NOTICE,
}
_ALWAYS_LISTED = (
    *("RestartRequest", "RestartBusiness", "RestartNPU"),
    *("SeparateNPU", "ManuallySeparateNPU"),
)
_CARD_NAMES = re.compile(r"[\sA-Za-z0-9_.,-]*")


def _decoded(given: object) -> object:
    """Kubernetes holds these documents as strings."""
    if not isinstance(given, str):
        return given
    try:
        return without_nulls(from_json(given.strip() or "null"))
    except ValueError:
        raise ValueError("must hold valid JSON") from None


def _card_list(text: str) -> str:
    names = text.split(",", MAX_ITEMS)
    if len(names) > MAX_ITEMS:
        raise ValueError(f"must name at most {MAX_ITEMS} cards")
    is_spaced = " " in text and any(" " in name.strip() for name in names)
    if is_spaced or not _CARD_NAMES.fullmatch(text) or max(map(len, names)) > 128:
        raise ValueError("must be card names with commas between them")
    return text


class _Fault(Foreign):
    npu_name: Label
    fault_type: Text = ""
    fault_handling: Text = ""
    fault_level: Text = ""
    large_model_fault_level: Text = ""
    fault_code: Text = ""

    @property
    def handling(self) -> str:
        return self.fault_handling or self.fault_level or self.large_model_fault_level


_Cards = Annotated[str, AfterValidator(_card_list)] | None
_Faults = Annotated[Annotated[tuple[_Fault, ...], SHORT] | None, BeforeValidator(_decoded)]


class _Annotations(Foreign):
    free_910: _Cards = Field(None, alias=_RESOURCES[0])
    free_310: _Cards = Field(None, alias=_RESOURCES[1])
    free_310p: _Cards = Field(None, alias=_RESOURCES[2])
    dead_910: _Cards = Field(None, alias=f"{_RESOURCES[0]}-Unhealthy")
    dead_310: _Cards = Field(None, alias=f"{_RESOURCES[1]}-Unhealthy")
    dead_310p: _Cards = Field(None, alias=f"{_RESOURCES[2]}-Unhealthy")
    cut_910: _Cards = Field(None, alias=f"{_RESOURCES[0]}-NetworkUnhealthy")
    cut_310: _Cards = Field(None, alias=f"{_RESOURCES[1]}-NetworkUnhealthy")
    cut_310p: _Cards = Field(None, alias=f"{_RESOURCES[2]}-NetworkUnhealthy")
    faults_910: _Faults = Field(None, alias=f"{_RESOURCES[0]}-Fault")
    faults_310: _Faults = Field(None, alias=f"{_RESOURCES[1]}-Fault")
    faults_310p: _Faults = Field(None, alias=f"{_RESOURCES[2]}-Fault")
    noded: str = Field("", alias=_NODED)
    switch: str = Field("", alias=_SWITCH)


class _Labels(Foreign):
    noded: str = Field("", alias=_LABEL)


class _Status(Foreign):
    NodeStatus: str = ""


class _DeviceInfo(Foreign):
    DeviceList: _Annotations
    UpdateTime: Moment | None = None


class _DeviceDocument(Foreign):
    DeviceInfo: _DeviceInfo


class _NodeDocument(Foreign):
    NodeInfo: _Status


class _Report(Envelope):
    node: NodeName
    annotations: _Annotations | None = None
    labels: _Labels | None = None
    vanished: bool = False
    # In place of the annotations, the documents that those are flattened from.
    DeviceInfoCfg: Annotated[_DeviceDocument | None, BeforeValidator(_decoded)] = None
    SwitchInfoCfg: Annotated[_Status | None, BeforeValidator(_decoded)] = None
    NodeInfo: Annotated[_NodeDocument | None, BeforeValidator(_decoded)] = None


@dataclass
class _Reading:
    findings: list[Symptom] = field(default_factory=list)
    covers: list[Scope] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cards: dict[str, CardState] = field(default_factory=dict)
    faults: list[dict[str, str]] = field(default_factory=list)
    unknown: bool = False

    def doubt(self, note: str) -> None:
        self.notes.append(note)
        self.unknown = True


def classify(tree: Tree) -> Verdict:
    report = load_model(_Report, tree)
    heading, reading = report.heading("ascend"), _Reading()
    has_documents = bool(report.DeviceInfoCfg or report.SwitchInfoCfg or report.NodeInfo)
    if report.annotations and has_documents:
        message = "cannot come with DeviceInfoCfg, SwitchInfoCfg or NodeInfo"
        raise Refused.because([tree.finding(("annotations",), "bad_value", message)])
    if not (report.annotations or has_documents or report.vanished):
        raise Refused.because([tree.finding(("annotations",), "missing_key", "is required")])
    if report.DeviceInfoCfg and report.time is None:
        heading["time"] = report.DeviceInfoCfg.DeviceInfo.UpdateTime or None

    annotations = report.annotations or _flattened(report)
    label = report.labels.noded.strip() if report.labels else ""
    _read_noded(reading, annotations.noded.strip(), label)
    _read_status(reading, "switch", _SWITCH, annotations.switch.strip(), _SWITCH_KINDS)
    if report.annotations or has_documents:
        _read_cards(reading, annotations)
    if report.vanished:
        reading.findings.insert(0, Symptom(kind=Kind.VANISHED, check="presence"))
        reading.covers.clear()
    elif reading.covers:
        reading.covers.append(("presence", None))
    return Verdict(**heading, **vars(reading))


def _flattened(report: _Report) -> _Annotations:
    cards = report.DeviceInfoCfg.DeviceInfo.DeviceList if report.DeviceInfoCfg else None
    statuses: dict[str, Any] = {
        "switch": report.SwitchInfoCfg.NodeStatus if report.SwitchInfoCfg else "",
        "noded": report.NodeInfo.NodeInfo.NodeStatus if report.NodeInfo else "",
    }
    return (cards or _Annotations.model_validate({})).model_copy(update=statuses)


def _read_noded(reading: _Reading, status: str, label: str) -> None:
    if label == "on":
        _read_status(reading, "noded", _NODED, status, _NODED_KINDS)
    elif status == "Healthy" or label:  # a report without the label may only have left it out
        reading.covers.append(("noded", None))
    if label != "on" and status not in ("", "Healthy"):
        reading.notes.append(f"{_NODED} is {quote(status)}, but the label {_LABEL} is not 'on'")


def _read_status(
    reading: _Reading, check: str, key: str, status: str, kinds: dict[str, Kind | None]
) -> None:
    """An empty status says nothing, so it clears nothing."""
    if status in kinds:
        reading.covers.append((check, None))
        if kind := kinds[status]:
            reading.findings.append(Symptom(kind=kind, check=check, message=f"{key} is {status}"))
    elif status:
        reading.doubt(f"{key} has the unknown value {quote(status)}; known: {', '.join(kinds)}")


def _read_cards(reading: _Reading, given: _Annotations) -> None:
    lists = (
        (given.free_910, given.free_310, given.free_310p),
        (given.dead_910, given.dead_310, given.dead_310p),
        (given.cut_910, given.cut_310, given.cut_310p),
    )
    free, dead, cut = map(_names, lists)
    reading.cards = dict.fromkeys((*free, *dead, *cut), "Healthy")
    reading.cards |= dict.fromkeys(cut, "NetworkUnhealthy")
    reading.cards |= dict.fromkeys(dead, "Unhealthy")
    is_complete = lists != ((None,) * 3,) * 3
    if not is_complete:
        reading.doubt(f"it lists no cards: there is no {_RESOURCES[0]}, nor one for 310 or 310P")

    found: dict[tuple[str, Kind], list[_Fault]] = {(card, Kind.CARD_UNHEALTHY): [] for card in dead}
    found |= {(card, Kind.CARD_NETWORK_UNHEALTHY): [] for card in cut}
    mismatched: set[str] = set()
    for fault in (*(given.faults_910 or ()), *(given.faults_310 or ()), *(given.faults_310p or ())):
        card, handling = fault.npu_name, fault.handling
        reading.faults.append(
            {
                "npu_name": card,
                "fault_type": fault.fault_type,
                "fault_code": fault.fault_code,
                "fault_handling": handling,
            }
        )
        kind = _UNLISTED_KINDS.get(handling, Kind.NOTICE)
        if handling not in _UNLISTED_KINDS and handling not in _ALWAYS_LISTED:
            reading.doubt(f"{card} has the unknown fault_handling {quote(handling)}")
            is_complete = False
        if (card in dead or card in cut) and kind is not Kind.CARD_SUBHEALTHY:
            kind = Kind.CARD_UNHEALTHY if card in dead else Kind.CARD_NETWORK_UNHEALTHY
        is_listed = card in dead or (card in cut and fault.fault_type != "CardUnhealthy")
        if handling in _ALWAYS_LISTED and not is_listed:
            lists_it = "only the network's list" if card in cut else "no faulty list"
            reading.notes.append(f"mismatch: {card} has the fault {handling}, but is in {lists_it}")
            mismatched.add(card)
        found.setdefault((card, kind), []).append(fault)

    reading.findings += (
        Symptom(
            kind=kind,
            check="cards",
            device=card,
            code=",".join(filter(None, (fault.fault_code for fault in faults))),
            message=", ".join(dict.fromkeys(fault.handling for fault in faults))
            + (" (mismatch: the card is not listed as unhealthy)" if card in mismatched else ""),
        )
        for (card, kind), faults in found.items()
    )
    if is_complete and not mismatched:
        reading.covers.append(("cards", None))


def _names(lists: tuple[str | None, ...]) -> list[str]:
    return ",".join(filter(None, lists)).replace(",", " ").split()
