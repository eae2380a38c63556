"""Random histories of reports, rollouts, orders and restarts, on cloud nodes and others."""

import random
from contextlib import suppress

import pytest

from slurmroll import Refused
from slurmroll.cluster import nodes as states
from tests.health.samples import generic
from tests.support.changes import with_image
from tests.support.rollouts import Verdicts, add_plain_nodes, unavailable

NODES = [*(f"q-st-cr-{number}" for number in (1, 2, 3)), "plain-1", "plain-2", "plain-3"]
STATES = ("NodeUnhealthy", "CardNetworkUnhealthy", "Healthy", "Healthy")
BUDGET = 2
NEVER = {"action": "replace", "requeue": "never"}


@pytest.mark.long
@pytest.mark.parametrize("seed", range(12))
def test_the_budget_holds_and_nothing_is_left_behind(make_ward, tmp_path, seed):
    chance, check, theirs = random.Random(seed), Verdicts(tmp_path / "check"), set()
    rollout = {"max_unavailable": BUDGET, "check": check.argv}
    ward = make_ward(3, rollout=rollout, policy={"NodeUnhealthy": NEVER}, breaker={"floor": 4})
    sim, client, diary = ward.sim, ward.client, []
    add_plain_nodes(
        ward, "plain-[1-3]", f"RebootProgram=/sbin/reboot\nSuspendExcNodes={','.join(NODES)}\n"
    )

    def submit(node):
        config = with_image("DRAIN", image=f"ami-{len(diary):017x}", static=3, dynamic=0)
        plain = chance.choice([None, "plain-[1-3]"])
        canary = chance.choice([0, 1])
        ward.apply(config, provisioned=True, replace_nodes=plain, canary=canary)

    def steer(_):
        for each in client.rollouts("lab")[:1]:
            order = chance.choice(["pause", "resume", "resume", "abort", "release"])
            diary.append(order)
            getattr(client, f"{order}_rollout")(each.id)

    def drain(node):
        if node.startswith("plain") and not theirs:
            theirs.add(node)
            sim.admin.drain([node], "ticket 7")

    def job(node):
        partition = "plain" if node.startswith("plain") else "q"
        sim.submit_job(partition, nodes=node, duration=chance.uniform(10, 400))

    def report(node):
        diary.append(state := chance.choice(STATES))
        ward.report(generic(node, state))

    def release(node):
        ward.order(client.release_nodes, node)

    def spoil(node):
        check.exit_with(chance.choice([0, 1]), node)

    def restart(_):
        ward.start_worker()

    for _ in range(30):
        act = chance.choice(
            [submit, steer, drain, job, job, report, report, release, spoil, restart]
        )
        diary.append((act.__name__, node := chance.choice(NODES)))
        with suppress(Refused):
            act(node)
        for _ in range(chance.choice([0, 1, 3, 10])):
            ward.run_for(20)
            assert len(unavailable(sim) - theirs) <= BUDGET, diary

    for node in NODES:
        check.exit_with(0, node)
        with suppress(Refused):
            release(node)
    for _ in range(8):
        for each in client.rollouts("lab"):
            with suppress(Refused):
                steer_on = client.release_rollout if each.rollout.failed else client.resume_rollout
                steer_on(each.id)
        ward.run_for(500)

    live = sim.slurm.nodes()
    assert unavailable(sim) == theirs and not ward.head.journal.rollout_ids(), diary
    assert all(states.is_held_by_a_person(live[node]) for node in theirs), diary
    assert not sim.lost_jobs(), diary
