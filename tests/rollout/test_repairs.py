"""Carrying out repairs, under the budget that rollouts have too."""

import pytest

from slurmroll.rollout import repairs
from slurmroll.rollout.repairs import Repair
from tests.support.invariants import assert_healthy
from tests.support.rollouts import BudgetWatch, fleet, roll, unavailable

NODE = "q-st-cr-1"


def ask(engine, action, node=NODE, id="first", **fields):
    repair = Repair(node=node, id=id, action=action, reason="card 2 is dead", **fields)
    repairs.ask(engine.head.journal, [repair])


def progress(engine, node=NODE):
    return repairs.progress(engine.head.journal)[node]


def until(engine, phase, node=NODE):
    engine.run_until(lambda: progress(engine, node).phase == phase)
    return progress(engine, node)


def withdraw(engine, *nodes):
    repairs.ask(engine.head.journal, withdraw=nodes or [NODE])
    engine.run_until(lambda: not repairs.ledger(engine.head.journal).nodes)


def test_a_hold_is_not_turned_into_a_replacement_and_ends_when_withdrawn(engine):
    ask(engine, "hold")
    until(engine, "held")
    job = engine.sim.submit_job("q", nodes=NODE, duration=5)
    engine.run_for(600)
    assert engine.sim.job(job).state == "PENDING" and not engine.sim.replacements()

    withdraw(engine)
    engine.run_for(20)

    assert engine.sim.job(job).state == "COMPLETED"
    assert_healthy(engine)


def test_a_hold_that_is_escalated_requeues_after_its_grace_and_replaces(make_engine, check):
    engine = make_engine(rollout={"check": check.argv})
    job = engine.sim.submit_job("q", nodes=NODE)
    ask(engine, "hold")
    engine.run_for(500)

    ask(engine, "replace", grace=200)
    engine.run_for(150)
    assert not engine.sim.lost_jobs()
    over = until(engine, "over")
    engine.run_for(300)

    assert (over.outcome, over.requeued) == ("replaced", (job,))
    assert engine.sim.replacements() == {NODE: 1} and check.calls() == [NODE]
    assert engine.sim.job(job).state == "RUNNING"
    assert_healthy(engine, may_lose=[job])


def test_a_job_that_forbids_a_requeue_or_is_at_the_limit_is_spared(engine):
    fixed = engine.sim.submit_job("q", nodes=NODE, requeue=False)
    moved = engine.sim.submit_job("q")
    ask(engine, "requeue", grace=0, requeue_limit=1)
    assert until(engine, "held").spared == (fixed,)
    engine.run_until(lambda: engine.sim.job(moved).state == "RUNNING")

    ask(engine, "replace", "q-st-cr-2", grace=0, requeue_limit=1)
    engine.run_for(300)

    assert progress(engine, "q-st-cr-2").spared == (moved,)
    assert [lost.id for lost in engine.sim.lost_jobs()] == [moved]
    assert not engine.sim.replacements()


def test_a_node_that_fails_the_gate_stays_out(make_engine, check):
    engine = make_engine(rollout={"check": check.argv})
    check.exit_with(1)
    ask(engine, "replace")

    assert "no GPU" in until(engine, "failed").detail
    engine.run_for(600)

    assert unavailable(engine.sim) == {NODE} and engine.sim.replacements() == {NODE: 1}


def test_an_administrator_who_lifts_the_fence_ends_the_repair(engine):
    ask(engine, "hold")
    until(engine, "held")

    engine.sim.admin.reserve(repairs.fence_of(NODE), ())

    assert until(engine, "over").outcome == "resumed"
    engine.run_for(100)
    assert not unavailable(engine.sim)


def test_a_fence_that_is_lost_with_the_controller_is_put_up_again(engine):
    ask(engine, "hold")
    engine.turn()
    assert progress(engine).phase == "held"

    engine.sim.faults.kill("slurmctld")
    engine.sim.admin.start("slurmctld")
    engine.run_for(100)

    assert progress(engine).phase == "held" and unavailable(engine.sim) == {NODE}


def test_a_hold_outlasts_a_restart_of_the_worker(engine):
    ask(engine, "hold")
    until(engine, "held")

    engine.start_worker()
    engine.run_for(100)

    assert progress(engine).phase == "held" and unavailable(engine.sim) == {NODE}


def test_someone_elses_drain_is_left_alone(engine):
    engine.sim.submit_job("q", nodes=NODE)
    engine.sim.admin.drain([NODE], "ticket 7")
    ask(engine, "replace", grace=0)

    assert until(engine, "held").detail == "left alone: ticket 7"
    withdraw(engine)

    assert engine.sim.slurm.nodes()[NODE].reason == "ticket 7" and not engine.sim.lost_jobs()


def test_a_node_that_slurm_does_not_know_has_vanished(engine):
    ask(engine, "replace", "nowhere-1")

    assert until(engine, "over", "nowhere-1").outcome == "vanished"


def test_a_repair_takes_the_place_of_a_node_that_only_waits_for_jobs(make_engine):
    engine = fleet(make_engine, 3)
    jobs = [engine.sim.submit_job("q", nodes=f"q-st-cr-{n}") for n in (1, 2, 3)]
    watch = BudgetWatch(engine.sim)
    update = roll(engine, 3, max_unavailable=1)

    ask(engine, "hold", "q-st-cr-3")
    ask(engine, "hold", "q-st-cr-2")
    engine.run_for(60)
    assert unavailable(engine.sim) == {"q-st-cr-3"}
    assert progress(engine, "q-st-cr-2").phase == "queued"
    withdraw(engine, "q-st-cr-2", "q-st-cr-3")
    for job in jobs:
        engine.sim.finish_job(job)
    engine.finish_rollouts()

    assert watch.most == 1 and update.status().rollout.replaced == 3


@pytest.mark.parametrize("head_start", [0, 70])
def test_a_node_that_is_outdated_and_faulty_is_replaced_once(make_engine, head_start):
    engine = fleet(make_engine, 2)
    engine.sim.set_delays(node_boot=200)
    roll(engine, 2, max_unavailable=1)
    engine.run_for(head_start)

    ask(engine, "replace", grace=0)
    until(engine, "over")
    engine.finish_rollouts()

    assert engine.sim.replacements() == {NODE: 1, "q-st-cr-2": 1}
    assert_healthy(engine)
