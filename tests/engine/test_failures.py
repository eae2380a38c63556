"""A failure before the commit is undone, and every state has a way on."""

import pytest

from slurmroll import Refused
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
from tests.support.lab import custom_settings_file


def fail_the_reconfigure(engine, config=GROWN, **options):
    engine.sim.faults.fail("slurm.reconfigure", passing=False)
    return engine.apply(config, **options)


def block_the_undo(engine):
    """A job finds the new queue just before the update fails."""
    arrived = []

    def arrive(when, name):
        if (when, name) == ("before", "slurm.reconfigure") and not arrived:
            arrived.append(engine.sim.submit_job("extra"))

    engine.sim.set_hook(arrive)
    return fail_the_reconfigure(engine, TWO_QUEUES, provisioned=True), arrived[0]


def test_a_passing_fault_is_tried_again_with_growing_pauses(engine):
    engine.sim.faults.fail("slurm.reconfigure", times=3)

    status = engine.apply(GROWN)

    assert (status.state, status.step("reconfigure").attempts) == ("succeeded", 4)
    assert [done.delay for _, done in engine.deliveries if done.then == "again"] == [0.5, 1, 2]


def test_a_lasting_fault_is_not_tried_again(engine):
    assert fail_the_reconfigure(engine).step("reconfigure").attempts == 1


def test_when_retries_run_out_the_update_is_undone_and_clustermgtd_started(engine):
    files = engine.files()
    engine.sim.faults.fail("slurm.reconfigure", times=None)

    status = engine.apply(with_efs(with_image("DRAIN", dynamic=4), "/data"), provisioned=True)

    assert ended(status) == ("failed", "restored")
    assert states(status) == {
        "prepare": "succeeded",
        "vacate": "skipped",
        "stop-clustermgtd": "undone",
        "mount-storage": "undone",
        "replace-nodes": "undone",
        "generate-configs": "undone",
        "restart-slurmctld": "undone",
        "reconfigure": "failed",
        "commit": "pending",
        "undo": "succeeded",
        "start-clustermgtd": "succeeded",
        "finish": "pending",
    }
    assert engine.files() == files and engine.sim.slurm.live_config().matches_disk
    assert "/data" not in engine.sim.mounts.mounted() | engine.sim.mounts.persisted()
    assert not engine.sim.slurm.reservations() and not engine.sim.replacements()
    assert engine.sim.mapping_is_current()
    (text,) = [done.text for _, done in engine.deliveries if done.then == "fail"]
    assert "the previous files are back" in text
    assert text.endswith(f"slurmroll retry {status.id} --wait")


def test_a_success_that_had_no_effect_is_a_failure(engine):
    engine.sim.faults.ignore("slurm.reconfigure", times=None)

    status = engine.apply(with_setting(KillWait=45))

    assert (*ended(status), status.error.code) == ("failed", "restored", "not_live")


def test_a_controller_that_starts_and_then_dies_is_put_back_on_the_old_files(make_engine):
    engine = make_engine(rehearsal=False)
    job = engine.sim.submit_job("q")

    status = engine.apply(with_setting(SchedulerType="sched/nope"))

    assert (*ended(status), status.error.code) == ("failed", "restored", "controller_died")
    assert "sched/nope" in status.error.output
    assert engine.sim.slurm.ping() and engine.sim.job(job).state == "RUNNING"


def test_a_retry_runs_what_was_undone_and_goes_on_to_the_end(engine):
    failed = fail_the_reconfigure(engine)

    status = engine.finish(engine.client.retry(failed.id))

    assert (*ended(status), status.error) == ("succeeded", "applied", None)
    assert status.step("reconfigure").attempts == 2
    assert "q-dy-cr-4" in engine.sim.slurm.nodes()


def test_a_retry_over_a_newer_revision_is_refused_and_names_the_way_on(engine):
    failed = fail_the_reconfigure(engine)
    engine.apply(with_setting(KillWait=45))

    with pytest.raises(Refused, match=f"submit --from {failed.id}"):
        engine.client.retry(failed.id)


def test_a_retry_that_queues_behind_a_newer_update_does_not_revert_it(engine):
    failed = fail_the_reconfigure(engine)
    engine.submit(with_setting(KillWait=45))

    status = engine.finish(engine.client.retry(failed.id))

    assert (status.state, status.error.code) == ("refused", "superseded")


def test_one_step_is_not_run_alone_when_a_step_that_it_needs_was_undone(engine):
    failed = fail_the_reconfigure(engine)

    with pytest.raises(Refused, match="which is undone"):
        engine.client.retry(failed.id, step="reconfigure")


def test_one_step_alone_does_its_part_and_no_more(engine):
    engine.sim.faults.fail("mounts.mount", passing=False)
    config = with_efs(GROWN, "/data")
    failed = engine.apply(config)

    status = engine.finish(engine.client.retry(failed.id, step="mount-storage"))

    assert (status.state, states(status)["mount-storage"]) == ("failed", "succeeded")
    assert "/data" in engine.sim.mounts.mounted()
    assert "q-dy-cr-4" not in engine.sim.slurm.nodes()
    assert engine.finish(engine.client.retry(failed.id)).state == "succeeded"
    assert engine.calls().count("mounts.mount") == 2


