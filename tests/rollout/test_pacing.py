"""Rollouts within a budget: canaries, the gate, deadlines, orders and later updates."""

import pytest

from slurmroll.errors import Refused
from slurmroll.rollout.settings import RolloutSettings, nodes_in
from tests.support.changes import with_image
from tests.support.invariants import assert_healthy
from tests.support.rollouts import BudgetWatch, fleet, roll, unavailable


def names(count):
    return [f"q-st-cr-{number}" for number in range(1, count + 1)]


def until_state(engine, update, state):
    engine.run_until(lambda: update.status().rollout.state == state)
    engine.run_for(60)
    return update.status().rollout


@pytest.mark.parametrize(
    ("amount", "among", "nodes"), [("3", 9, 3), ("25%", 10, 2), ("1%", 5, 1), ("29 %", 100, 29)]
)
def test_a_share_is_rounded_down_but_never_to_nothing(amount, among, nodes):
    assert nodes_in(RolloutSettings(max_unavailable=amount).max_unavailable, among) == nodes


def test_a_pace_that_makes_no_sense_is_refused(engine):
    for options, words in [
        *(({"max_unavailable": bad}, "number of nodes") for bad in (0, -1, "101%", "x", 1.5, True)),
        ({"on_deadline": "skip"}, "needs a drain_deadline"),
        ({"on_deadline": "requeue", "drain_deadline": 5}, "needs kill_jobs"),
    ]:
        with pytest.raises(Refused, match=words):
            engine.submit(with_image("DRAIN"), **options)


@pytest.mark.parametrize("services", [{}, {"clustermgtd": None}], ids=["managed", "unmanaged"])
def test_each_node_is_replaced_once_within_the_budget_and_idle_ones_first(make_engine, services):
    engine = fleet(make_engine, 6, services=services)
    for node, duration in (("q-st-cr-1", 3000), ("q-st-cr-2", 2500), ("q-st-cr-3", 2000)):
        engine.sim.submit_job("q", nodes=node, duration=duration)
    watch = BudgetWatch(engine.sim)

    update = roll(engine, 6, max_unavailable="34%")
    engine.run_for(1000)
    midway = update.status().rollout
    engine.finish_rollouts()

    assert (midway.done, midway.draining, midway.queued) == (
        *("q-st-cr-[4-6]", "q-st-cr-[2-3]", "q-st-cr-1"),
    )
    assert watch.most == 2
    assert engine.sim.replacements() == dict.fromkeys(names(6), 1)
    assert not engine.sim.lost_jobs() and not unavailable(engine.sim)
    assert update.status().rollout.state == "done"


def test_a_dynamic_node_comes_back_to_be_checked_and_a_sleeping_one_stays(make_engine, check):
    engine = fleet(make_engine, 0, 3, rollout={"check": check.argv})
    engine.sim.submit_job("q", nodes="q-dy-cr-2", duration=300)
    engine.run_for(100)

    roll(engine, 0, 3)
    engine.finish_rollouts()

    assert check.calls() == ["q-dy-cr-2"]
    assert engine.sim.replacements() == {"q-dy-cr-2": 1}
    assert_healthy(engine)


@pytest.mark.parametrize(
    ("fault", "why"),
    [("check", "no GPU on q-st-cr-1"), ("invalid", "invalid"), ("silent", "not back in service")],
)
def test_a_bad_canary_halts_it_after_one_node_and_gets_no_job(make_engine, check, fault, why):
    engine = fleet(make_engine, 4, rollout={"check": check.argv}, timing={"replacement": 300})
    if fault == "check":
        check.exit_with(1)
    else:
        engine.sim.faults.spoil_boots(names(4), fault)

    update = roll(engine, 4, canary=1)
    job = engine.sim.submit_job("q", nodes="q-st-cr-1")
    rollout = until_state(engine, update, "halted")

    assert update.wait(10, rollout=True).rollout.state == "halted"
    assert "canary" in rollout.why and why in rollout.failed["q-st-cr-1"]
    assert list(engine.sim.replacements()) == ["q-st-cr-1"]
    assert unavailable(engine.sim) == {"q-st-cr-1"}
    assert engine.sim.job(job).state == "PENDING"


