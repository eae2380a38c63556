"""Paced rollouts and repairs together, at scale and through crashes."""

import random
from collections import Counter

import pytest

from slurmroll.rollout import repairs
from slurmroll.rollout.repairs import Repair
from tests.support.engine import Crash
from tests.support.invariants import assert_healthy
from tests.support.rollouts import BudgetWatch, fleet, roll, unavailable


def replace(engine, node, grace):
    repair = Repair(node=node, id="first", action="replace", reason="card 2", grace=grace)
    repairs.ask(engine.head.journal, [repair])


def is_quiet(engine):
    outcomes = [each.outcome for each in repairs.progress(engine.head.journal).values()]
    return all(outcomes) and not (engine.head.journal.rollout_ids() or unavailable(engine.sim))


@pytest.mark.timeout(900)
@pytest.mark.parametrize("count", [50, pytest.param(10_000, marks=pytest.mark.long)])
def test_every_node_rolls_while_faults_arrive_within_one_budget(make_engine, count):
    engine, rng = fleet(make_engine, count), random.Random(count)
    sim, nodes = engine.sim, [f"q-st-cr-{number + 1}" for number in range(count)]
    engine.idle_step = 60
    for _ in range(2 * count):
        sim.submit_job("q", cpus=2, duration=rng.uniform(60, 900))
    faulty, watch, wanted = rng.sample(nodes, max(5, count // 50)), BudgetWatch(sim), Counter(nodes)

    update = roll(engine, count, max_unavailable="10%", canary=1)
    for wave in range(5):
        engine.run_for(300)
        renewed, live = sim.replacements(), sim.slurm.nodes()
        for node in faulty[wave::5]:
            replace(engine, node, grace=rng.choice([0, 120, None]))
            # A fault of the old machine needs no second replacement.
            wanted[node] += node in renewed and "down" not in live[node].flags
    assert update.status().rollout.state == "running"
    engine.run_until(lambda: is_quiet(engine), 20_000)

    done = repairs.progress(engine.head.journal).values()
    requeued = {job for each in done for job in each.requeued}
    assert watch.most == count // 10
    assert update.status().rollout.replaced == count
    assert [each.outcome for each in done] == ["replaced"] * len(faulty)
    assert sim.replacements() == wanted
    assert requeued and {lost.outcome for lost in sim.lost_jobs()} == {"REQUEUED"}
    assert_healthy(engine, may_lose=requeued)


@pytest.mark.parametrize("victim", ["worker", "slurmctld"])
@pytest.mark.parametrize("services", [{}, {"clustermgtd": None}], ids=["managed", "unmanaged"])
@pytest.mark.parametrize(
    "stride", [pytest.param(7, id="some"), pytest.param(1, id="all", marks=pytest.mark.long)]
)
def test_a_crash_around_any_act_costs_no_job_no_budget_and_no_machine(
    make_engine, victim, services, stride
):
    def crash_at(point):
        engine = fleet(make_engine, 3, services=services, cluster=f"lab{point}")
        engine.sim.submit_job("q", nodes="q-st-cr-2", duration=100)
        watch, passed = BudgetWatch(engine.sim), []
        roll(engine, 3, max_unavailable=1)

        def hook(when, call):
            watch.count(when, call)
            passed.append(call)
            if len(passed) == point and victim == "worker":
                raise Crash
            if len(passed) == point:
                engine.sim.faults.kill("slurmctld")
                engine.sim.admin.start("slurmctld")

        engine.sim.set_hook(hook)
        replace(engine, "q-st-cr-3", grace=None)
        engine.run_until(lambda: is_quiet(engine))

        # A killed slurmctld brings back a fence that it had not saved as lifted.
        assert watch.most <= (1 if victim == "worker" else 2), point
        assert list(engine.sim.replacements().values()) == [1, 1, 1], point
        assert not engine.sim.lost_jobs(), point
        return len(passed)

    for point in range(1, crash_at(0) + 1, stride):
        crash_at(point)
