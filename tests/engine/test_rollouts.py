"""Replacing outdated nodes."""

import pytest

from tests.support.changes import ended, with_image
from tests.support.lab import cluster_config, queue

STATIC = ("q-st-cr-1", "q-st-cr-2")


def test_drain_replaces_each_running_node_once_after_its_job(engine):
    job = engine.sim.submit_job("q", nodes="q-st-cr-1", duration=3000)
    update = engine.submit(with_image("DRAIN"), provisioned=True)

    assert ended(engine.finish(update)) == ("succeeded", "applied")
    engine.run_for(1000)
    assert engine.sim.replacements() == {"q-st-cr-2": 1}
    assert (update.status().rollout.replaced, update.status().rollout.waiting) == (1, "q-st-cr-1")
    engine.finish_rollouts()

    assert engine.sim.job(job).state == "COMPLETED"
    assert engine.sim.replacements() == dict.fromkeys(STATIC, 1)
    assert update.status().rollout.state == "done"
    assert not any("drain" in node.flags for node in engine.sim.slurm.nodes().values())


def test_terminate_ends_the_jobs_of_the_changed_queue_only(make_engine):
    other = queue("other", static=1)
    engine = make_engine(cluster_config(queue(), other))
    ends, stays = engine.sim.submit_job("q"), engine.sim.submit_job("other")

    engine.apply(with_image("TERMINATE", other), provisioned=True)
    engine.finish_rollouts()

    assert [lost.id for lost in engine.sim.lost_jobs()] == [ends]
    assert engine.sim.job(stays).state == "RUNNING"
    assert engine.sim.replacements() == dict.fromkeys(STATIC, 1)


def test_the_strategy_option_overrides_the_file(engine):
    engine.sim.submit_job("q", duration=100)

    engine.apply(with_image("TERMINATE"), provisioned=True, strategy="DRAIN")
    engine.finish_rollouts()

    assert not engine.sim.lost_jobs()


@pytest.mark.parametrize("strategy", ["DRAIN", "TERMINATE"])
def test_an_administrators_drain_is_left_alone_and_reported(engine, strategy):
    engine.sim.submit_job("q", nodes="q-st-cr-2")
    engine.sim.admin.drain(["q-st-cr-2"], "bad memory")

    update = engine.submit(with_image(strategy), provisioned=True)
    engine.finish(update)
    engine.finish_rollouts()

    node = engine.sim.slurm.nodes()["q-st-cr-2"]
    assert "drain" in node.flags and node.reason == "bad memory"
    assert update.status().rollout.left_alone == {"q-st-cr-2": "bad memory"}


def test_without_clustermgtd_the_rollout_brings_static_nodes_back_itself(make_engine):
    engine = make_engine(services={"clustermgtd": None})

    engine.apply(with_image("DRAIN"), provisioned=True)
    engine.finish_rollouts()

    assert engine.sim.replacements() == dict.fromkeys(STATIC, 1)
    nodes = engine.sim.slurm.nodes()
    assert all(nodes[name].flags == {"idle", "cloud"} for name in STATIC)


def test_a_mark_lost_with_the_controller_is_made_again(engine):
    engine.sim.submit_job("q", nodes="q-st-cr-1", duration=500)
    engine.apply(with_image("DRAIN"), provisioned=True)

    engine.sim.faults.kill("slurmctld")
    engine.sim.admin.start("slurmctld")
    engine.finish_rollouts()

    assert engine.sim.replacements() == dict.fromkeys(STATIC, 1)
    assert not engine.sim.slurm.reservations()


def test_a_node_that_is_free_and_still_not_replaced_is_reported_as_stuck(engine):
    engine.sim.admin.stop("clustermgtd")
    update = engine.submit(with_image("DRAIN"), provisioned=True)

    engine.run_for(engine.site.timing.replacement + 100)

    assert update.status().rollout.stuck == "q-st-cr-[1-2]"
    assert engine.sim.clustermgtd.status().state == "stopped"


