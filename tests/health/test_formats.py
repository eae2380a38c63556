"""The other formats, files as people save them, and reports that must be refused."""

import json
import random

import pytest

from slurmroll import Refused
from slurmroll.health.formats import classify, limits
from slurmroll.health.formats.xid import remapped
from slurmroll.health.records import Record
from slurmroll.health.verdict import Kind, Verdict
from tests.health.samples import NODE, R, ascend, dcgm, dead_card, generic, nvsentinel, xid

OBJECTS = [dead_card(), dcgm("Pass", ("Fail", 2)), nvsentinel(), generic(device="GPU-1")]


def found(report):
    return [(finding.kind, finding.device) for finding in classify(report).findings]


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        ("Fail", "CardUnhealthy"),
        ("Warn", "CardSubHealthy"),
        (("Fail", 1), "CardSubHealthy"),
        (("Fail", 2), "CardUnhealthy"),
        (("Fail", 4), "NeedsPerson"),
        (("Fail", 5), "NeedsPerson"),
        (("Fail", 6), "CardUnhealthy"),
    ],
)
def test_every_result_of_dcgm_is_read(result, kind):
    assert found(dcgm("Pass", "Skip", result)) == [(kind, "GPU-2")]


def test_older_dcgm_and_a_failed_deployment_test():
    results = [{"gpu_ids": "0,1", "status": "FAIL", "warnings": "persistence mode is off"}]
    category = {"category": "Deployment", "tests": [{"name": "Persistence", "results": results}]}

    findings = found({"DCGM GPU Diagnostic": {"test_categories": [category]}})

    assert findings == [("NeedsPerson", "GPU-0"), ("NeedsPerson", "GPU-1")]


@pytest.mark.parametrize(
    "report", [dcgm("Skip", "Not Run"), {"DCGM Diagnostic": {"runtime_error": "no hostengine"}}]
)
def test_a_diagnostic_that_did_not_run_is_neither_fault_nor_recovery(report):
    verdict = classify(report)

    assert (verdict.state, verdict.findings, verdict.covers) == ("Unknown", (), ())


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        (xid(79), "NodeUnhealthy"),
        (xid(48), "CardUnhealthy"),
        (xid(119), "CardUnhealthy"),
        (xid(74), "CardNetworkUnhealthy"),
        (xid(145, said="RLW Nonfatal XC0"), "Notice"),
        (xid(154, said="GPU recovery action changed from 0x1 (Reset) to 0x0 (None)"), "Notice"),
        (xid(13), "ApplicationError"),
        (xid(63), "Notice"),
        (xid(54), "NeedsPerson"),
    ],
)
def test_xids(line, kind):
    assert found(f"[ 1.0] usb 1-1: new device\n{line}") == [(kind, "0000:3b:00")]


def test_an_unknown_xid_is_unknown_until_the_site_maps_it():
    verdict = classify(xid(999, stamp="Jan  4 10:00:00 gpu-7 kernel:"))

    assert (verdict.node, verdict.state) == ("gpu-7", "Unknown")
    assert remapped(verdict, {999: Kind.CARD_UNHEALTHY}).state == "CardUnhealthy"
    assert remapped(verdict, {999: Kind.NOTICE}).state == "Healthy"


@pytest.mark.parametrize(
    "line", [xid(79).replace(" ", "\xa0"), xid(79).replace("NVRM: ", "\x1b[33mNVRM: \x1b[0m")]
)
def test_a_pasted_or_coloured_line_means_the_same(line):
    assert classify(line) == classify(xid(79))


def test_typed_words_and_numbers_mean_the_same():
    assert classify(generic(state=" notice ", jobs=[7.0])) == classify(
        generic(state="Notice", jobs=["7"])
    )


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_every_line_of_a_log_is_read(ending):
    log = (xid(13) + "x" * 5000 + xid(79)).replace("\n", ending)

    assert [kind for kind, _ in found(log)] == ["ApplicationError", "NodeUnhealthy"]


@pytest.mark.parametrize(
    ("fields", "kind", "at_most"),
    [
        ({}, "CardUnhealthy", None),
        ({"recommendedAction": 25}, "NodeUnhealthy", None),
        ({"recommendedAction": "CONTACT_SUPPORT"}, "NeedsPerson", None),
        ({"recommendedAction": "NOVEL"}, "NeedsPerson", None),
        ({"isFatal": False}, "CardSubHealthy", None),
        ({"isFatal": False, "quarantineOverrides": {"force": True}}, "PreSeparate", None),
        ({"drainOverrides": {"skip": True}}, "CardUnhealthy", "drain"),
        ({"quarantineOverrides": {"skip": True}}, "CardUnhealthy", "ignore"),
        ({"processingStrategy": "STORE_ONLY"}, "CardUnhealthy", "ignore"),
    ],
)
def test_nvsentinel(fields, kind, at_most):
    [finding] = classify(nvsentinel(**fields)).findings

    assert (finding.kind, finding.device, finding.at_most) == (kind, "GPU-3", at_most)


