"""A failure before the commit is undone, and every state has a way on."""

import pytest

from tests.engine.mishaps import block_the_undo, fail_the_reconfigure
from tests.support.changes import (
    GROWN,
    START,
    TWO_QUEUES,
    ended,
    states,
    with_efs,
    with_image,
    with_setting,
)
from tests.support.lab import custom_settings_file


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
        "attach-storage": "undone",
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

    assert (*ended(status), status.error.code) == ("failed", "restored", "slurmctld_died")
    assert "sched/nope" in status.error.output
    assert engine.sim.slurm.ping() and engine.sim.job(job).state == "RUNNING"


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


def test_one_failed_start_does_not_blind_the_undo_to_a_new_job(engine):
    arrived = []

    def arrive(when, name):
        if (when, name) == ("before", "slurm.reconfigure") and not arrived:
            arrived.append(engine.sim.submit_job("extra"))
            engine.sim.advance(60)
            engine.sim.faults.kill("slurmctld")
            engine.sim.faults.fail("slurmctld.start")

    engine.sim.set_hook(arrive)
    status = fail_the_reconfigure(engine, TWO_QUEUES, provisioned=True)

    assert status.outcome == "needs_attention" and not engine.sim.lost_jobs()


@pytest.mark.parametrize(("old", "new"), [("dy-cr-[1-2]", "dy-cr-[1-1]"), ("Weight", "Wieght")])
def test_an_undo_never_loads_an_edit_that_would_kill_a_job_or_the_controller(engine, old, new):
    job = engine.sim.submit_job("q", nodes="q-dy-cr-2")
    engine.run_for(200)
    path = engine.site.slurm.etc_dir / "pcluster/slurm_parallelcluster_q_partition.conf"
    path.write_text(path.read_text().replace(old, new))

    status = fail_the_reconfigure(engine, GROWN, overwrite_edits=True)

    assert status.outcome == "needs_attention"
    assert engine.sim.slurm.ping() and engine.sim.job(job).state == "RUNNING"


def test_the_rollback_that_is_advised_keeps_the_last_good_update(engine):
    engine.apply(with_setting(KillWait=45))
    engine.sim.faults.fail("clustermgtd.start", times=6)

    failed = fail_the_reconfigure(engine, with_setting(KillWait=46))

    assert "rollback --cluster lab --to 1 " in failed.next_commands[1]
    assert engine.finish(engine.client.rollback("lab")).state == "succeeded"
    assert engine.sim.slurm.live_config().settings["killwait"].startswith("45")


def test_a_controller_that_a_failed_undo_left_down_is_started_as_soon_as_it_can_be(engine):
    job = engine.sim.submit_job("q")
    engine.sim.faults.fail("slurmctld.start", times=12)
    assert engine.apply(GROWN).live.slurmctld == "down"

    engine.run_for(900)

    assert engine.sim.slurm.ping() and engine.sim.job(job).state == "RUNNING"
    engine.sim.admin.stop("slurmctld")
    engine.run_for(60)
    assert not engine.sim.slurm.ping()