def test_too_many_failures_halt_it_and_resume_checks_them_again(make_engine, check):
    engine = fleet(make_engine, 8, rollout={"check": check.argv, "max_unavailable": 3})
    check.exit_with(1, "q-st-cr-2")
    check.exit_with(1, "q-st-cr-4")
    update = roll(engine, 8, max_failures=1)

    halted = until_state(engine, update, "halted")
    check.exit_with(0, "q-st-cr-2")
    check.exit_with(0, "q-st-cr-4")
    engine.client.resume_rollout(update.id)
    engine.finish_rollouts()

    assert halted.why == "q-st-cr-[2,4] failed, and at most 1 may" and halted.queued
    assert engine.sim.replacements() == dict.fromkeys(names(8), 1)
    assert_healthy(engine)


def test_a_check_that_says_not_yet_is_asked_again(make_engine, check):
    engine = fleet(make_engine, 1, rollout={"check": check.argv})
    check.exit_with(75)
    update = roll(engine, 1)

    engine.run_until(lambda: len(check.calls()) > 1)
    assert update.status().rollout.checking == "q-st-cr-1"
    check.exit_with(0)
    engine.finish_rollouts()

    assert_healthy(engine)


@pytest.mark.parametrize(
    ("then", "state", "replaced", "lost"),
    [
        ("halt", "halted", 0, []),
        ("skip", "done", 0, []),
        ("requeue", "running", 1, ["REQUEUED"]),
        ("terminate", "done", 2, ["REQUEUED", "CANCELLED"]),
    ],
)
def test_what_happens_at_the_drain_deadline(make_engine, then, state, replaced, lost):
    engine = fleet(make_engine, 2)
    engine.sim.submit_job("q", nodes="q-st-cr-1")
    engine.sim.submit_job("q", nodes="q-st-cr-2", requeue=False)

    update = roll(engine, 2, drain_deadline=200, on_deadline=then, kill_jobs=bool(lost))
    engine.run_for(150)
    assert not engine.sim.lost_jobs()
    engine.run_for(400)

    rollout = update.status().rollout
    assert (rollout.state, rollout.replaced) == (state, replaced)
    assert [job.outcome for job in engine.sim.lost_jobs()] == lost
    assert unavailable(engine.sim) == ({"q-st-cr-2"} if then == "requeue" else set())


def test_terminate_keeps_to_the_budget(make_engine):
    engine = fleet(make_engine, 3)
    jobs = [engine.sim.submit_job("q", nodes=name) for name in names(3)]
    watch = BudgetWatch(engine.sim)

    roll(engine, 3, strategy="TERMINATE", max_unavailable=1)
    engine.finish_rollouts()

    assert watch.most == 1 and [lost.id for lost in engine.sim.lost_jobs()] == jobs


@pytest.mark.parametrize("options", [{}, {"max_unavailable": 2}], ids=["at once", "paced"])
def test_a_pause_gives_back_the_nodes_that_wait_for_jobs(make_engine, options):
    engine = fleet(make_engine, 1, 1)
    jobs = [engine.sim.submit_job("q", nodes=name) for name in ("q-st-cr-1", "q-dy-cr-1")]
    engine.run_for(100)
    update = roll(engine, 1, 1, **options)

    assert engine.client.pause_rollout(update.id, "a deadline").asked == "pause"
    assert until_state(engine, update, "paused").why.endswith(": a deadline")
    assert not unavailable(engine.sim)
    for job in jobs:
        engine.sim.finish_job(job)
    engine.run_for(200)
    # Slurm takes back a drain, but not a request to power down.
    assert list(engine.sim.replacements()) == ([] if options else ["q-dy-cr-1"])
    engine.client.resume_rollout(update.id)
    engine.finish_rollouts()

    assert engine.sim.replacements() == {"q-st-cr-1": 1, "q-dy-cr-1": 1}
    assert_healthy(engine)


def test_an_abort_leaves_the_rest_and_keeps_a_failed_node_out_until_released(make_engine, check):
    engine = fleet(make_engine, 3, rollout={"check": check.argv})
    check.exit_with(1)
    update = roll(engine, 3, canary=1)
    until_state(engine, update, "halted")

    engine.client.abort_rollout(update.id)
    aborted = until_state(engine, update, "aborted")
    assert aborted.left_alone == {"q-st-cr-[2-3]": "the rollout was aborted"}
    assert unavailable(engine.sim) == {"q-st-cr-1"}
    engine.client.release_rollout(update.id)
    engine.finish_rollouts()

    assert engine.sim.replacements() == {"q-st-cr-1": 1}
    assert_healthy(engine)
    with pytest.raises(Refused, match="is aborted"):
        engine.client.resume_rollout(update.id)


