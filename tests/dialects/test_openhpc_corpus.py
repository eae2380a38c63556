"""Agreement with files that the OpenHPC role itself wrote, from the directory SLURMROLL_CORPUS."""

import json
import os
from collections import Counter

import pytest

from slurmroll.slurm.syntax import read_lines
from slurmroll_apps.cli import main
from tests.dialects.configs import ROOT

CORPUS = ROOT / os.environ.get("SLURMROLL_CORPUS", "../shared/corpus") / "openhpc"
__test__ = CORPUS.is_dir()

PATHS = {"sysconfig-slurmd.conf": "etc/sysconfig/slurmd"}

QUICK = ("old-groups-gpu-configless", "new-accounting-overrides")

RUN_TOGETHER = ("enable_configlessReturnToService", "enable_configless\nReturnToService")
# The role's faults: in which file, what it wrote, and what it meant.
FAULTS = {
    "old-groups-gpu-configless": ("slurm.conf", *RUN_TOGETHER),
    "old-extra-nodes-overlap": ("slurm.conf", *RUN_TOGETHER),
    "old-accounting-overrides": ("slurm.conf", "ClusterName=", "ReturnToService=2\nClusterName="),
    "new-gres": ("gres.conf", "AutoDetect=off", "AutoDetect=off\nNodeName=h[1-3] AutoDetect=nvml"),
}


def settings(text):
    lines, _ = read_lines("file", lambda _: text)
    return Counter(line.pairs for line in lines)


def pytest_generate_tests(metafunc):
    cases = sorted(path.parent for path in CORPUS.glob("*/facts.json"))
    marked = [
        pytest.param(case, id=case.name, marks=() if case.name in QUICK else pytest.mark.long)
        for case in cases
    ]
    metafunc.parametrize("case", marked)


def test_the_settings_owners_and_modes_are_the_roles(case, tmp_path, capsys):
    arguments = [case / "inventory", "--facts", case / "facts.json", "--out", tmp_path, "--json"]
    assert main(["render", *map(str, arguments)]) == 0
    made = json.loads(capsys.readouterr().out)

    faulty, wrong, right = FAULTS.get(case.name, (None, "", ""))
    for theirs in (case / "expected").glob("*/*"):
        ours = tmp_path / theirs.parent.name / PATHS.get(theirs.name, f"etc/slurm/{theirs.name}")
        expected = theirs.read_text()
        if theirs.name in PATHS:
            assert ours.read_text() == expected
        else:
            expected = expected.replace(wrong, right, 1) if theirs.name == faulty else expected
            assert settings(ours.read_text()) == settings(expected), theirs

    for host, expected in json.loads((case / "expected/files.json").read_text()).items():
        assert expected == {
            entry["path"]: {"type": kind} | {key: entry[key] for key in ("owner", "group", "mode")}
            for kind, entries in (("file", made["files"]), ("dir", made["directories"]))
            for entry in entries
            if entry["host"] == host
        }
