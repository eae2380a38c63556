"""Plays a rollout through on a copy of the live nodes and jobs.

It goes from event to event and looks only at what changed, so its cost is linear in the nodes.
"""

import heapq
import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice

from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import Job, NodeState
from slurmroll.cluster.running import RunningJob
from slurmroll.errors import Fault
from slurmroll.rollout.settings import ENDS_JOBS, OnDeadline
from slurmroll.simulator.configuration import Configuration
from slurmroll.simulator.jobs import Demand, JobRecord
from slurmroll.simulator.world import World
from slurmroll.site.model import Site
from slurmroll.slurm import hostlist


def copy_of(site: Site, now: float, config: Configuration, live: Mapping[str, NodeState]) -> World:
    world = World(site, now)
    world.clustermgtd = None
    world.controller.assume(config)
    known = [name for name in live if name in config.nodes]
    world.machines.place_existing([name for name in known if not states.is_off(live[name])])
    world.nodes.change([name for name in known if states.is_out_of_service(live[name])], drain=True)
    return world


def load_jobs(
    world: World, running: Iterable[RunningJob], jobs: Mapping[str, Job], pending: int
) -> None:
    """Running jobs last to their limits, and the pending ones are like them."""
    scheduler, now, models = world.scheduler, world.timeline.now, []
    for job in running:
        held = [name for name in hostlist.expand(job.nodes) if name in world.nodes.states]
        if held and job.id in jobs:
            demand = Demand(jobs[job.id].partitions, max(1, job.cpus // len(held)), len(held), ())
            left = job.ends_by and max(job.ends_by - now, 0)
            scheduler.place(JobRecord(demand, left, False, job.may_requeue, "", ""), held)
            models.append((demand, job.ends_by and job.ends_by - job.began))
    for demand, limit in islice(cycle(models), pending):
        with suppress(Fault):  # its partition takes no more
            scheduler.submit(JobRecord(demand, limit, False, True, "", ""))


@dataclass(frozen=True)
class Rules:
    room: float  # nodes that may be out at once
    canary: int
    turn: float  # seconds from a node's last job to its return
    deadline: float | None
    on_deadline: OnDeadline


class Play:
    def __init__(self, world: World, outdated: Collection[str], rules: Rules) -> None:
        self._world, self._rules = world, rules
        self._changed = world.nodes.watch()
        self._queued = set(outdated)
        self._line: list[tuple[float, int, str]] = []  # with stale entries, which are passed over
        self._draining: set[str] = set()
        self._out = self._passed = 0
        self._halted = False
        self.skipped: set[str] = set()
        self.history: list[tuple[float, int]] = []  # when, and how many nodes are out

    @property
    def left(self) -> set[str]:
        return self._queued | self._draining

    def run(self) -> None:
        """Until it is over, halts, or nothing more will ever happen."""
        timeline = self._world.timeline
        self._changed.update(self._queued)
        while True:
            self._look()
            self._world.settle()
            if not self.history or self.history[-1][1] != self._out:
                self.history.append((timeline.now, self._out))
            moment = timeline.next_event()
            if self._halted or not (self._queued or self._out) or moment is None:
                return
            self._world.run_until(moment)

    def _look(self) -> None:
        table, changed = self._world.nodes, set(self._changed)
        self._changed.clear()
        for name in changed & self._queued:
            if table.states[name].power in ("powering_down", "powered_down"):
                self._queued.remove(name)
            else:
                heapq.heappush(self._line, self._rank(name))
        room = min(self._rules.room, max(0, self._rules.canary - self._passed) or math.inf)
        while self._line and self._out < room:
            entry = heapq.heappop(self._line)
            if (name := entry[-1]) in self._queued and entry == self._rank(name):
                self._take(name)
                changed.add(name)
        for name in changed & self._draining:
            if not self._world.scheduler.free_at(name):
                self._draining.remove(name)
                table.change([name], power="powering_up")
                self._world.timeline.after(self._rules.turn, self._return, name)

    def _rank(self, name: str) -> tuple[float, int, str]:
        return self._world.scheduler.free_at(name), len(name), name

    def _take(self, name: str) -> None:
        self._queued.remove(name)
        self._draining.add(name)
        self._out += 1
        self._world.nodes.change([name], drain=True)
        if self._rules.deadline is not None:
            self._world.timeline.after(self._rules.deadline, self._time_is_up, name)

    def _time_is_up(self, name: str) -> None:
        if name not in self._draining:
            return
        then, scheduler = self._rules.on_deadline, self._world.scheduler
        if then in ENDS_JOBS:
            jobs = scheduler.jobs_on([name])
            ending = [job for job in jobs if job.requeue or then == "terminate"]
            scheduler.kill(ending, "CANCELLED", "the drain deadline")
        elif then == "skip":
            self._draining.remove(name)
            self.skipped.add(name)
            self._out -= 1
            self._world.nodes.change([name], drain=False)
        else:
            self._halted = True

    def _return(self, name: str) -> None:
        self._out -= 1
        self._passed += 1
        self._world.nodes.change([name], drain=False)
        self._world.power.came_up([name])
