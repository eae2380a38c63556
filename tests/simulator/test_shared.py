import multiprocessing
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from slurmroll.errors import Fault
from slurmroll.simulator import SimulatedCluster
from tests.simulator.bench import build, edit

forking = multiprocessing.get_context("fork")


@pytest.fixture
def sim(tmp_path):
    return build(tmp_path, shared=True, speed=100)


def submit(sim, count):
    for _ in range(count):
        sim.submit_job(held=True)


def test_time_follows_the_wall_clock_at_the_sites_speed(sim):
    job = sim.submit_job(duration=10)
    virtual, real = sim.clock.now(), time.monotonic()
    sim.clock.sleep(10)
    assert 0.1 <= time.monotonic() - real < 5
    assert sim.clock.now() - virtual >= 10
    assert sim.job(job).state == "COMPLETED"


def test_a_jump_and_a_fault_from_one_holder_reach_another(sim):
    other = SimulatedCluster.shared(sim.site)
    before = other.clock.now()
    sim.advance(86_400)
    sim.faults.fail("slurm.jobs")
    assert other.clock.now() > before + 86_400
    with pytest.raises(Fault):
        other.slurm.jobs()
    assert sim.slurm.jobs() == []


def test_the_effects_of_a_failed_call_are_shared_too(sim):
    edit(sim, "q-dy-c-[1-4]", "q-dy-c-[1-5]")
    with pytest.raises(Fault):
        sim.slurm.reconfigure()
    assert SimulatedCluster.shared(sim.site).slurmctld.status().state == "failed"


def test_queries_do_not_write_the_state(tmp_path):
    sim = build(tmp_path, shared=True, speed=0.001)
    state = sim.site.state_dir / "simulator.state"
    saved = state.read_bytes()
    assert len(sim.slurm.nodes()) == 6
    assert state.read_bytes() == saved


def test_threads_and_children_forked_among_them_lose_no_change(sim):
    children = [forking.Process(target=submit, args=(sim, 20), daemon=True) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        threads = [pool.submit(submit, sim, 20) for _ in range(3)]
        for child in children:
            child.start()
    for child in children:
        child.join(60)
    assert [thread.exception() for thread in threads] == [None] * 3
    assert [child.exitcode for child in children] == [0] * 3
    assert sorted(int(job.id) for job in sim.slurm.jobs()) == list(range(1, 121))


def test_the_state_survives_writers_killed_at_any_point(sim):
    chance, seen = random.Random(0), 0
    for _ in range(15):
        child = forking.Process(target=submit, args=(sim, 10**9), daemon=True)
        child.start()
        while len(sim.slurm.jobs()) == seen:
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.01))
        child.kill()
        child.join()
        ids = [int(job.id) for job in sim.slurm.jobs()]
        assert len(ids) > seen
        assert ids == list(range(1, len(ids) + 1))
        seen = len(ids)