def test_a_step_done_by_hand_can_be_skipped(engine):
    engine.sim.faults.fail("mounts.mount", times=None, passing=False)
    failed = engine.apply(with_efs(GROWN, "/data"))

    status = engine.finish(engine.client.retry(failed.id, skip=["mount-storage"]))

    assert (status.state, states(status)["mount-storage"]) == ("succeeded", "skipped")


@pytest.mark.parametrize("step", ["reconfigure", "start-clustermgtd"])
def test_the_read_back_and_the_start_of_clustermgtd_cannot_be_skipped(engine, step):
    failed = fail_the_reconfigure(engine)

    with pytest.raises(Refused, match="cannot be skipped"):
        engine.client.retry(failed.id, skip=[step])


@pytest.mark.parametrize("step", ["generate-configs", "restart-slurmctld"])
def test_skipping_a_step_that_nobody_did_is_found_out_and_harms_nothing(engine, step):
    job = engine.sim.submit_job("q")
    failed = fail_the_reconfigure(engine)

    status = engine.finish(engine.client.retry(failed.id, skip=[step]))

    assert ended(status) == ("failed", "restored")
    assert engine.sim.job(job).state == "RUNNING" and engine.sim.slurm.live_config().matches_disk


def test_an_undo_that_would_kill_a_job_keeps_the_new_files_and_pauses(engine):
    status, job = block_the_undo(engine)
    engine.run_for(200)

    assert ended(status) == ("failed", "needs_attention")
    assert f"kill job {job}" in status.error.message
    assert engine.sim.job(job).state == "RUNNING"
    assert engine.sim.slurm.partitions()["extra"].state == "UP"
    assert not engine.sim.slurm.reservations()
    assert status.live.clustermgtd == "running" and status.live.uncommitted_files
    assert status.live.paused.automatic
    held = engine.submit(START)
    engine.run_for(60)
    assert held.status().state == "queued"


@pytest.mark.parametrize("way", ["retry", "rollback", "correction"])
def test_needing_attention_is_no_dead_end(engine, way):
    failed, job = block_the_undo(engine)
    engine.sim.finish_job(job)
    update = {
        "retry": lambda: engine.client.retry(failed.id),
        "rollback": lambda: engine.client.rollback("lab"),
        "correction": lambda: engine.submit(GROWN, now=True),
    }[way]()

    status = engine.finish(update)

    assert ended(status) == ("succeeded", "applied")
    assert status.live.paused is None and not status.live.uncommitted_files
    assert ("extra" in engine.sim.slurm.partitions()) == (way == "retry")
    assert any("extra" in path for path in engine.files()) == (way == "retry")


def test_an_undo_that_itself_fails_still_starts_clustermgtd_and_can_be_rolled_back(engine):
    engine.sim.faults.fail("slurmctld.start", times=None)

    status = engine.apply(GROWN)

    assert ended(status) == ("failed", "needs_attention")
    assert (status.live.slurmctld, status.live.clustermgtd) == ("down", "running")
    assert any("rollback" in command for command in status.next_commands)
    engine.sim.faults.clear()
    assert engine.finish(engine.client.rollback("lab")).state == "succeeded"
    assert engine.sim.slurm.live_config().matches_disk


def test_an_edit_made_in_mid_update_is_saved_before_the_undo_overwrites_it(engine):
    path = custom_settings_file(engine.site)
    original = path.read_text()

    def edit(when, name):
        if (when, name) == ("after", "files.write") and "45" in path.read_text():
            path.write_text("KillWait=77\n")

    engine.sim.set_hook(edit)
    status = engine.apply(with_setting(KillWait=45))

    assert status.outcome == "restored" and path.read_text() == original
    saved = status.undone[-1].rpartition(" ")[2]
    assert engine.head.read(saved) == "KillWait=77\n"


def test_an_administrators_partition_state_survives_and_lets_no_job_through(make_engine):
    engine = make_engine()
    top = engine.site.slurm.conf
    top.write_text(top.read_text().replace("ReconfigFlags=KeepPartState", ""))
    engine.sim.boot()
    engine.sim.admin.set_partition_state("q", "DOWN")
    job = engine.sim.submit_job("q")

    assert engine.apply(GROWN).state == "succeeded"
    failed = fail_the_reconfigure(engine, START)
    assert ended(failed) == ("failed", "restored"), failed.error

    assert engine.sim.slurm.partitions()["q"].state == "DOWN"
    assert engine.sim.job(job).state == "PENDING"
    assert not engine.sim.slurm.reservations()


def test_cancelling_in_mid_update_undoes_it(engine):
    files, update = engine.files(), engine.submit(GROWN)
    engine.run_until(lambda: states(update.status())["restart-slurmctld"] == "succeeded")

    status = engine.finish(engine.client.cancel(update.id, "wrong cluster"))

    assert ended(status) == ("cancelled", "restored")
    assert "wrong cluster" in status.error.message
    assert engine.files() == files and engine.sim.mapping_is_current()


def test_a_committed_update_cannot_be_cancelled(engine):
    update = engine.submit(GROWN)
    engine.run_until(lambda: update.status().revision)

    with pytest.raises(Refused, match="rollback"):
        engine.client.cancel(update.id)


def test_a_queued_update_is_cancelled_at_once(engine):
    update = engine.submit(SHRUNK)

    assert ended(engine.client.cancel(update.id).status()) == ("cancelled", "unchanged")
    engine.run_for(10)
    assert engine.calls() == []