def with_annotation(key, value):
    report = ascend()
    report["annotations"][key] = value
    return report


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


MALFORMED = {
    f"{R}-Fault: must hold valid JSON": with_annotation(f"{R}-Fault", "[{"),
    f"{R}-Fault[0].npu_name: is required": with_annotation(f"{R}-Fault", "[{}]"),
    f"{R}-Unhealthy: must be card names": with_annotation(f"{R}-Unhealthy", "a-1;a-2"),
    "annotations: must be a mapping": {"node": NODE, "annotations": []},
    "did you mean labels": ascend(lables={}),
    "node: is required": {"annotations": {}},
    "node: must be the name of one": generic("q-[1-4]"),
    "did you mean Healthy": generic(state="Helthy"),
    "time: must not lie in the future": generic(time=1_700_000_000_000),
    "time: must have a time zone": generic(time="2026-01-01T10:00:00"),
    "jobs[0]: must be a Slurm job id": generic(jobs=["--all"]),
    "device: must be 1 to 128 printable": generic(device="a\nb"),
    "message: holds what JSON cannot": '{"node": "a", "state": "Notice", "message": "\\ud800"}',
    "results[0].status": dcgm("Fine"),
    "isFatal: must be true or false": nvsentinel(isFatal="very"),
    "'state' is set twice": '{"node": "a", "state": "Healthy", "state": "Vanished"}',
    "report:2: ": xid(13) + "NVRM: Xid (PCI:0000:3b",
    "send each node's apart": xid(13, "a kernel:") + xid(13, "b kernel:"),
    "is no health report": json.dumps([generic()]),
    "larger than 1 MiB": generic(message="x" * limits.MAX_JSON_BYTES),
    "larger than 16 MiB": xid(13) * 300_000,
    "metadata[0][0]: is nested deeper than 32": nvsentinel(metadata=nested(limits.MAX_DEPTH + 1)),
    "nested too deeply": "[" * 100_000,
    "more than 1024 results": "".join(map(xid, range(2000))),
    "at most 256 cards": with_annotation(R, "a," * 300),
}


@pytest.mark.parametrize("message", MALFORMED)
def test_a_malformed_report_is_refused_by_its_field(message):
    with pytest.raises(Refused) as refusal:
        classify(MALFORMED[message])

    assert message in str(refusal.value)


def test_a_damaged_report_is_refused_or_can_be_stored():
    chance, odd = (
        random.Random(6),
        [None, True, -1, 1e999, 10**30, "", "\0", "\udc80", [], {}, [[]]],
    )

    def damaged(value):
        if not isinstance(value, dict | list) or not value or chance.random() < 0.15:
            return chance.choice([*odd, *OBJECTS])
        if isinstance(value, list):
            return [damaged(value[0]), *value[1:]]
        key = chance.choice([*value, "time", "id"])
        return value | {key: damaged(value.get(key))}

    stored = 0
    for _ in range(2000):
        try:
            verdict = classify(damaged(chance.choice(OBJECTS)))
        except Refused as error:
            assert str(error).encode()
            continue
        record = Record(node=NODE)
        record.absorb(Verdict.model_validate_json(verdict.model_dump_json()), "1-0", "me", 1)
        assert Record.model_validate_json(record.model_dump_json(exclude={"state"})) == record
        stored += 1
    assert 100 < stored < 1900


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("report", [*OBJECTS, xid(79)], ids=range(5))
def test_files_as_people_save_them(run, tmp_path, report, encoding):
    text = report if isinstance(report, str) else json.dumps(report, indent="\t")
    (tmp_path / "report").write_text(f"\n{text}\n\n", encoding, newline="\r\n")

    result = run("health", "classify", tmp_path / "report", "--json")

    assert json.loads(result.stdout) == classify(report).summary() | {"action": "replace"}


def test_a_reports_text_cannot_steer_the_terminal(run, tmp_path):
    (tmp_path / "report").write_text(json.dumps(generic(message="a\x1b[2J\nHealthy\u202e")))

    assert r"a\x1b[2J\nHealthy\u202e" in run("health", "classify", tmp_path / "report").stdout