def test_an_administrators_drain_costs_no_budget_and_is_kept(make_engine):
    engine = fleet(make_engine, 3)
    engine.sim.submit_job("q", nodes="q-st-cr-1")
    engine.sim.admin.drain(["q-st-cr-1"], "bad memory")

    update = roll(engine, 3, max_unavailable=1)
    engine.finish_rollouts()

    assert update.status().rollout.left_alone == {"q-st-cr-1": "bad memory"}
    assert engine.sim.slurm.nodes()["q-st-cr-1"].reason == "bad memory"
    assert engine.sim.replacements() == {"q-st-cr-2": 1, "q-st-cr-3": 1}


def test_a_later_update_is_not_blocked_and_retargets_it_at_the_same_pace(make_engine):
    engine = fleet(make_engine, 8)
    watch = BudgetWatch(engine.sim)
    first = roll(engine, 8, max_unavailable=2)
    engine.run_until(lambda: first.status().rollout.replaced >= 2)

    second = roll(engine, 8, image=2)
    before = engine.sim.replacements()
    engine.finish_rollouts()

    assert len(before) < 8 and watch.most == 2
    assert engine.sim.replacements() == {name: before.get(name, 0) + 1 for name in names(8)}
    assert first.status().rollout.state == second.status().rollout.state == "done"
    assert_healthy(engine)


def test_a_corrected_update_begins_with_the_failed_canary(make_engine, check):
    engine = fleet(make_engine, 3, rollout={"check": check.argv})
    check.exit_with(1)
    until_state(engine, roll(engine, 3, canary=1, max_unavailable=1), "halted")
    job = engine.sim.submit_job("q", nodes="q-st-cr-1", duration=10)
    watch = BudgetWatch(engine.sim)

    check.exit_with(0)
    roll(engine, 3, image=2)
    engine.finish_rollouts()

    assert check.calls() == ["q-st-cr-1", *names(3)] and watch.most == 1
    assert engine.sim.replacements() == {"q-st-cr-1": 2, "q-st-cr-2": 1, "q-st-cr-3": 1}
    assert engine.sim.job(job).state == "COMPLETED"
    assert_healthy(engine)


def test_aborting_the_later_rollout_does_not_set_the_earlier_one_going(make_engine):
    engine = fleet(make_engine, 2)
    jobs = [engine.sim.submit_job("q", nodes=name) for name in names(2)]
    roll(engine, 2, max_unavailable=1)
    second = roll(engine, 2, image=2)

    engine.client.abort_rollout(second.id)
    until_state(engine, second, "aborted")
    for job in jobs:
        engine.sim.finish_job(job)
    engine.finish_rollouts()

    assert not engine.sim.replacements()
    assert_healthy(engine)


def test_time_in_which_nobody_looked_does_not_fail_a_node(make_engine, check):
    engine = fleet(make_engine, 2, rollout={"check": check.argv})
    update = roll(engine, 2, canary=1)
    engine.run_until(lambda: update.status().rollout.replacing)

    engine.sim.advance(2 * engine.site.timing.replacement)
    engine.start_worker()
    engine.run_for(600)

    assert update.status().rollout.state == "done"
    assert engine.sim.replacements() == dict.fromkeys(names(2), 1)


def test_a_command_that_slurm_keeps_refusing_holds_up_no_check_and_no_order(make_engine, check):
    engine = fleet(make_engine, 2, rollout={"check": check.argv})
    engine.sim.submit_job("q", nodes="q-st-cr-2")
    update = roll(engine, 2, drain_deadline=10, on_deadline="requeue", kill_jobs=True)
    engine.sim.faults.fail("slurm.requeue_jobs", times=None, passing=False)

    engine.client.resume_rollout(update.id)
    engine.run_for(600)

    report = engine.client.rollout(update.id)
    assert (report.rollout.done, report.asked) == ("q-st-cr-1", None)
