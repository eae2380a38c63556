"""Whatever is done to it, the simulator keeps its books and comes to rest."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from slurmroll.cluster.interface import NodeCommand
from slurmroll.errors import Fault
from slurmroll.slurm import hostlist
from tests.simulator.bench import build

NODES = hostlist.expand("q-st-c-[1-2],q-dy-c-[1-4]")


def act_at_random(sim, chance):
    some = chance.sample(NODES, chance.randint(1, 2))
    service = chance.choice([sim.slurmctld, sim.clustermgtd])
    layout = (
        f"NodeName=q-st-c-[1-2] CPUs={chance.choice([2, 2, 3])} State=CLOUD\n"
        f"NodeName=q-dy-c-[1-{chance.randint(2, 4)}] CPUs=4 State=CLOUD\n"
        "PartitionName=q Nodes=ALL Default=YES\n"
    )
    weighted = {
        lambda: sim.submit_job(node_count=len(some), duration=chance.randint(1, 300)): 4,
        lambda: sim.submit_job(nodes=some, cpus=2, duration=50, requeue=chance.random() < 0.5): 3,
        lambda: sim.slurm.update_nodes(some, chance.choice(list(NodeCommand)), "why"): 5,
        lambda: sim.slurm.fence("ours", some): 1,
        lambda: sim.slurm.cancel_jobs([str(chance.randint(1, 20))]): 1,
        lambda: sim.advance(chance.choice([0.5, 1, 3, 29, 61, 400])): 8,
        lambda: (sim.site.slurm.etc_dir / "nodes.conf").write_text(layout): 1,
        lambda: sim.admin.set_fleet_status(chance.choice(["STOPPED", *["RUNNING"] * 4])): 1,
        service.stop: 1,
        service.start: 4,
        sim.slurm.reconfigure: 1,
        sim.reboot_head_node: 1,
        sim.faults.freeze_controller: 0.3,
        sim.faults.thaw_controller: 1,
    }
    with suppress(Fault):
        chance.choices(list(weighted), list(weighted.values()))[0]()


def assert_nodes_and_jobs_agree(sim):
    held = Counter(node for job in sim.slurm.jobs() for node in hostlist.expand(job.nodes))
    nodes = sim.slurm.nodes()
    assert held.keys() == {name for name, n in nodes.items() if n.flags & {"mixed", "allocated"}}
    assert all(count <= nodes[name].cpus for name, count in held.items())
    assert not any(nodes[name].flags & {"powered_down", "powering_down"} for name in held)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_history_stays_consistent_and_settles(tmp_path, seed):
    chance = random.Random(seed)
    sim = build(tmp_path, version=chance.choice(["22.05", "24.11"]))
    for _ in range(150):
        act_at_random(sim, chance)
        if sim.slurm.ping():
            assert_nodes_and_jobs_agree(sim)

    sim.reboot_head_node()
    sim.advance(1)
    sim.admin.set_fleet_status("RUNNING")
    sim.slurm.unfence("ours")
    sim.slurm.update_nodes(sim.slurm.nodes(), NodeCommand.UNDRAIN)
    sim.advance(86_400)
    assert sim.slurm.jobs() == []
    for name, node in sim.slurm.nodes().items():
        assert node.flags == {"idle", "cloud"} | ({"powered_down"} if "-dy-" in name else set())