def test_a_later_terminate_takes_over_from_a_drain_under_way(engine):
    job = engine.sim.submit_job("q", nodes="q-st-cr-1")
    engine.apply(with_image("DRAIN"), provisioned=True)

    engine.apply(with_image("TERMINATE", image="ami-00000000000000002"), provisioned=True)
    engine.finish_rollouts()

    assert [lost.id for lost in engine.sim.lost_jobs()] == [job]
    assert engine.sim.replacements()["q-st-cr-1"] == 1


def test_a_rollback_inherits_no_consent(make_engine):
    engine = make_engine(cluster_config(QueueUpdateStrategy="TERMINATE"))
    engine.apply(with_image("TERMINATE"), provisioned=True)
    engine.finish_rollouts()
    job = engine.sim.submit_job("q", duration=900)

    assert engine.finish(engine.client.rollback("lab", provisioned=True)).state == "succeeded"
    engine.finish_rollouts()

    assert engine.sim.job(job).state == "COMPLETED" and not engine.sim.lost_jobs()
    assert engine.sim.replacements() == dict.fromkeys(STATIC, 2)


def test_a_drain_that_comes_after_our_mark_survives_the_power_down(engine):
    job = engine.sim.submit_job("q", nodes="q-dy-cr-1")
    engine.run_for(200)
    update = engine.apply(with_image("DRAIN"), provisioned=True)
    engine.sim.admin.drain(["q-dy-cr-1"], "bad memory")
    engine.run_for(60)

    engine.sim.finish_job(job)
    engine.finish_rollouts()

    node = engine.sim.slurm.nodes()["q-dy-cr-1"]
    assert "drain" in node.flags and node.reason == "bad memory"
    assert engine.client.status(update.id).rollout.left_alone == {"q-dy-cr-1": "bad memory"}


def test_a_node_that_was_booting_the_old_image_is_replaced_once_it_is_up(engine):
    engine.sim.set_delays(node_boot=400)
    engine.apply(with_image("DRAIN"), provisioned=True)
    engine.run_for(100)

    config = with_image("DRAIN", image="ami-00000000000000002")
    second = engine.apply(config, provisioned=True, force_window=True)
    engine.finish_rollouts()

    rollout = engine.client.status(second.id).rollout
    assert (rollout.replaced, rollout.left_alone) == (2, {})


def test_no_job_dies_for_a_revision_that_has_been_rolled_back(engine):
    engine.sim.submit_job("q", nodes="q-st-cr-1")
    engine.sim.faults.fail("slurm.update_nodes", times=None, passing=False)
    engine.apply(with_image("TERMINATE"), provisioned=True)
    engine.client.pause("lab")
    engine.sim.faults.clear()

    assert engine.finish(engine.client.rollback("lab", provisioned=True)).state == "succeeded"
    engine.client.resume("lab")
    engine.run_for(600)

    assert not engine.sim.lost_jobs()


def test_a_failed_retry_keeps_the_rollout_of_the_run_that_committed(engine):
    update = engine.submit(with_image("DRAIN"), provisioned=True)
    engine.run_until(lambda: update.status().revision)
    engine.sim.advance(6)
    engine.sim.faults.kill("slurmctld")
    assert ended(engine.finish(update)) == ("failed", "applied")
    engine.sim.faults.fail("slurm.reconfigure", passing=False)

    retried = engine.finish(engine.client.retry(update.id))
    engine.finish_rollouts()

    assert (*ended(retried), retried.revision) == ("failed", "applied", 1)
    assert engine.sim.replacements() == dict.fromkeys(STATIC, 1)


def test_a_quick_replacement_of_a_node_whose_boot_was_unknown_is_not_replaced_again(engine):
    engine.sim.set_delays(registration=5, node_boot=0.2, clustermgtd_first_loop=0.2)
    engine.sim.admin.stop("slurmctld")
    engine.sim.admin.start("slurmctld")
    engine.sim.advance(1)
    assert engine.sim.slurm.boot_times(STATIC) == dict.fromkeys(STATIC)

    engine.apply(with_image("DRAIN"), provisioned=True)
    engine.finish_rollouts()

    assert engine.sim.replacements() == dict.fromkeys(STATIC, 1)
