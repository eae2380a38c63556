"""Retrying and cancelling."""

import pytest

from slurmroll import Refused
from tests.engine.mishaps import block_the_undo, fail_the_reconfigure
from tests.support.changes import (
    GROWN,
    SHRUNK,
    ended,
    states,
    with_efs,
    with_setting,
)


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


def test_a_retry_after_a_blocked_undo_still_has_to_pass_the_read_back(engine):
    failed, _ = block_the_undo(engine)
    engine.sim.faults.fail("slurm.reconfigure", times=None, passing=False)

    assert ended(engine.finish(engine.client.retry(failed.id))) == ("failed", "needs_attention")


def test_a_cancelled_retry_still_needs_attention(engine):
    failed, _ = block_the_undo(engine)
    engine.client.retry(failed.id)

    assert ended(engine.client.cancel(failed.id).status()) == ("cancelled", "needs_attention")


def test_a_retry_is_not_refused_over_the_updates_own_commit(engine):
    engine.sim.faults.fail("clustermgtd.start", times=6)
    failed = engine.apply(GROWN, expect_revision=0)

    status = engine.finish(engine.client.retry(failed.id))

    assert (*ended(status), status.live.paused) == ("succeeded", "applied", None)


def test_a_retry_gets_a_window_of_its_own(engine):
    engine.sim.faults.fail("clustermgtd.start", times=None)
    failed = fail_the_reconfigure(engine)
    engine.run_for(250)

    assert engine.finish(engine.client.retry(failed.id)).revision == 1


@pytest.mark.parametrize("step", ["generate-configs", "commit"])
def test_a_step_is_not_run_alone_past_steps_that_never_ran(engine, step):
    files, update = engine.files(), engine.submit(with_efs(SHRUNK, "/data"))
    engine.client.cancel(update.id)

    status = engine.finish(engine.client.retry(update.id, step=step))

    assert (status.state, status.error.code) == ("refused", "needs_earlier_step")
    assert engine.files() == files and status.live.clustermgtd == "running"


def test_a_step_that_has_to_wait_still_runs_alone(engine):
    job = engine.sim.submit_job("q", nodes="q-st-cr-2")
    update = engine.waiting(SHRUNK)
    engine.finish(engine.client.cancel(update.id))
    engine.client.retry(update.id, step="vacate")
    engine.run_until(lambda: update.status().state == "waiting")
    engine.sim.finish_job(job)

    assert engine.finish(update).revision is None
    assert not engine.sim.slurm.reservations()
