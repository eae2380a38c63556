"""Nodes that are not cloud nodes: drained, then rebooted or given to the site's program."""

import pytest

from slurmroll.rollout import repairs
from tests.rollout.test_pacing import until_state
from tests.rollout.test_repairs import ask, until, withdraw
from tests.support.invariants import assert_healthy
from tests.support.lab import cluster_config
from tests.support.rollouts import BudgetWatch, add_plain_nodes, unavailable

NODE = "plain-1"


@pytest.fixture
def make_plain(make_engine):
    def make(*settings, **site):
        add_plain_nodes(engine := make_engine(**site), "plain-[1-2]", *settings)
        return engine

    return make


def roll(engine, **options):
    update = engine.submit(cluster_config(), replace_nodes="plain-[1-2]", **options)
    assert engine.finish(update).state == "succeeded"
    return update


def test_each_is_rebooted_once_after_its_jobs(make_plain):
    engine = make_plain()
    engine.sim.submit_job("plain", nodes=NODE, duration=500)
    watch, before = BudgetWatch(engine.sim), engine.sim.slurm.nodes_and_boots()[1]

    roll(engine, max_unavailable=1)
    engine.finish_rollouts()

    after = engine.sim.slurm.nodes_and_boots()[1]
    assert {name for name in after if after[name] != before[name]} == {NODE, "plain-2"}
    assert watch.most == 1
    assert_healthy(engine)


def test_a_release_lifts_the_drain_of_a_node_whose_replacement_failed(make_plain, check):
    engine = make_plain(rollout={"replace": check.argv})
    check.exit_with(1)
    update = roll(engine, canary=1)
    until_state(engine, update, "halted")
    assert unavailable(engine.sim) == {NODE}

    engine.client.release_rollout(update.id)
    engine.run_for(60)

    assert not unavailable(engine.sim)


def test_a_release_does_not_end_a_repairs_hold(make_plain, check):
    engine = make_plain(rollout={"replace": check.argv})
    check.exit_with(1)
    update = roll(engine, canary=1)
    until_state(engine, update, "halted")
    ask(engine, "hold", NODE)
    engine.run_for(60)

    engine.client.release_rollout(update.id)
    engine.run_for(60)
    assert until(engine, "held", NODE).drained
    withdraw(engine, NODE)

    assert not unavailable(engine.sim)


def test_deleting_a_repairs_reservation_lifts_its_drain_too(make_plain):
    engine = make_plain()
    ask(engine, "hold", NODE)
    engine.run_for(60)

    engine.sim.admin.reserve(repairs.fence_of(NODE), ())

    assert until(engine, "over", NODE).outcome == "resumed"
    engine.run_for(60)
    assert_healthy(engine)


def test_a_repair_that_nothing_can_reboot_says_so_at_once(make_plain):
    engine = make_plain("")

    ask(engine, "replace", NODE)
    engine.run_for(60)

    failed = repairs.progress(engine.head.journal)[NODE]
    assert failed.phase == "failed" and "RebootProgram" in failed.detail
    assert unavailable(engine.sim) == {NODE}


def test_power_saving_that_clears_the_drain_is_no_resume_and_the_node_is_woken(make_plain, check):
    engine = make_plain(rollout={"check": check.argv})
    ask(engine, "hold", NODE)
    engine.run_until(lambda: "powered_down" in engine.sim.slurm.nodes()[NODE].flags)
    engine.run_for(60)
    assert repairs.progress(engine.head.journal)[NODE].phase == "held"

    ask(engine, "replace", NODE)

    assert until(engine, "over", NODE).outcome == "replaced" and check.calls() == [NODE]
