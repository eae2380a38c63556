"""What an update does when nothing goes wrong."""

import pytest

from slurmroll import Refused
from slurmroll.updates.names import CHAIN
from tests.support.changes import (
    GROWN,
    SHRUNK,
    START,
    TWO_QUEUES,
    ended,
    states,
    with_efs,
    with_image,
    with_setting,
)
from tests.support.invariants import everything_in
from tests.support.lab import cluster_config, custom_settings_file, queue


def test_growing_a_queue_restarts_the_controller_once_and_keeps_its_jobs(engine):
    job = engine.sim.submit_job("q")

    status = engine.apply(GROWN)

    assert ended(status) == ("succeeded", "applied")
    assert [step.name for step in status.steps] == list(CHAIN)
    assert "q-dy-cr-4" in engine.sim.slurm.nodes()
    assert engine.calls().count("slurmctld.start") == 1
    assert engine.sim.job(job).state == "RUNNING"
    assert engine.sim.mapping_is_current()
    assert (status.revision, status.live.revision, status.live.clustermgtd) == (1, 1, "running")


def test_an_unchanged_configuration_causes_no_write_drain_or_restart(engine):
    engine.apply(GROWN)
    before = engine.calls()

    status = engine.apply(f"# a comment\r\n{GROWN}")

    assert ended(status) == ("succeeded", "unchanged")
    assert engine.calls() == before
    assert status.revision == 1
    assert all(step.state == "skipped" and step.detail for step in status.steps[1:])


def test_a_setting_that_a_reconfigure_takes_causes_no_restart(engine):
    plan = engine.plan(with_setting(KillWait=45))
    status = engine.apply(with_setting(KillWait=45))

    assert (plan.reload, states(status)["restart-slurmctld"]) == ("reconfigure", "skipped")
    assert "slurmctld.start" not in engine.calls()
    assert engine.sim.slurm.live_config().settings["killwait"].startswith("45")


def test_a_newer_slurm_takes_new_nodes_without_a_restart(make_engine):
    engine = make_engine(simulator={"slurm_version": "24.11"})

    assert engine.apply(GROWN).state == "succeeded"
    assert "slurmctld.start" not in engine.calls()
    assert "q-dy-cr-4" in engine.sim.slurm.nodes()


def test_the_plan_tells_what_the_update_then_does_and_changes_nothing(engine):
    job = engine.sim.submit_job("q", nodes="q-st-cr-1")
    config, files = with_image("DRAIN", dynamic=3), engine.files()

    plan = engine.plan(config, provisioned=True)

    assert (engine.calls(), engine.files()) == ([], files)
    assert not engine.head.journal.revision_numbers()
    assert (plan.nodes.added, plan.nodes.replaced) == ("q-dy-cr-3", "q-dy-cr-[1-2],q-st-cr-[1-2]")
    assert [(hit.id, hit.effect) for hit in plan.jobs] == [(job, "finishes")]
    assert any("+NodeName=q-dy-cr-[1-3]" in change.diff for change in plan.files)
    status = engine.apply(config, provisioned=True)
    acted = [step.name for step in status.steps[1:] if step.state == "succeeded"]
    assert acted == [step.name for step in plan.steps if step.actions]


def test_removed_nodes_are_powered_down_before_they_vanish(engine):
    status = engine.apply(SHRUNK)
    engine.run_for(600)

    assert ended(status) == ("succeeded", "applied")
    assert set(engine.sim.slurm.nodes()) == {"q-st-cr-1", "q-dy-cr-1"}
    assert not engine.sim.leaked_machines()
    assert not engine.sim.slurm.reservations()


def test_the_files_of_a_removed_queue_are_deleted(engine):
    engine.apply(TWO_QUEUES, provisioned=True)
    assert any("extra" in path for path in engine.files())

    assert engine.apply(START).state == "succeeded"
    assert not any("extra" in path for path in engine.files())


def test_a_file_that_was_only_adopted_is_never_deleted(make_engine):
    engine = make_engine(TWO_QUEUES)

    assert engine.apply(START).state == "succeeded"
    assert any("extra" in path for path in engine.files())
    assert "extra" not in engine.sim.slurm.partitions()


def test_a_new_queue_is_refused_until_its_cloud_resources_exist(engine):
    status = engine.apply(TWO_QUEUES)

    assert (status.state, status.error.code) == ("refused", "needs_provisioning")
    assert status.next_commands == (f"slurmroll submit --from {status.id} --provisioned --wait",)
    assert engine.calls() == []
    again = engine.client.send(engine.client.request_from(status.id, provisioned=True))
    assert engine.finish(again).state == "succeeded"


def test_a_change_that_needs_a_stopped_fleet_goes_through_once_it_is_stopped(engine):
    config = cluster_config(ScaledownIdletime=20)
    assert engine.apply(config).error.code == "update_policy"

    engine.sim.admin.set_fleet_status("STOPPED")
    engine.run_for(200)

    assert engine.apply(config).state == "succeeded"
    assert engine.sim.slurm.partitions()["q"].state == "INACTIVE"


def test_without_the_old_configuration_a_first_submission_must_leave_the_nodes(make_engine):
    engine = make_engine(adopt=False)
    side = {"instance_types": engine.instance_types}

    assert engine.apply(GROWN, **side).error.code == "baseline_unknown"
    assert ended(engine.apply(START, **side)) == ("succeeded", "unchanged")
    assert ended(engine.apply(GROWN)) == ("succeeded", "applied")


