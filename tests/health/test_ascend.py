"""The Ascend classifier, against a table of its rules that shares no code with it."""

import json
from itertools import product

import pytest

from slurmroll.health.formats import classify
from tests.health.samples import NODE, R, ascend, cards, fault

LABELS = ("on", "off", "On", None)
NODED = ("Healthy", "PreSeparate", "UnHealthy", "", "Unhealthy", None)
SWITCH = ("Healthy", "SubHealthy", "UnHealthy", "", "Unhealthy", None)
HANDLINGS = (
    *("NotHandleFault", "SubHealthFault", "PreSeparateNPU", "RestartRequest", "RestartBusiness"),
    *("FreeRestartNPU", "RestartNPU", "SeparateNPU", "ManuallySeparateNPU", "Novel", None),
)
CHIPS = ("Ascend910", "Ascend310", "Ascend310P")
# Whether a card is in the list of free cards, of unhealthy ones, and of those without a network.
PLACES = tuple(product((False, True), repeat=3))


def check(label, noded, switch, places, handling, chip="Ascend910"):
    """The fault entry is about the first card."""
    key, names = f"huawei.com/{chip}", [cards(number, chip=chip) for number in range(len(places))]
    free, dead, cut = ([n for n, at in zip(names, places, strict=True) if at[i]] for i in range(3))
    annotations = {
        key: ",".join(free),
        f"{key}-Unhealthy": ",".join(dead),
        f"{key}-NetworkUnhealthy": ",".join(cut),
        f"{key}-Fault": json.dumps([fault(0, handling, chip)] if handling else []),
        "nodedNodeHealtyStatus": noded,
        "NodeStatus": switch,
    }
    report = {
        "node": NODE,
        "annotations": {name: text for name, text in annotations.items() if text is not None},
        "labels": {"nodeDEnable": label} if label else {},
    }
    noded = noded if label == "on" else None
    rows = [
        ("NodeUnhealthy", "UnHealthy" in (noded, switch)),
        ("CardUnhealthy", dead),
        ("CardNetworkUnhealthy", cut),
        ("PreSeparate", noded == "PreSeparate"),
        ("Unknown", "Unhealthy" in (noded, switch) or handling == "Novel"),
        ("Healthy", True),
    ]
    state = next(state for state, holds in rows if holds)
    expected = {
        "state": state,
        "fault_node": state.endswith("Unhealthy"),
        "card_subhealth": handling == "SubHealthFault",
        "switch_subhealth": switch == "SubHealthy",
        "cards": {
            card: "Unhealthy" if card in dead else "NetworkUnhealthy" if card in cut else "Healthy"
            for card in free + dead + cut
        },
        "faulty_card_ids": [number for number, card in enumerate(names) if card in dead + cut],
        "faults": [fault(0, handling, chip)] if handling else [],
    }

    shown = classify(report).summary()

    assert {name: shown[name] for name in expected} == expected, report
    assert list(shown["cards"]) == list(expected["cards"])
    for kind, listed in (("CardUnhealthy", dead), ("CardNetworkUnhealthy", cut)):
        assert [f["device"] for f in shown["findings"] if f["kind"] == kind] == listed


def test_every_combination_for_one_card():
    for label, noded, switch, place, handling in product(LABELS, NODED, SWITCH, PLACES, HANDLINGS):
        check(label, noded, switch, [place], handling)


def test_every_placing_of_two_cards_of_each_chip():
    for *places, handling, chip in product(PLACES, PLACES, HANDLINGS, CHIPS):
        check("on", "Healthy", "Healthy", places, handling, chip)


@pytest.mark.long
@pytest.mark.parametrize("chip", CHIPS)
def test_every_combination_for_two_cards(chip):
    inputs = product(LABELS, NODED, SWITCH, PLACES, PLACES, HANDLINGS)
    for label, noded, switch, *places, handling in inputs:
        check(label, noded, switch, places, handling, chip)


def test_a_report_without_cards_is_unknown_and_clears_nothing():
    verdict = classify({"node": NODE, "annotations": {}, "labels": {}})

    assert (verdict.state, verdict.fault_node, verdict.covers) == ("Unknown", False, ())


def test_names_are_trimmed_and_further_keys_are_accepted():
    entry = fault(2, "SeparateNPU") | {"fault_time_and_level_map": {"80E18402": {}}}
    report = ascend(faults=[entry], switch=" SubHealthy ")
    report["annotations"] |= {f"{R}-Unhealthy": " Ascend910-2 , ", f"{R}-Recovering": ""}

    shown = classify(report).summary()

    assert (shown["faulty_cards"], shown["switch_subhealth"]) == (["Ascend910-2"], True)
    assert shown["findings"][-1]["code"] == "80E18402"


@pytest.mark.parametrize(("cut", "state"), [([], "Healthy"), ([2], "CardNetworkUnhealthy")])
def test_an_isolated_card_that_is_not_listed_so_is_reported_and_is_no_all_clear(cut, state):
    verdict = classify(ascend(cut=cut, faults=[fault(2, "SeparateNPU")]))

    assert verdict.state == state and "mismatch: Ascend910-2" in verdict.notes[0]
    assert "mismatch" in verdict.findings[0].message  # which is what `health list` shows
    assert ("cards", None) not in verdict.covers


@pytest.mark.parametrize(("label", "clears"), [("off", True), ("false", True), ("", False)])
def test_any_other_label_than_on_withdraws_what_noded_said(label, clears):
    report = ascend(noded="UnHealthy") | {"labels": {"nodeDEnable": label}}

    assert (("noded", None) in classify(report).covers) == clears


def test_a_vanished_node_is_unhealthy_whatever_it_last_said():
    for report in ({"node": NODE, "vanished": True}, ascend(vanished=True)):
        verdict = classify(report)

        assert (verdict.state, verdict.fault_node, verdict.covers) == ("NodeUnhealthy", True, ())


def test_the_three_documents_mean_the_same_as_their_annotations():
    flat = ascend(dead=[2], noded="PreSeparate", switch="SubHealthy")
    devices = {key: text for key, text in flat["annotations"].items() if key.startswith(R)}
    documents = {
        "node": NODE,
        "labels": flat["labels"],
        "DeviceInfoCfg": json.dumps({"DeviceInfo": {"DeviceList": devices, "UpdateTime": 1700}}),
        "SwitchInfoCfg": json.dumps({"FaultCode": [], "NodeStatus": "SubHealthy"}),
        "NodeInfo": {"NodeInfo": {"FaultDevList": None, "NodeStatus": "PreSeparate"}},
    }

    assert classify(documents) == classify(flat | {"time": 1700})
