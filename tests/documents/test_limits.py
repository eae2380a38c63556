"""Input past a limit is refused by a real process, under a cap on memory and processor time."""

import resource
import subprocess
import sys
from pathlib import Path

import pytest

from slurmroll.documents import MAX_BYTES
from slurmroll_apps.demo.terminal import SLURMROLL

EXAMPLE = Path(__file__).parents[2] / "examples/cluster.yaml"
ROOM = MAX_BYTES - 100
READ_CHANGE_SET = """
import sys
from slurmroll import dialects, documents, errors
config, change_set = map(documents.read_document, sys.argv[1:])
inputs = dialects.inputs_from(config)
try:
    dialects.transition(None, inputs, dialects.offline_site(inputs), change_set=change_set)
except errors.Refused as refused:
    print(refused)
    sys.exit(2)
"""
COMMANDS = {
    "config": [*SLURMROLL, "validate"],
    "site": [*SLURMROLL, "list", "--site"],
    "storage": [*SLURMROLL, "validate", EXAMPLE, "--storage-data"],
    "types": [*SLURMROLL, "validate", EXAMPLE, "--instance-types"],
    "changes": [sys.executable, "-c", READ_CHANGE_SET, EXAMPLE],
}


def aliases(first, layout):
    levels = (f"a{n + 1}: &a{n + 1} {layout % ','.join([f'*a{n}'] * 9)}\n" for n in range(30))
    return f"a0: &a0 {first}\n{''.join(levels)}"


def keys(count):
    return ",".join(f'"k{number}":1' for number in range(count))


# The text, made only when it is needed, and words of the refusal.
YAML = {
    "size": (lambda: "#" * (MAX_BYTES + 1), "16 MiB"),
    "aliases": (lambda: aliases("[x]", "[%s]"), "aliases expanded"),
    "merges": (lambda: aliases("{x: 1}", "{<<: [%s]}"), "aliases expanded"),
    "many merges": (lambda: "<<: {}\n" * 60_000, "100,000 values"),
    "nesting": (lambda: "- " * (ROOM // 2), "40 levels"),
    "one long text": (lambda: "a: " + "x" * ROOM, "100,000 values"),
}
JSON = {
    "nesting": (lambda: "[" * 900_000, "nested too deeply"),
    "values": (lambda: "[" + "{}," * (ROOM // 3) + "1]", "1,000,000 values"),
    "digits": (lambda: "1" * ROOM, "too many digits"),
}
CASES = {
    **{(kind, name): case for kind in ("config", "site", "storage") for name, case in YAML.items()},
    **{(kind, name): case for kind in ("types", "changes") for name, case in JSON.items()},
    ("types", "gpus"): (
        lambda: '{"c5.xlarge": {"GpuInfo": {"Gpus": [%s1]}}}' % ("1," * 900_000),
        "900,001 errors",
    ),
    ("changes", "entries"): (lambda: '{"changeSet": [%s{}]}' % ("{}," * 400_000), "10,000 items"),
    ("changes", "errors"): (lambda: '{"changeSet": [{' + keys(400_000) + "}]}", "400,002 errors"),
}
QUICK = [("site", "merges"), ("config", "many merges"), ("types", "values")]


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (512 * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.parametrize(
    ("kind", "name"),
    [pytest.param(*case, marks=() if case in QUICK else pytest.mark.long) for case in CASES],
)
def test_it_is_refused_within_512_mib_and_ten_seconds(tmp_path, kind, name):
    text, words = CASES[kind, name]
    path = tmp_path / "input"
    path.write_text(text())

    done = subprocess.run([*COMMANDS[kind], path], capture_output=True, text=True, preexec_fn=cap)
    path.unlink()

    assert done.returncode == 2, done.stderr
    assert words in done.stdout + done.stderr
