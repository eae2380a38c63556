"""Agreement with files that ParallelCluster itself wrote, from the directory SLURMROLL_CORPUS."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from slurmroll import dialects
from slurmroll.client import build_request
from slurmroll.dialects.parallelcluster.daemon_files import daemon_files
from slurmroll.dialects.parallelcluster.instances import read_catalog
from slurmroll.dialects.parallelcluster.slurm_files import custom_settings_file, slurm_files
from slurmroll.dialects.parallelcluster.source import read_source
from slurmroll.dialects.parallelcluster.storage_data import StorageData
from slurmroll.documents import read_document
from slurmroll.head_node import HeadNode
from slurmroll.revision import Document, Inputs, Strategy
from slurmroll.simulator import create_head_node, site_in
from slurmroll.site.model import Site
from slurmroll_tasks.preview import preview
from tests.dialects.configs import (
    ROOT,
    lines,
    site,
)

CORPUS = ROOT / os.environ.get("SLURMROLL_CORPUS", "../shared/corpus") / "parallelcluster"
ETC = "/opt/slurm/etc"

EXPECTED_ERRORS = {
    "accounting-database": {"bad_name"},
    "custom-settings-and-storage": {"bad_name"},
    "every-storage-type": {"bad_name"},
    "external-fsx": {"bad_name"},
    "full": {"external_slurmdbd"},  # beside a database, and without a munge key
    "head-node-form-50-queues": {"bad_name", "mount_dir"},  # two items share a directory
    "munge-key": {"bad_name"},
}


def cases(pattern):
    return pytest.mark.parametrize(
        "path", sorted(CORPUS.glob(pattern)), ids=lambda path: str(path.relative_to(CORPUS))
    )


def generate(config_file, params):
    """Through `render` if the input is valid, and else with the generator beneath the checks."""
    document = read_document(config_file)
    if params["input_form"] == "fragment" and "slurm" in params["generators"]:
        timeouts = {
            "Timeouts": {"ComputeNodeBootstrapTimeout": params["compute_node_bootstrap_timeout"]}
        }
        document = Document(name=document.name, text=f"{document.text}\nDevSettings: {timeouts}")
    records = read_document(config_file.with_name("instance-types-data.json"))
    facts = {
        "head_hostname": params.get("head_node_hostname"),
        "head_ip": params.get("head_node_ip"),
        "gpu_driver": not params.get("no_gpu"),
        "memory_ratio": params.get("realmemory_to_ec2memory_ratio", 0.95),
        "slurmdbd_user": params.get("slurmdbd_user", "slurm"),
    }
    head_node = Site(cluster=params.get("cluster_name", "lab"), parallelcluster=facts)
    source = read_source(document)
    if params["generators"] == ["custom-settings"]:
        return [custom_settings_file(replace(source, head_node_form=True), head_node).managed()]
    if params["generators"] == ["fleet"]:  # comes without records, and reads none
        types = {name: {} for _, _, item in source.resources() for name in item.instance_types}
        records = Document(name="records", text=json.dumps(types))
    given = Inputs(config=document, instance_types=records)
    if not params["names_breaking_rules"]:
        return dialects.render(given, head_node).files
    errors = [item for item in dialects.validate(given, head_node) if item.level == "error"]
    assert {item.code for item in errors} == {"bad_name"}
    includes = slurm_files(source, read_catalog(source, records)[0], head_node)
    return [*(item.managed() for item in includes), *daemon_files(source, StorageData(), head_node)]


def meaning(name, text):
    return json.loads(text) if name.endswith(".json") else lines(text.replace("<DIR>", ETC))


def in_any_order(entries, checks):
    return sorted(json.dumps(pair, sort_keys=True) for pair in zip(entries, checks, strict=True))


# Defined only beside a corpus, since an empty list of cases would count as a skip.
if CORPUS.is_dir():

    @cases("*/cluster*.yaml")
    def test_generated_files_equal_parallelclusters(path):
        params = json.loads(path.with_name("params.json").read_text())
        made = {Path(item.path).name: item.content for item in generate(path, params)}
        expected = [item for item in path.with_name("expected").rglob("*") if item.is_file()]
        assert expected
        for item in expected:
            assert meaning(item.name, made[item.name]) == meaning(item.name, item.read_text())

    @cases("*/cluster-implied.yaml")
    def test_the_head_node_form_means_the_same_as_the_users_file(path):
        old, new = (
            Inputs(config=read_document(name)) for name in (path, path.with_name("cluster.yaml"))
        )
        transition = dialects.transition(old, new, site())
        assert (transition.changes, transition.findings) == ((), ())

    @cases("change-sets/*")
    @pytest.mark.parametrize("fleet", ["running", "stopped"])
    def test_change_sets_and_verdicts_equal_parallelclusters(path, fleet):
        entries = json.loads((path / "change-set.json").read_text())["changeSet"]
        expected = json.loads((path / "verdict.json").read_text())[fleet]
        old, new = read_document(path / "old.yaml"), read_document(path / "new.yaml")

        verdict = dialects.diff(old, new, fleet_running=fleet == "running")

        checks = [change.check for change in verdict.changes]
        assert in_any_order(verdict.to_json()["changeSet"], checks) == in_any_order(
            entries, expected["checks"]
        )
        assert verdict.allowed == expected["allowed"]

    @cases("change-sets/*")
    def test_a_change_set_replaces_the_same_queues_as_the_old_file(path):
        old, new = (Inputs(config=read_document(path / name)) for name in ("old.yaml", "new.yaml"))
        options = {"strategy": Strategy.DRAIN, "fleet_running": False}
        ready_made = read_document(path / "change-set.json")

        compared = dialects.transition(old, new, site(), **options)
        told = dialects.transition(None, new, site(), change_set=ready_made, **options)

        assert told.replaced_partitions == compared.replaced_partitions

    @cases("change-sets/*")
    def test_a_change_set_is_taken_only_with_the_file_that_it_leads_to(path):
        def is_taken_with(config):
            names = {"cluster-config.yaml": config, "change-set.json": "change-set.json"}
            shared = site().parallelcluster.shared_dir
            files = {str(shared / name): (path / ours).read_text() for name, ours in names.items()}
            return "change_set" in dialects.head_node_submission(site(), files.get)

        assert is_taken_with("new.yaml")
        if json.loads((path / "change-set.json").read_text())["changeSet"]:
            assert not is_taken_with("old.yaml")

    @cases("configs/*.yaml")
    def test_a_configuration_loads_or_gets_the_right_finding(path):
        findings = dialects.validate(Inputs(config=read_document(path)))
        errors = {item.code for item in findings if item.level == "error"}
        assert errors == EXPECTED_ERRORS.get(path.stem, set())

    @cases("user-*")
    def test_the_first_plan_on_parallelclusters_own_files_is_empty(tmp_path, monkeypatch, path):
        monkeypatch.setattr("slurmroll.aws.secret", lambda site, arn: "first-password")
        params = json.loads((path / "params.json").read_text())
        head = {"head_hostname": params["head_node_hostname"], "head_ip": params["head_node_ip"]}
        there = site_in(tmp_path, params["cluster_name"], parallelcluster=head)
        types = read_document(path / "instance-types-data.json")
        implied = Inputs(config=read_document(path / "cluster-implied.yaml"), instance_types=types)
        sim = create_head_node(there, implied)
        for file in (path / "expected").rglob("*.conf"):
            text = file.read_text().replace("<DIR>", str(there.slurm.etc_dir))
            place = there.slurm.etc_dir / file.relative_to(path / "expected")
            place.write_text(text.replace("=dummy", "=first-password"))
        request = build_request(config=path / "cluster.yaml", cluster=there.cluster)

        plan = preview(HeadNode.open(there, sim.boot()), request)

        assert plan.allowed and plan.is_empty
