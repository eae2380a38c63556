"""Jobs: first fit, and in order among those that ask for the same."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from slurmroll.cluster.interface import Job
from slurmroll.cluster.running import RunningJob
from slurmroll.simulator.nodes import refusal
from slurmroll.simulator.placement import Placement
from slurmroll.slurm import hostlist

if TYPE_CHECKING:
    from slurmroll.simulator.world import World

_ANY_NODE = ""


class Demand(NamedTuple):
    partitions: tuple[str, ...]
    cpus: int  # on each node
    node_count: int
    named_nodes: tuple[str, ...]


class LostJob(NamedTuple):
    id: str
    outcome: str  # REQUEUED, NODE_FAIL, CANCELLED or VANISHED
    cause: str


@dataclass(eq=False)
class JobRecord:
    demand: Demand
    duration: float | None
    held: bool
    requeue: bool
    user: str
    name: str
    id: str = ""
    submitted: float = 0
    state: str = "PENDING"
    runs: int = 0  # tells the end of this run from that of one which was cut short
    began: float = 0
    ends_by: float | None = None
    nodes: list[str] = field(default_factory=list)
    containers: list[int] = field(default_factory=list)

    def report(self) -> Job:
        held, named = (_fold(names) for names in (self.nodes, self.demand.named_nodes))
        return Job(self.id, self.user, self.name, self.state, self.demand.partitions, held, named)


class Scheduler:
    def __init__(self, world: World) -> None:
        self._world = world
        self._table = world.nodes
        self._placement = Placement(world.nodes)
        self._changed = world.nodes.watch()
        self.active: dict[str, JobRecord] = {}
        self.ended: dict[str, Job] = {}
        self.lost: list[LostJob] = []
        self._by_node: defaultdict[str, dict[str, JobRecord]] = defaultdict(dict)
        self._queues: defaultdict[Demand, deque[JobRecord]] = defaultdict(deque)
        # A queue that cannot move sleeps until the node in its way changes.
        self._asleep: defaultdict[str, set[Demand]] = defaultdict(set)
        self._awake: set[Demand] = set()

    def submit(self, job: JobRecord) -> str:
        self._check(job.demand)
        self._register(job)
        if not job.held:
            self._enqueue(job)
        return job.id

    def place(self, job: JobRecord, nodes: list[str]) -> None:
        """One that runs already. It gets what room there is, since real nodes can be overbooked."""
        room = min(self._table.slots.free_on(name) for name in nodes)
        job.demand = job.demand._replace(cpus=min(job.demand.cpus, room))
        self._register(job)
        self._start(job, nodes)

    def free_at(self, node: str) -> float:
        """When its jobs will all have ended: 0 if it has none."""
        return max((job.ends_by or math.inf for job in self.jobs_on([node])), default=0)

    def release(self, job_id: str) -> None:
        if (job := self.active.get(job_id)) and job.held:
            job.held = False
            self._enqueue(job)

    def finish(self, job_id: str) -> None:
        if (job := self.active.get(job_id)) and job.nodes:
            self._end(job, "COMPLETED")

    def kill(self, jobs: Iterable[JobRecord], outcome: str, cause: str) -> None:
        for job in list(jobs):
            self.lost.append(LostJob(job.id, outcome, cause))
            self._end(job, outcome)

    def evict(self, nodes: Iterable[str], cause: str) -> None:
        """Requeue the jobs on these nodes. Those that forbid it fail."""
        for job in self.jobs_on(nodes):
            if job.requeue:
                self.requeue(job, cause)
            else:
                self.kill([job], "NODE_FAIL", cause)

    def requeue(self, job: JobRecord, cause: str) -> None:
        self.lost.append(LostJob(job.id, "REQUEUED", cause))
        self._leave_nodes(job)
        job.state = "PENDING"
        self._world.controller.after(self._world.delays.requeue, self._enqueue, job)

    def running(self) -> list[RunningJob]:
        return [
            RunningJob(
                job.id,
                _fold(job.nodes),
                job.demand.cpus * len(job.nodes),
                job.began,
                job.ends_by,
                job.requeue,
                job.runs,
            )
            for job in self.active.values()
            if job.nodes
        ]

    def fail_orphans(self, nodes: Collection[str], partitions: Collection[str]) -> None:
        """End the jobs that need anything but these nodes and partitions."""
        for job in list(self.active.values()):
            if gone := [name for name in job.demand.partitions if name not in partitions]:
                self.kill([job], "NODE_FAIL", f"partition {gone[0]} was removed")
            elif gone := [n for n in job.nodes or job.demand.named_nodes if n not in nodes]:
                self.kill([job], "NODE_FAIL", f"node {gone[0]} was removed")

    def retake_slots(self) -> None:
        """Put the running jobs into a table that was rebuilt."""
        self._placement.forget()
        for job in self.active.values():
            job.containers = self._table.slots.allocate_many(job.nodes, job.demand.cpus)

    def nodes_came_up(self, nodes: Iterable[str]) -> None:
        for job in self.jobs_on(nodes):
            if job.state == "CONFIGURING":
                self._run_if_nodes_are_up(job)

    def reconsider_all(self) -> None:
        self._asleep.clear()
        self._awake.update(self._queues)

    def schedule(self) -> None:
        if self._changed:
            for name in (_ANY_NODE, *self._changed):
                self._awake.update(self._asleep.pop(name, ()))
        waiting = [demand for demand in self._awake if demand in self._queues]
        for demand in sorted(waiting, key=lambda demand: int(self._queues[demand][0].id)):
            self._advance(demand)
        self._awake.clear()
        self._changed.clear()

    def _register(self, job: JobRecord) -> None:
        job.id = str(len(self.active) + len(self.ended) + 1)
        job.submitted = self._world.timeline.now
        self.active[job.id] = job

    def _check(self, demand: Demand) -> None:
        controller = self._world.controller
        self._table.require(demand.named_nodes)
        for name in demand.partitions:
            if (partition := controller.config.partitions.get(name)) is None:
                raise refusal(f"invalid partition specified: {name!r}")
            if controller.partition_states[name] in ("DRAIN", "INACTIVE"):
                raise refusal(f"partition {name} is {controller.partition_states[name]}")
            if not (
                0 < demand.cpus <= partition.largest_node
                and 0 < demand.node_count <= partition.members.bit_count()
                and self._contains(partition.members, demand.named_nodes)
            ):
                raise refusal(f"partition {name} has no such nodes as the job asks for")

    def _contains(self, members: int, nodes: Iterable[str]) -> bool:
        return all(members >> self._table.slots.index(name) & 1 for name in nodes)

    def _enqueue(self, job: JobRecord) -> None:
        self._queues[job.demand].append(job)
        self._awake.add(job.demand)

    def _advance(self, demand: Demand) -> None:
        queue = self._queues[demand]
        while queue:
            if queue[0].state == "PENDING" and not self._try_to_start(queue[0]):
                return
            queue.popleft()
        del self._queues[demand]

    def _try_to_start(self, job: JobRecord) -> bool:
        demand, controller = job.demand, self._world.controller
        full = (name for name in demand.named_nodes if self._table.room(name) < demand.cpus)
        obstacle = next(full, _ANY_NODE)
        for partition in () if obstacle else demand.partitions:
            if controller.partition_states[partition] in ("UP", "DRAIN") and (
                nodes := self._find(demand, controller.config.partitions[partition].members)
            ):
                job.demand = demand._replace(partitions=(partition,))
                self._start(job, nodes)
                return True
        self._asleep[obstacle].add(demand)
        return False

    def _find(self, demand: Demand, members: int) -> list[str] | None:
        if demand.named_nodes:
            return list(demand.named_nodes) if self._contains(members, demand.named_nodes) else None
        return self._placement.find(members, demand.cpus, demand.node_count)

    def _start(self, job: JobRecord, nodes: list[str]) -> None:
        job.state, job.nodes = "CONFIGURING", nodes
        if job.demand.cpus:
            job.containers = self._table.slots.allocate_many(nodes, job.demand.cpus)
        for name in nodes:
            self._by_node[name][job.id] = job
        self._table.touch(nodes)
        self._world.power.resume(nodes)
        self._run_if_nodes_are_up(job)

    def _run_if_nodes_are_up(self, job: JobRecord) -> None:
        if job.nodes and not any(self._table.states[name].power for name in job.nodes):
            job.state, job.began = "RUNNING", self._world.timeline.now
            if job.duration is not None:
                job.ends_by = self._world.timeline.now + job.duration
                self._world.timeline.after(job.duration, self._time_is_up, job.id, job.runs)

    def _time_is_up(self, job_id: str, run: int) -> None:
        if job_id in self.active and self.active[job_id].runs == run:
            self.finish(job_id)

    def _end(self, job: JobRecord, state: str) -> None:
        job.state = state
        self.ended[job.id] = self.active.pop(job.id).report()
        self._leave_nodes(job)

    def _leave_nodes(self, job: JobRecord) -> None:
        for container in job.containers:
            self._table.slots.release(container)
        for name in job.nodes:
            del self._by_node[name][job.id]
        self._table.touch(job.nodes)
        self._world.power.note_activity(job.nodes)
        job.nodes, job.containers = [], []
        job.runs += 1

    def jobs_on(self, nodes: Iterable[str]) -> list[JobRecord]:
        found = {
            job for name in nodes if name in self._by_node for job in self._by_node[name].values()
        }
        return sorted(found, key=lambda job: int(job.id))


def _fold(names: Collection[str]) -> str:
    return hostlist.fold(names) if len(names) > 1 else "".join(names)
