"""Storms of reports."""

import random

import pytest

from slurmroll import Refused
from slurmroll.health.settings import BreakerSettings
from tests.health.samples import ascend, dead_card
from tests.support.invariants import assert_healthy
from tests.support.rollouts import Verdicts, roll, unavailable


def nodes(first, last):
    return [f"q-st-cr-{number}" for number in range(first, last + 1)]


def is_open(ward):
    return ward.client.health("lab").breaker_open


@pytest.mark.parametrize(("size", "limit"), [(1, 2), (20, 2), (100, 10), (10_000, 50)])
def test_the_limit_is_a_share_between_a_floor_and_a_count(size, limit):
    assert BreakerSettings().limit(size) == limit


@pytest.mark.parametrize("size", [100, pytest.param(10_000, marks=pytest.mark.long)])
def test_a_storm_of_false_reports_trips_it_and_harms_nothing(make_ward, size):
    ward = make_ward(size, grace=0)
    job = ward.sim.submit_job("q", node_count=50)

    ward.report(*map(dead_card, nodes(1, size)))
    ward.run_for(100)
    ward.redis.flushdb()
    ward.start_worker()
    ward.run_for(100)

    health = ward.client.health("lab")
    assert (health.breaker_open, health.waiting) == (True, size)
    assert not unavailable(ward.sim)
    with pytest.raises(Refused, match="whether to drop"):
        ward.client.reset_breaker("lab")

    ward.order(ward.client.reset_breaker, "drop")
    ward.report(*map(dead_card, nodes(1, 100)))
    ward.run_for(100)

    assert not is_open(ward) and not ward.sim.replacements()
    assert ward.sim.job(job).state == "RUNNING"
    assert_healthy(ward)


@pytest.mark.parametrize("report", [dead_card, lambda node: ascend(node, cut=[1])])
def test_a_slow_storm_trips_it_and_its_first_victims_keep_their_jobs(make_ward, report):
    ward = make_ward(6, dynamic=100, grace=200)
    ward.sim.submit_job("q", nodes=nodes(1, 6), node_count=6)

    for node in nodes(1, 6):
        ward.report(report(node))
    ward.run_for(400)
    assert is_open(ward) and unavailable(ward.sim) == set(nodes(1, 2))

    ward.order(ward.client.reset_breaker, "drop")
    assert_healthy(ward)


def test_a_replacement_under_way_still_meets_the_gate_when_the_storm_is_dropped(
    make_ward, tmp_path
):
    check = Verdicts(tmp_path / "check")
    check.exit_with(1)
    ward = make_ward(6, rollout={"check": check.argv})
    ward.sim.set_delays(node_boot=300)
    ward.report(dead_card("q-st-cr-1"))
    ward.run_until(lambda: ward.node().phase == "replacing")
    ward.report(*map(dead_card, nodes(2, 6)))

    ward.order(ward.client.reset_breaker, "drop")
    ward.run_for(600)

    assert "no GPU" in ward.node().held and unavailable(ward.sim) == {"q-st-cr-1"}


def test_nodes_recover_while_it_is_open_and_only_a_person_closes_it(make_ward):
    ward = make_ward(6)
    ward.report(ascend("q-st-cr-1", cut=[1]))
    ward.report(*map(dead_card, nodes(2, 6)))
    assert unavailable(ward.sim) == {"q-st-cr-1"}

    ward.report(*map(ascend, nodes(1, 6)))
    ward.run_for(200)

    assert is_open(ward)
    assert_healthy(ward)


def test_a_replay_repairs_the_backlog_within_the_budget(make_ward):
    ward = make_ward(4, rollout={"max_unavailable": 2})
    ward.report(*map(dead_card, nodes(1, 4)))

    ward.order(ward.client.reset_breaker, "replay")
    assert len(unavailable(ward.sim)) == 2
    ward.run_until(lambda: not ward.client.health("lab").faulty)

    assert ward.sim.replacements() == dict.fromkeys(nodes(1, 4), 1) and not is_open(ward)


@pytest.mark.long
def test_ten_thousand_nodes_roll_within_one_budget_while_reports_arrive(make_ward):
    size, budget, chance = 10_000, 1000, random.Random(6)
    ward = make_ward(size)
    update = roll(ward, size, max_unavailable=budget)
    faulty, most = chance.sample(nodes(1, size), 40), 0

    for node in faulty:
        ward.report(dead_card(node))
        most = max(most, len(unavailable(ward.sim)))
    while ward.head.journal.rollout_ids() or ward.client.health("lab").faulty:
        ward.run_for(1)
        most = max(most, len(unavailable(ward.sim)))
    ward.run_for(60)

    replaced = ward.sim.replacements()
    assert most == budget and update.status().rollout.replaced == len(replaced) == size
    assert {node for node, times in replaced.items() if times > 1} <= set(faulty)
    assert not is_open(ward)
    assert_healthy(ward)