def test_a_ready_made_change_set_stands_in_for_the_old_configuration(make_engine):
    engine = make_engine(adopt=False)
    change_set = engine.document(
        '{"changeSet": [{"parameter": "Scheduling.SlurmQueues[q].ComputeResources[cr].MaxCount",'
        '"requestedValue": 6, "currentValue": 4,'
        '"updatePolicy": "RESIZE_UPDATE_STRATEGY_ON_REMOVE"}]}'
    )

    status = engine.apply(GROWN, instance_types=engine.instance_types, change_set=change_set)

    assert ended(status) == ("succeeded", "applied")


def test_adding_one_file_system_touches_no_other(make_engine):
    engine = make_engine(with_efs(START, "/data"))

    assert engine.apply(with_efs(START, "/data", "/scratch")).state == "succeeded"

    assert {"/data", "/scratch"} <= engine.sim.mounts.mounted().keys()
    assert "/scratch" in engine.sim.mounts.persisted()
    storage_calls = [call for call in engine.calls() if call.startswith("mounts.")]
    assert storage_calls == ["mounts.mount", "mounts.persist"]


def test_a_hand_edit_shows_in_the_plan_and_needs_consent_to_be_overwritten(engine):
    engine.apply(GROWN)
    path = custom_settings_file(engine.site)
    path.write_text(f"{path.read_text()}KillWait=99\n")

    (change,) = engine.plan(GROWN).files
    assert change.hand_edited and "-KillWait=99" in change.diff
    assert engine.apply(GROWN).error.code == "hand_edit"
    assert "KillWait=99" in path.read_text()
    assert engine.apply(GROWN, overwrite_edits=True).state == "succeeded"
    assert "KillWait=99" not in path.read_text()


def test_a_hand_edit_from_before_the_first_submission_is_noticed_too(engine):
    path = custom_settings_file(engine.site)
    path.write_text("KillWait=99\n")

    assert engine.apply(GROWN).error.code == "hand_edit"


def test_submitting_what_was_already_edited_in_by_hand_only_reloads(engine):
    engine.apply(GROWN)
    custom_settings_file(engine.site).write_text("KillWait=45\n")
    writes = engine.calls().count("files.write")

    status = engine.apply(with_setting(queue(dynamic=4), KillWait=45))

    assert ended(status) == ("succeeded", "applied")
    assert engine.calls().count("files.write") == writes
    assert engine.sim.slurm.live_config().matches_disk


def test_only_our_line_of_clustermgtds_file_is_touched(engine):
    path = engine.site.parallelcluster.etc_dir / "slurm_plugin/parallelcluster_clustermgtd.conf"
    path.write_bytes(b"[clustermgtd]\n# caf\xe9\nloop_time = 30\n[other]\nkey = 1\n")
    path.chmod(0o640)
    config = f"{START}DevSettings:\n  Timeouts:\n    ComputeNodeBootstrapTimeout: 900\n"

    assert engine.apply(config, overwrite_edits=True, provisioned=True).state == "succeeded"

    expected = b"[clustermgtd]\nnode_replacement_timeout = 900\n# caf\xe9\nloop_time = 30\n[other]"
    assert path.read_bytes().startswith(expected)
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("setting", ["StateSaveLocation", "PluginDir"])
def test_a_setting_that_would_lose_the_controllers_state_or_run_code_is_refused(engine, setting):
    status = engine.apply(with_setting(**{setting: "/srv/elsewhere"}), kill_jobs=True)

    assert status.state == "refused"
    assert setting in status.error.message and "cluster.yaml:" in status.error.message
    assert engine.calls() == []


def test_a_change_that_running_slurmds_would_not_follow_is_refused_while_they_run(engine):
    status = engine.apply(with_setting(SlurmdPort=7000))

    assert status.error.code == "needs_slurmd_restart"
    assert "q-st-cr-[1-2]" in status.error.message


def test_an_inline_password_never_reaches_redis(engine):
    with pytest.raises(Refused, match="JobCompPass") as refusal:
        engine.submit(with_setting(JobCompPass="hunter2"))

    assert "hunter2" not in str(refusal.value)
    assert engine.client.updates() == []


def test_nor_does_one_that_was_adopted(make_engine):
    engine = make_engine(with_setting(JobCompPass="hunter2"))

    status = engine.apply(START)

    assert status.state == "succeeded"
    assert "hunter2" not in everything_in(engine.redis)


def test_the_same_id_again_is_the_same_update_and_other_content_is_an_error(engine):
    first = engine.apply(GROWN, id="deploy:7")

    again = engine.submit(GROWN, id="deploy:7", reason="sent twice")

    assert again.status().finished_at == first.finished_at
    with pytest.raises(Refused, match="other content"):
        engine.submit(SHRUNK, id="deploy:7")


def test_updates_run_in_the_order_of_their_arrival(engine):
    updates = [engine.submit(with_setting(KillWait=seconds)) for seconds in (41, 42, 43)]

    engine.finish(updates[-1])

    assert [update.status().revision for update in updates] == [1, 2, 3]
    assert engine.sim.slurm.live_config().settings["killwait"].startswith("43")


def test_an_expected_revision_guards_against_a_lost_update(engine):
    engine.apply(GROWN, expect_revision=0)

    status = engine.apply(START, expect_revision=0)

    assert (status.state, status.error.code) == ("refused", "revision_mismatch")
    assert "q-dy-cr-4" in engine.sim.slurm.nodes()


def test_a_slow_controller_is_polled_for_and_a_quick_one_not_waited_for(engine):
    def seconds_for(config):
        began = engine.sim.clock.now()
        assert engine.apply(config).step("reconfigure").attempts == 1
        return engine.sim.clock.now() - began

    assert seconds_for(GROWN) < 1
    engine.sim.set_delays(controller_start=25)
    assert 25 <= seconds_for(START) < 27
