"""Living beside ParallelCluster, which also writes these files."""

import json
import time
from pathlib import Path

import pytest

from slurmroll import dialects
from slurmroll.client import build_request
from slurmroll.planner.drift import drift_of
from tests.support.changes import (
    DRAINING,
    GROWN,
    START,
    ebs,
    ended,
    with_efs,
    with_image,
    with_setting,
    with_storage,
)
from tests.support.lab import INSTANCE_TYPES, cluster_config, queue
from tests.support.stack import inputs_of


def download(engine, config):
    """The first thing that an update by ParallelCluster does."""
    shared = engine.site.parallelcluster.shared_dir
    (shared / "cluster-config.yaml").rename(shared / "previous-cluster-config.yaml")
    (shared / "cluster-config.yaml").write_text(config)


def generate(engine, config):
    """Its files differ from ours in their comments."""
    time.sleep(0.02)  # file times are coarser than this test is quick
    for file in dialects.render(inputs_of(config), engine.site).files:
        if file.syntax == "slurm":
            Path(file.path).write_text(f"# by another tool\n{file.content}")
        elif file.syntax == "json":
            Path(file.path).write_text(file.content)
    engine.sim.admin.stop("slurmctld")
    engine.sim.admin.start("slurmctld")
    engine.sim.advance(5)


def submit_from_head_node(engine):
    fields = dialects.head_node_submission(engine.site, engine.head.read)
    return engine.finish(
        engine.client.send(build_request(cluster="lab", provisioned=True, **fields))
    )


def test_the_first_plan_for_the_present_configuration_is_empty(make_engine):
    config = with_efs(with_storage(with_setting(KillWait=45), ebs("/data", "vol-0000000a")), "/efs")
    engine = make_engine(config)
    generate(engine, config)

    assert engine.plan(config).is_empty
    assert ended(submit_from_head_node(engine)) == ("succeeded", "unchanged")
    assert engine.calls() == []


def test_a_configuration_that_was_downloaded_and_not_applied_is_applied(engine):
    download(engine, GROWN)

    assert ended(submit_from_head_node(engine)) == ("succeeded", "applied")
    download(engine, with_image("DRAIN", dynamic=4))
    assert submit_from_head_node(engine).rollout.total == 2

    assert "q-dy-cr-4" in engine.sim.slurm.nodes()


@pytest.mark.parametrize("config", [with_efs(DRAINING, "/data"), with_image("DRAIN")])
@pytest.mark.parametrize("applied", [False, True])
def test_that_is_told_from_an_applied_one_even_where_no_file_shows_it(make_engine, config, applied):
    engine = make_engine(DRAINING)
    mounts = engine.plan(config, provisioned=True).storage.added
    download(engine, config)
    if applied:
        generate(engine, config)
        for mount in mounts:
            engine.sim.admin.mount(mount)

    assert (submit_from_head_node(engine).rollout is None) == applied


def test_an_outside_update_is_noticed_even_where_no_file_shows_it(make_engine):
    engine = make_engine(DRAINING)
    generate(engine, DRAINING)
    engine.apply(with_image("DRAIN"), provisioned=True)
    theirs = with_image("DRAIN", image="ami-00000000000000002")

    download(engine, theirs)
    generate(engine, theirs)

    (difference,) = drift_of(engine.head).differences
    assert "pcluster update-cluster" in difference and "CustomAmi" in difference


def test_the_same_configuration_again_after_a_failure_is_applied_in_full(engine):
    download(engine, GROWN)
    engine.sim.faults.fail("slurm.reconfigure", passing=False)
    assert submit_from_head_node(engine).outcome == "restored"

    assert submit_from_head_node(engine).outcome == "applied"
    assert "q-dy-cr-4" in engine.sim.slurm.nodes()


def test_a_plan_names_an_outside_update_and_lists_what_it_reverted(engine):
    ours, theirs = with_setting(KillWait=45), cluster_config(queue(dynamic=3))
    engine.apply(ours)
    download(engine, theirs)
    generate(engine, theirs)

    plan = engine.plan(ours)

    (named,) = [finding.message for finding in plan.findings if finding.code == "outside_update"]
    assert "pcluster update-cluster" in named and "KillWait" in named and "MaxCount" not in named
    assert not plan.allowed and named in drift_of(engine.head).differences
    both = with_setting(queue(dynamic=3), KillWait=45)
    assert engine.apply(both, overwrite_edits=True).state == "succeeded"
    assert "slurmctld.start" not in engine.calls() and engine.plan(both).findings == ()


def test_accepting_an_outside_update_replaces_no_node_again(engine):
    engine.apply(DRAINING)
    theirs = with_image("DRAIN")
    download(engine, theirs)
    generate(engine, theirs)

    assert ended(engine.apply(theirs)) == ("succeeded", "unchanged")
    assert engine.calls() == [] and drift_of(engine.head).is_clean


def test_a_tag_or_the_strategy_alone_restarts_nothing(engine):
    tagged = cluster_config(
        queue(Tags=[{"Key": "team", "Value": "a"}]), QueueUpdateStrategy="DRAIN"
    )

    assert engine.apply(DRAINING).outcome == "unchanged"
    assert engine.apply(tagged, provisioned=True).state == "succeeded"

    assert not {"slurmctld.start", "slurm.reconfigure", "files.write"} & set(engine.calls())


def test_new_instance_data_alone_is_applied(engine):
    types = json.loads(INSTANCE_TYPES)
    types["c5.large"]["MemoryInfo"]["SizeInMiB"] = 8000

    status = engine.apply(START, instance_types=engine.document(json.dumps(types)))

    assert status.outcome == "applied"
    assert any(b"RealMemory=7600" in content for content in engine.files().values())
