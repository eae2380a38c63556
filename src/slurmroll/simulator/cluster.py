"""The simulated cluster: the Cluster interface, and the means to drive and inspect it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from slurmroll.cluster.interface import Clock, Job, Rehearsal
from slurmroll.errors import Refused
from slurmroll.simulator.adapters import (
    SimulatedAccounting,
    SimulatedFiles,
    SimulatedFleet,
    SimulatedMounts,
    SimulatedService,
    SimulatedSlurm,
    SimulatedVolumes,
)
from slurmroll.simulator.administrator import Administrator, Nodes, node_names
from slurmroll.simulator.configuration import read_disk
from slurmroll.simulator.faults import Faults
from slurmroll.simulator.gate import Gate, Hook
from slurmroll.simulator.hosts import SimulatedHosts
from slurmroll.simulator.jobs import Demand, JobRecord, LostJob
from slurmroll.simulator.keepers import InFile, InMemory, Keeper
from slurmroll.simulator.volumes import Disk
from slurmroll.simulator.world import Call, Counts, World
from slurmroll.site.model import Site


class SimulatedCluster:
    """In memory, on a virtual clock. Its daemons are stopped until `boot`."""

    def __init__(self, site: Site, keeper: Keeper | None = None) -> None:
        self.site = site
        self._keeper = keeper or InMemory(site)
        self._gate = gate = Gate(self._keeper)

        self.clock: Clock = self._keeper
        self.files = SimulatedFiles(gate)
        self.slurm = SimulatedSlurm(gate)
        self.slurmctld = SimulatedService(gate, "slurmctld")
        managed = site.services.clustermgtd is not None
        self.clustermgtd = SimulatedService(gate, "clustermgtd") if managed else None
        self.fleet = SimulatedFleet(gate)
        self.mounts = SimulatedMounts(gate)
        self.volumes = SimulatedVolumes(gate)
        self.slurmdbd = SimulatedService(gate, "slurmdbd")
        self.munge = SimulatedService(gate, "munge")
        self.accounting = SimulatedAccounting(gate)
        self.hosts = SimulatedHosts(gate)

        self.admin = Administrator(self._keeper)
        self.faults = Faults(self._keeper)

    @classmethod
    def shared(cls, site: Site) -> Self:
        """The one cluster that every process with this `state_dir` sees, on the wall clock."""
        return cls(site, InFile(site))

    def rehearse(self, changes: Mapping[str, str | None]) -> Rehearsal:
        def try_loading(world: World) -> Rehearsal:
            try:
                world.controller.load(lambda p: changes[p] if p in changes else read_disk(p))
            except Refused as error:
                return Rehearsal(error.findings)
            return Rehearsal()

        return self._gate.read("cluster.rehearse", try_loading)

    def boot(self) -> Self:
        """Begin afresh from the files in `etc_dir`, with daemons running and static nodes up."""
        self._keeper.reset()
        with self._keeper.open(to_change=True) as world:
            world.boot()
        return self

    def reboot_head_node(self) -> None:
        """A power cut. Enabled daemons then start from the files on disk, and fstab is mounted."""
        with self._keeper.open(to_change=True) as world:
            world.reboot_head_node()

    def advance(self, seconds: float) -> None:
        """Jump ahead, without really waiting."""
        self._keeper.advance(seconds)

    def set_delays(self, **seconds: float) -> None:
        """Change fields of `Delays`."""
        with self._keeper.open(to_change=True) as world:
            world.delays = replace(world.delays, **seconds)

    def set_hook(self, hook: Hook | None) -> None:
        """Have `hook("before" or "after", name)` called around this object's mutating calls."""
        self._gate.hook = hook

    def submit_job(
        self,
        partition: str | None = None,
        *,
        cpus: int = 1,
        node_count: int = 1,
        duration: float | None = None,
        nodes: Nodes = (),
        held: bool = False,
        requeue: bool = True,
        user: str = "user",
        name: str = "job",
    ) -> str:
        """`cpus` is for each node. Without a duration it runs until `finish_job`."""
        named = tuple(node_names(nodes))
        with self._keeper.open(to_change=True) as world:
            world.controller.require_answer()
            partitions = world.controller.config.partitions
            partition = partition or next((n for n, p in partitions.items() if p.is_default), "")
            demand = Demand(tuple(partition.split(",")), cpus, len(named) or node_count, named)
            return world.scheduler.submit(JobRecord(demand, duration, held, requeue, user, name))

    def release_job(self, job_id: str) -> None:
        with self._keeper.open(to_change=True) as world:
            world.scheduler.release(job_id)

    def finish_job(self, job_id: str) -> None:
        """Let it complete now, if it has started."""
        with self._keeper.open(to_change=True) as world:
            world.scheduler.finish(job_id)

    def job(self, job_id: str) -> Job:
        """Also one that has ended, whose state is then its outcome."""
        with self._keeper.open() as world:
            return world.scheduler.ended.get(job_id) or world.scheduler.active[job_id].report()

    def lost_jobs(self) -> list[LostJob]:
        """Every time that a job was killed or requeued, and why."""
        with self._keeper.open() as world:
            return list(world.scheduler.lost)

    def replacements(self) -> dict[str, int]:
        """How many machines each node has lost, other than by idling or a fleet stop."""
        with self._keeper.open() as world:
            return dict(world.machines.replacements)

    def leaked_machines(self) -> list[str]:
        """The cloud nodes that were removed while they had a machine."""
        with self._keeper.open() as world:
            return list(world.machines.leaked)

    def disk(self, volume_id: str) -> Disk:
        with self._keeper.open() as world:
            return replace(world.volumes.disks[volume_id])

    def endangered_volumes(self) -> list[str]:
        """Every attempt to format a used device or detach a mounted one. All were refused."""
        with self._keeper.open() as world:
            return list(world.volumes.endangered)

    def munge_runs_with(self, key: bytes) -> bool:
        with self._keeper.open() as world:
            return world.munge.runs_with(key)

    def is_enabled(self, daemon: str) -> bool:
        with self._keeper.open() as world:
            return world.daemons[daemon].enabled

    def counts(self) -> Counts:
        with self._keeper.open() as world:
            return replace(world.counts)

    def calls(self) -> list[Call]:
        """Every mutating call of the Cluster interface, failed ones too."""
        with self._keeper.open() as world:
            return list(world.calls)

    def worst_heartbeat_age(self) -> float:
        with self._keeper.open() as world:
            return world.clustermgtd.worst_heartbeat_age() if world.clustermgtd else 0

    def mapping_is_current(self) -> bool:
        """Whether clustermgtd, if there is one, last read the partition mapping now on disk."""
        with self._keeper.open() as world:
            return not world.clustermgtd or world.clustermgtd.mapping_is_current()
