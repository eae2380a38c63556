"""Rollouts on the simulator: how long one takes, and what one look at the cluster costs."""

import gc
import math
import random
import tempfile
import time
import tracemalloc
from contextlib import closing, contextmanager
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from statistics import median

from benchmarks.table import Row
from slurmroll.cluster.interface import NodeCommand
from slurmroll_apps.private_redis import PrivateRedis
from slurmroll_workflows.reconciler import SLOWEST_LOOK, TICK
from tests.support.engine import Engine
from tests.support.lab import cluster_config, queue
from tests.support.rollouts import BudgetWatch, roll

NODES, BUDGET, JOBS = 60, 6, 108
BOOT = 300
LONGEST_JOB = 3600
GIVE_UP = 10 * LONGEST_JOB
SIZES = (500, 5_000, 50_000)


def rows(rounds):
    for managed, busy in product((True, False), (False, True)):
        seeds = range(min(rounds, 5) if busy else 1)
        ways = {"": _ours, "greedy, idle first": _greedy}
        if busy and not managed:
            ways["greedy, no job on a booting node"] = partial(_greedy, gated=True)
        took = {
            name: median(_took(way, managed, busy, seed) for seed in seeds) / 60
            for name, way in ways.items()
        }
        ours = took.pop("")
        how = f"{'busy' if busy else 'idle'}, {'with' if managed else 'without'} clustermgtd"
        work = f"Roll {NODES} simulated nodes, {BUDGET} at once: {how}"
        yield from (Row(work, ours, name, theirs, 1.1, "min") for name, theirs in took.items())
    costs = {size: _cost_of_a_look(size, min(rounds, 3)) for size in SIZES}
    for few, many in pairwise(SIZES):
        for index, (what, unit) in enumerate((("time", "ms"), ("memory", "MB"))):
            work, baseline = f"One look of a rollout at {many:,} nodes, {what}", f"{few:,} nodes"
            yield Row(work, costs[many][index], baseline, costs[few][index], 12, unit)


@contextmanager
def _fleet(nodes, managed=False):
    services = {} if managed else {"clustermgtd": None}
    config = cluster_config(queue(static=nodes, dynamic=0))
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as name,
        PrivateRedis(Path(name) / "redis") as redis,
        closing(Engine(Path(name), redis.url, config, services=services)) as engine,
    ):
        engine.sim.set_delays(node_boot=BOOT)
        yield engine


def _took(way, managed, busy, seed):
    """Simulated seconds. Jobs wait, so an old node that comes free gets another."""
    with _fleet(NODES, managed) as engine:
        sim, rng = engine.sim, random.Random(seed)
        for _ in range(JOBS if busy else 0):
            sim.submit_job("q", cpus=2, duration=rng.uniform(60, LONGEST_JOB))
        began, watch = sim.clock.now(), BudgetWatch(sim)
        way(engine)
        assert watch.most == BUDGET and not sim.lost_jobs()
        assert list(sim.replacements().values()) == [1] * NODES
        return sim.clock.now() - began


def _ours(engine):
    """Looks as often as a worker does: ever more seldom while nothing moves."""
    roll(engine, NODES, max_unavailable=BUDGET)
    journal, pause, give_up = engine.head.journal, TICK, engine.sim.clock.now() + GIVE_UP
    while before := journal.rollouts():
        assert engine.sim.clock.now() < give_up
        engine.sim.advance(math.ceil(pause / TICK) * TICK)
        engine.turn()
        pause = TICK if journal.rollouts() != before else min(pause * 1.1, SLOWEST_LOOK)


def _greedy(engine, gated=False):
    """Looks every second, knows when each job ends, and neither updates nor checks anything.

    Without clustermgtd, Slurm gives waiting jobs to nodes that are still booting, so fewer begin
    on old ones. No health gate can allow that, and `gated` keeps jobs off until the node is up.
    """
    sim, slurm = engine.sim, engine.sim.slurm
    mark = NodeCommand.DRAIN if sim.clustermgtd else NodeCommand.POWER_DOWN_ASAP
    old = slurm.nodes_and_boots()[1]
    queued, out, give_up = set(old), set(), sim.clock.now() + GIVE_UP
    fenced = set()
    while queued or out:
        assert sim.clock.now() < give_up
        live, boots = slurm.nodes_and_boots()
        out = {name for name in out if boots[name] == old[name]}
        slurm.update_nodes(
            [n for n in out if "powered_down" in live[n].flags], NodeCommand.POWER_UP
        )
        taken = []
        if queued and (room := BUDGET - len(out)):
            ends = {job.nodes: job.ends_by for job in slurm.running_jobs()}
            taken = sorted(queued, key=lambda name: (ends.get(name, 0), name))[:room]
            queued, out = queued.difference(taken), out.union(taken)
        if gated and out != fenced:
            slurm.fence("greedy", fenced := out)
        slurm.update_nodes(taken, mark, "outdated")
        sim.advance(1)


def _cost_of_a_look(nodes, rounds):
    """Of looks that move a batch on and store that. The simulator's answers are included."""
    with _fleet(nodes) as engine:
        rng = random.Random(0)
        for _ in range(nodes // 2):
            engine.sim.submit_job("q", cpus=2, duration=rng.uniform(1e5, 1e6))
        roll(engine, nodes, max_unavailable="1%")
        gc.freeze()  # a worker's collector has no simulated cluster to walk through

        def look():
            engine.sim.advance(2 * BOOT)
            gc.collect()
            began = time.process_time()
            engine.turn()
            return time.process_time() - began

        # A batch takes several looks, which differ in cost.
        seconds = median(sum(look() for _ in range(3)) / 3 for _ in range(rounds))
        tracemalloc.start()
        for _ in range(3):
            look()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        gc.unfreeze()
        return seconds * 1e3, peak / 1e6
