"""No job dies without consent."""

import pytest

from tests.support.changes import GROWN, SHRUNK, START, TWO_QUEUES, ended, states, with_setting
from tests.support.lab import cluster_config, queue

WITH_EXTRA = cluster_config(queue(), queue("extra", static=1, dynamic=0))
SHRUNK_BY_FORCE = cluster_config(queue(static=1, dynamic=1), QueueUpdateStrategy="TERMINATE")


def test_removing_a_busy_node_is_refused_and_names_the_job(engine):
    job = engine.sim.submit_job("q", nodes="q-st-cr-2")

    status = engine.apply(SHRUNK)

    assert (status.state, status.error.code) == ("refused", "jobs_would_be_killed")
    assert f"job {job}" in status.error.message
    assert "--wait-for-jobs" in status.next_commands[0]
    assert [hit.effect for hit in engine.client.plan_of(status.id).jobs] == ["blocks"]
    assert engine.calls() == []


@pytest.mark.parametrize(
    ("config", "options"), [(SHRUNK, {"kill_jobs": True}), (SHRUNK_BY_FORCE, {})]
)
def test_consent_ends_only_the_jobs_on_the_vanishing_nodes(engine, config, options):
    stays = engine.sim.submit_job("q", nodes="q-st-cr-1", cpus=2)
    goes = engine.sim.submit_job("q", cpus=2)

    assert engine.apply(config, **options).state == "succeeded"

    assert [lost.id for lost in engine.sim.lost_jobs()] == [goes]
    assert engine.sim.job(stays).state == "RUNNING"


def test_terminate_is_no_consent_to_lose_a_pending_job(make_engine):
    engine = make_engine(TWO_QUEUES)
    engine.sim.submit_job("extra", held=True)

    status = engine.apply(cluster_config(QueueUpdateStrategy="TERMINATE"))

    assert status.error.code == "jobs_would_be_killed"


@pytest.mark.parametrize("call", ["slurm.fence", "clustermgtd.stop", "files.write"])
def test_a_job_that_arrives_after_the_plan_is_still_spared(engine, call):
    files, arrived = engine.files(), []

    def arrive(when, name):
        if (when, name) == ("before", call) and not arrived:
            arrived.append(engine.sim.submit_job("q", nodes="q-st-cr-2"))

    engine.sim.set_hook(arrive)
    status = engine.apply(SHRUNK)
    engine.run_for(300)

    assert (status.state, status.error.code) == ("refused", "jobs_would_be_killed")
    assert engine.sim.job(arrived[0]).state == "RUNNING"
    assert (engine.files(), engine.sim.slurm.reservations()) == (files, {})


def test_waiting_for_jobs_drains_first_and_applies_when_they_end(engine):
    job = engine.sim.submit_job("q", nodes="q-st-cr-2")
    update = engine.waiting(SHRUNK)
    engine.sim.submit_job("q", nodes="q-st-cr-1", cpus=2)
    latecomer = engine.sim.submit_job("q", cpus=1)
    engine.run_for(3600)

    assert update.status().state == "waiting"
    assert job in update.status().step("vacate").detail
    assert engine.sim.clustermgtd.status().state == "running"
    assert "q-st-cr-2" not in engine.sim.job(latecomer).nodes
    engine.sim.finish_job(job)

    assert ended(engine.finish(update)) == ("succeeded", "applied")
    assert not engine.sim.lost_jobs() and not engine.sim.slurm.reservations()


def test_the_queue_of_a_partition_that_is_to_go_runs_out_first(make_engine):
    engine = make_engine(cluster_config(queue(), queue("extra", static=1, dynamic=0)))
    jobs = [engine.sim.submit_job("extra", cpus=2, duration=300) for _ in range(3)]

    update = engine.waiting(START)

    assert engine.sim.slurm.partitions()["extra"].state == "DRAIN"
    assert engine.finish(update).state == "succeeded"
    assert [engine.sim.job(job).state for job in jobs] == ["COMPLETED"] * 3


