"""`plan --forecast`, held against the rollout that then happens."""

import pytest

from slurmroll_apps.cli.views.plan import plan_lines
from tests.support.changes import with_image
from tests.support.rollouts import fleet, roll


def plan(engine, static, **options):
    config = with_image("DRAIN", image="ami-00000000000000009", static=static, dynamic=0)
    return engine.plan(config, provisioned=True, forecast=True, **options)


def foresee(engine, static, **options):
    return plan(engine, static, **options).rollout


def test_it_changes_nothing_and_draws_the_capacity(make_engine):
    engine = fleet(make_engine, 5)

    planned = plan(engine, 5, max_unavailable=2, canary=1)

    forecast = planned.rollout.forecast
    assert (forecast.seconds, forecast.nodes, forecast.lowest) == (900, 5, 3)
    assert [count for _, count in forecast.capacity] == [4] * 20 + [3] * 40 + [5]
    assert not engine.sim.calls()
    text = "\n".join(line.text for line in plan_lines(planned))
    assert "forecast: 15 min, with at least 3 of 5 nodes in service" in text
    assert "█" in text and "none was measured yet" in text


def test_it_learns_how_long_a_node_takes_and_then_matches_the_rollout(make_engine):
    engine = fleet(make_engine, 8, services={"clustermgtd": None})
    engine.idle_step = 10
    roll(engine, 8, max_unavailable=8)
    engine.finish_rollouts()
    for number in range(7):
        engine.sim.submit_job("q", cpus=2, duration=150 * (number + 1))

    forecast = foresee(engine, 8, max_unavailable=2).forecast
    began = engine.sim.clock.now()
    roll(engine, 8, image=2, max_unavailable=2)
    engine.finish_rollouts()

    assert forecast.seconds == pytest.approx(engine.sim.clock.now() - began, rel=0.1)
    assert "median of the last 8" in forecast.assumptions[0]


def test_pending_jobs_take_the_nodes_that_come_free(make_engine):
    engine = fleet(make_engine, 2)
    for _ in range(2):
        engine.sim.submit_job("q", cpus=2, duration=1000)
    alone = foresee(engine, 2, max_unavailable=1).forecast
    engine.sim.submit_job("q", cpus=2, duration=1000)

    assert (alone.seconds, foresee(engine, 2, max_unavailable=1).forecast.seconds) == (1600, 2300)


@pytest.mark.parametrize(
    ("options", "seconds", "unfinished"),
    [
        ({}, None, "q-st-cr-1"),
        ({"drain_deadline": 50}, None, "q-st-cr-1"),
        ({"drain_deadline": 50, "on_deadline": "skip"}, 300, "q-st-cr-1"),
        ({"drain_deadline": 50, "on_deadline": "requeue", "kill_jobs": True}, 350, ""),
    ],
)
def test_a_job_without_a_time_limit(make_engine, options, seconds, unfinished):
    engine = fleet(make_engine, 2)
    engine.sim.submit_job("q", nodes="q-st-cr-1")

    forecast = foresee(engine, 2, **options).forecast

    assert (forecast.seconds, forecast.unfinished) == (seconds, unfinished)
