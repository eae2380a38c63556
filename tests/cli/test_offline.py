import stat

import jsonschema
import pytest

from tests.cli.running import CONFIG, INSTANCE_TYPES, json_of, packages_loaded_by, slurmroll
from tests.dialects.directories import SLURM_CONF, SLURMDBD_CONF, etc

PARTITION = "opt/slurm/etc/pcluster/slurm_parallelcluster_cpu_partition.conf"


def edited(tmp_path, *replacements):
    text = CONFIG.read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path = tmp_path / "edited.yaml"
    path.write_text(text)
    return path


def test_a_valid_configuration_may_come_through_a_pipe():
    done = slurmroll("validate", "/dev/stdin", "--json", stdin=CONFIG.read_text())

    assert json_of(done) == {"valid": True, "findings": []}


def test_validate_gives_every_finding_with_its_line(run, tmp_path):
    config = edited(tmp_path, ("MinCount", "MinCont"), ("MaxJobCount", "SlurmctldHost"))

    text, report = run("validate", config), json_of(run("validate", config, "--json"), 2)

    assert not report["valid"]
    assert [finding["line"] for finding in report["findings"]] == [15, 26]
    assert text.returncode == 2
    assert f"{config}:26: error: " in text.stdout
    assert "did you mean MinCount?" in text.stdout
    assert "2 errors" in text.stdout


def test_render_writes_under_host_and_path(run, tmp_path):
    done = run("render", CONFIG, "--instance-types", INSTANCE_TYPES, "--out", tmp_path, "--json")

    written = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert {file["written"] for file in json_of(done)["files"]} == set(map(str, written))
    partition = tmp_path / "head-node" / PARTITION
    assert "MaxTime=12:00:00" in partition.read_text()
    assert stat.S_IMODE(partition.stat().st_mode) == 0o644


def test_render_follows_the_site_file_but_stays_inside_its_folder(run, tmp_path):
    site, out = tmp_path / "site.yaml", tmp_path / "a/b/out"
    site.write_text(
        "cluster: lab\nslurm: {etc_dir: /../../etc}\n"
        "parallelcluster: {head_hostname: boss, head_ip: 192.0.2.7}\n"
    )

    done = run("render", CONFIG, "--instance-types", INSTANCE_TYPES, "--site", site, "--out", out)

    assert done.returncode == 0
    text = (out / "boss/etc/slurm_parallelcluster.conf").read_text()
    assert "SlurmctldHost=boss(192.0.2.7)" in text


def test_render_writes_nothing_when_it_refuses(run, tmp_path):
    done = run("render", CONFIG, "--out", tmp_path / "out")

    assert done.returncode == 2
    assert "--instance-types" in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("fleet", "allowed"), [("running", False), ("stopped", True)])
def test_diff_exits_0_whatever_the_verdict(run, tmp_path, fleet, allowed):
    new = edited(tmp_path, ("MaxCount: 8", "MaxCount: 4"))

    verdict = json_of(run("diff", CONFIG, new, "--fleet", fleet, "--json"))
    text = run("diff", CONFIG, new, "--fleet", fleet)

    assert verdict["allowed"] is allowed
    assert [(c["currentValue"], c["requestedValue"]) for c in verdict["changeSet"]] == [(8, 4)]
    assert text.returncode == 0
    assert "8 -> 4" in text.stdout
    assert ("would not allow" in text.stdout) is not allowed


def test_the_schema_accepts_a_request_and_rejects_a_stray_field(run):
    validator = jsonschema.Draft202012Validator(json_of(run("schema")))
    request = {"cluster": "lab", "config": CONFIG.read_text()}

    assert validator.is_valid(request)
    assert not validator.is_valid(request | {"kill": True})


def test_a_slurm_conf_alone_is_refused_for_its_directory(run, tmp_path):
    done = run("validate", etc(tmp_path) / "slurm.conf")

    assert done.returncode == 2
    assert "give the directory that holds it" in done.stdout


def test_a_directory_is_validated_rendered_and_compared(run, tmp_path):
    old = etc(tmp_path / "old", {"slurmdbd.conf": SLURMDBD_CONF})
    new = etc(tmp_path / "new", {"slurm.conf": f"{SLURM_CONF}KillWait=9\n"})

    assert json_of(run("validate", old, "--json")) == {"valid": True, "findings": []}
    assert run("render", old, "--out", tmp_path / "out").returncode == 0
    written = tmp_path / "out/head/etc/slurm/slurmdbd.conf"
    assert (written.read_text(), written.stat().st_mode & 0o777) == (SLURMDBD_CONF, 0o600)
    assert json_of(run("diff", old, new, "--json"))["changeSet"] == [
        {"parameter": "KillWait", "currentValue": None, "requestedValue": "9"},
        {
            "parameter": "/etc/slurm/slurmdbd.conf",
            "currentValue": "present",
            "requestedValue": None,
        },
    ]


@pytest.mark.parametrize(
    "args",
    [["--help"], ["validate", CONFIG], ["diff", CONFIG, CONFIG]],
    ids=["help", "validate", "diff"],
)
def test_offline_commands_load_neither_redis_nor_celery(args):
    loaded = packages_loaded_by(*args)

    assert "click" in loaded
    assert not loaded & {"redis", "celery", "kombu"}