def test_cancelling_a_waiting_update_gives_back_its_nodes_and_partition(make_engine):
    engine = make_engine(cluster_config(queue(), queue("extra", static=1)))
    engine.sim.submit_job("extra")
    update = engine.waiting(START)
    assert engine.sim.slurm.reservations()
    engine.client.pause("lab")

    status = engine.finish(engine.client.cancel(update.id))

    assert ended(status) == ("cancelled", "restored")
    assert not engine.sim.slurm.reservations()
    assert engine.sim.slurm.partitions()["extra"].state == "UP"
    assert not engine.head.journal.attempt_ids()


def test_a_waiting_update_blocks_no_other_and_is_superseded_by_its_commit(engine):
    engine.sim.submit_job("q", nodes="q-st-cr-2")
    waiting = engine.waiting(SHRUNK)

    urgent = engine.apply(with_setting(KillWait=45))
    superseded = engine.finish(waiting)

    assert urgent.state == "succeeded"
    assert (superseded.state, superseded.error.code) == ("cancelled", "superseded")
    assert not engine.sim.slurm.reservations()
    assert engine.sim.slurm.live_config().settings["killwait"].startswith("45")


def test_a_waiting_update_outlasts_another_that_fails(engine):
    job = engine.sim.submit_job("q", nodes="q-st-cr-2")
    waiting = engine.waiting(SHRUNK)
    engine.sim.faults.fail("slurm.reconfigure", passing=False)

    assert ended(engine.apply(GROWN)) == ("failed", "restored")
    assert waiting.status().state == "waiting" and engine.sim.slurm.reservations()
    engine.sim.finish_job(job)

    assert states(engine.finish(waiting))["commit"] == "succeeded"


def test_an_administrators_reservation_is_not_lost_with_its_nodes(engine):
    engine.sim.admin.reserve("maintenance", ["q-dy-cr-2"])

    status = engine.apply(SHRUNK)

    assert status.error.code == "reservation_would_be_lost"
    assert set(engine.sim.slurm.reservations()) == {"maintenance"}


def test_a_job_that_asks_for_a_fenced_node_gets_its_turn(engine):
    first = engine.sim.submit_job("q", nodes="q-st-cr-2")
    update = engine.waiting(SHRUNK)
    second = engine.sim.submit_job("q", nodes="q-st-cr-2", duration=60)
    engine.sim.finish_job(first)

    assert engine.finish(update).state == "succeeded"
    assert engine.sim.job(second).state == "COMPLETED"


@pytest.mark.parametrize("ids", ["ab", "ba"])
def test_two_updates_that_wait_for_one_job_apply_in_their_order(engine, ids):
    job = engine.sim.submit_job("q", nodes="q-st-cr-2")
    older = engine.waiting(SHRUNK, id=ids[0])
    newer = engine.waiting(cluster_config(queue(static=1, dynamic=2)), id=ids[1])
    engine.sim.finish_job(job)

    assert (engine.finish(older).revision, engine.finish(newer).revision) == (1, 2)


def test_a_cancel_leaves_closed_what_an_administrator_closed_meanwhile(make_engine):
    engine = make_engine(WITH_EXTRA)
    engine.sim.submit_job("extra", held=True)
    update = engine.waiting(START)
    engine.sim.admin.set_partition_state("extra", "INACTIVE")
    engine.run_for(100)

    engine.finish(engine.client.cancel(update.id))

    assert engine.sim.slurm.partitions()["extra"].state == "INACTIVE"


def test_a_partition_that_a_restart_reopens_under_a_waiting_update_is_closed_again(make_engine):
    engine = make_engine(WITH_EXTRA)
    engine.sim.submit_job("extra")
    engine.waiting(START)

    engine.sim.admin.stop("slurmctld")
    engine.sim.admin.start("slurmctld")
    engine.run_for(100)

    assert engine.sim.slurm.partitions()["extra"].state == "DRAIN"
