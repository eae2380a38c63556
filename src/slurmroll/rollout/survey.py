"""One look at the cluster, shared by every rollout and repair, and the acts that it calls for."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import NodeCommand, NodeState
from slurmroll.cluster.running import RunningJob
from slurmroll.head_node import HeadNode
from slurmroll.rollout.programs import Program
from slurmroll.slurm import conf, hostlist

_HIDDEN = NodeState(frozenset({"idle", "cloud", "powered_down"}), cpus=0)


class Survey:
    def __init__(self, head: HeadNode) -> None:
        self.head, self._slurm = head, head.cluster.slurm
        self.now = head.cluster.clock.now()
        # Before the nodes: one that shows as idle after its fence stood can have got no job.
        self.fences = {
            name: frozenset(hostlist.expand(held.nodes))
            for name, held in self._slurm.reservations().items()
        }
        self.live, self.boots = self._slurm.nodes_and_boots()

    def state(self, name: str) -> NodeState | None:
        """None if Slurm has no such node."""
        return self.live.get(name) or (_HIDDEN if name in self.configuration.nodes else None)

    @cached_property
    def jobs(self) -> Mapping[str, list[RunningJob]]:
        """By node."""
        found = defaultdict(list)
        for job in self._slurm.running_jobs():
            for name in hostlist.expand(job.nodes):
                found[name].append(job)
        return dict(found)

    def is_busy(self, name: str) -> bool:
        # A node whose jobs are suspended shows as idle.
        return states.has_jobs(self.live.get(name, _HIDDEN)) or name in self.jobs

    def is_in_service(self, name: str) -> bool:
        return name in self.live and not states.is_out_of_service(self.live[name])

    def idle_first(self, names: Collection[str], most: int) -> list[str]:
        """And then by when their jobs must have ended."""

        def rank(name: str) -> tuple[bool, float, int, int, str]:
            jobs, state = self.jobs.get(name, ()), self.live.get(name, _HIDDEN)
            end = max((job.ends_by or float("inf") for job in jobs), default=0)
            return self.is_busy(name) or states.is_booting(state), end, len(jobs), len(name), name

        return heapq.nsmallest(most, names, key=rank)

    @cached_property
    def configuration(self) -> conf.SlurmConf:
        return conf.load(str(self.head.site.slurm.conf), self.head.read)


@dataclass
class Acts:
    commands: dict[tuple[NodeCommand, str], set[str]] = field(default_factory=dict)
    fences: dict[str, frozenset[str]] = field(default_factory=dict)  # those that are to change
    requeue: set[str] = field(default_factory=set)
    cancel: set[str] = field(default_factory=set)
    programs: list[Program] = field(default_factory=list)

    def give(self, name: str, command: NodeCommand, reason: str = "") -> None:
        key = (command, reason if command in states.MARKS else "")
        self.commands.setdefault(key, set()).add(name)

    def describe(self) -> Iterator[str]:
        for (command, _), names in self.commands.items():
            yield f"{command} {hostlist.fold(names)}"
        for fence, held in self.fences.items():
            yield f"fence {hostlist.fold(held)}" if held else f"lift the fence {fence}"
        for verb, jobs in (("requeue", self.requeue), ("cancel", self.cancel)):
            if jobs:
                yield f"{verb} job(s) {','.join(sorted(jobs))}"
        for program in self.programs:
            yield f"{program.kind} {program.node}"
