"""The parts of the Cluster interface, each call under its name."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from slurmroll.cluster.files import LocalFiles
from slurmroll.cluster.interface import (
    FileState,
    Job,
    LiveConfig,
    NodeCommand,
    NodeState,
    Partition,
    Reservation,
    ServiceStatus,
)
from slurmroll.cluster.running import RunningJob
from slurmroll.errors import Fault
from slurmroll.revision import Database, Endpoint, Mount, Volume
from slurmroll.simulator.configuration import read_disk
from slurmroll.simulator.controller import Controller
from slurmroll.simulator.gate import Gate
from slurmroll.simulator.world import World
from slurmroll.slurm import hostlist


@dataclass(frozen=True)
class SimulatedFiles:
    gate: Gate

    def read(self, path: str) -> FileState | None:
        return self.gate.read("files.read", lambda _: LocalFiles().read(path))

    def write(self, path: str, state: FileState) -> None:
        def write(world: World) -> None:
            # Only root can give files away, and anyone may simulate.
            allowed = state if os.geteuid() == 0 else replace(state, owner=None, group=None)
            LocalFiles().write(path, allowed)
            world.counts.file_writes += 1

        self.gate.change("files.write", path, write)

    def remove(self, path: str) -> None:
        def remove(world: World) -> None:
            LocalFiles().remove(path)
            world.counts.file_removals += 1

        self.gate.change("files.remove", path, remove)


@dataclass(frozen=True)
class SimulatedService:
    gate: Gate
    name: str

    def status(self) -> ServiceStatus:
        return self.gate.read(f"{self.name}.status", lambda w: w.daemons[self.name].status())

    def start(self) -> None:
        self.gate.change(f"{self.name}.start", "", lambda w: w.daemons[self.name].start())

    def stop(self) -> None:
        self.gate.change(f"{self.name}.stop", "", lambda w: w.daemons[self.name].stop())

    def set_enabled(self, enabled: bool) -> None:
        call, subject = f"{self.name}.set_enabled", str(enabled)
        self.gate.change(call, subject, lambda w: w.daemons[self.name].set_enabled(enabled))

    def recent_output(self) -> str:
        with self.gate.keeper.open() as world:
            return "\n".join(world.daemons[self.name].output)


@dataclass(frozen=True)
class SimulatedSlurm:
    gate: Gate

    def ping(self) -> bool:
        def answers(world: World) -> bool:
            if world.controller.frozen:  # only then does a ping wait
                world.controller.require_answer()
            return world.controller.answers and world.munge.state == "running"

        try:
            return self.gate.read("slurm.ping", answers)
        except Fault:
            return False

    def installed_version(self) -> tuple[int, int]:
        return self.gate.read("slurm.installed_version", lambda world: world.version)

    def live_config(self) -> LiveConfig:
        def look(world: World) -> LiveConfig:
            config = world.controller.config
            return LiveConfig(config.matches(read_disk), world.version, config.shown_settings())

        return self.gate.ask_controller("slurm.live_config", look)

    def nodes(self) -> Mapping[str, NodeState]:
        return self.gate.ask_controller("slurm.nodes", _visible_nodes)

    def nodes_and_boots(self) -> tuple[Mapping[str, NodeState], Mapping[str, float | None]]:
        def look(world: World) -> tuple[dict[str, NodeState], dict[str, float | None]]:
            nodes = _visible_nodes(world)
            return nodes, {name: world.machines.boot_times.get(name) for name in nodes}

        return self.gate.ask_controller("slurm.nodes", look)

    def boot_times(self, nodes: Collection[str]) -> Mapping[str, float | None]:
        def look(world: World) -> dict[str, float | None]:
            return {name: world.machines.boot_times.get(name) for name in nodes}

        return self.gate.ask_controller("slurm.boot_times", look) if nodes else {}

    def partitions(self) -> Mapping[str, Partition]:
        def look(world: World) -> dict[str, Partition]:
            return {
                name: Partition(world.controller.partition_states[name], partition.nodes)
                for name, partition in world.controller.config.partitions.items()
            }

        return self.gate.ask_controller("slurm.partitions", look)

    def jobs(self) -> Sequence[Job]:
        return self.gate.ask_controller(
            "slurm.jobs", lambda world: [job.report() for job in world.scheduler.active.values()]
        )

    def running_jobs(self) -> Sequence[RunningJob]:
        return self.gate.ask_controller("slurm.running_jobs", lambda w: w.scheduler.running())

    def reservations(self) -> Mapping[str, Reservation]:
        def look(world: World) -> dict[str, Reservation]:
            return {
                name: Reservation(hostlist.fold(booking.nodes), booking.partition)
                for name, booking in world.nodes.bookings.items()
            }

        return self.gate.ask_controller("slurm.reservations", look)

    def update_nodes(self, nodes: Collection[str], command: NodeCommand, reason: str = "") -> None:
        if nodes:
            subject = f"{command} {hostlist.fold(nodes)}"
            arguments = (sorted(set(nodes)), NodeCommand(command), reason)
            self.gate.tell_controller(
                "slurm.update_nodes", subject, Controller.update_nodes, *arguments
            )

    def set_partition_state(self, partition: str, state: str) -> None:
        call, subject = "slurm.set_partition_state", f"{partition} {state}"
        self.gate.tell_controller(call, subject, Controller.set_partition_state, partition, state)

    def fence(self, name: str, nodes: Collection[str]) -> None:
        subject = f"{name} {hostlist.fold(nodes)}"
        self.gate.tell_controller("slurm.fence", subject, Controller.reserve, name, list(nodes))

    def fence_partition(self, name: str, partition: str) -> None:
        call, subject = "slurm.fence_partition", f"{name} {partition}"
        self.gate.tell_controller(call, subject, Controller.reserve_partition, name, partition)

    def unfence(self, name: str) -> None:
        self.gate.tell_controller("slurm.unfence", name, Controller.reserve, name, ())

    def cancel_jobs(self, job_ids: Collection[str]) -> None:
        if ids := list(job_ids):
            self.gate.tell_controller(
                "slurm.cancel_jobs", ",".join(ids), Controller.cancel_jobs, ids
            )

    def requeue_jobs(self, job_ids: Collection[str]) -> None:
        if ids := list(job_ids):
            self.gate.tell_controller(
                "slurm.requeue_jobs", ",".join(ids), Controller.requeue_jobs, ids
            )

    def reconfigure(self) -> None:
        self.gate.tell_controller("slurm.reconfigure", "", Controller.reconfigure)


def _visible_nodes(world: World) -> dict[str, NodeState]:
    shown = world.modern or "cloud" in world.controller.config.options("privatedata")
    return world.nodes.report(hide_powered_down=not shown)


@dataclass(frozen=True)
class SimulatedFleet:
    gate: Gate

    def status(self) -> str:
        return self.gate.read("fleet.status", lambda world: world.fleet_status)

    def last_heartbeat(self) -> float | None:
        return self.gate.read(
            "fleet.last_heartbeat", lambda w: w.clustermgtd.heartbeat if w.clustermgtd else None
        )


@dataclass(frozen=True)
class SimulatedMounts:
    gate: Gate

    def mounted(self) -> Mapping[str, Mount]:
        return self.gate.read("mounts.mounted", lambda world: world.storage.mounted())

    def persisted(self) -> Mapping[str, Mount]:
        return self.gate.read("mounts.persisted", lambda world: world.storage.persisted())

    def mount(self, mount: Mount) -> None:
        self.gate.change("mounts.mount", mount.directory, lambda w: w.storage.mount(mount))

    def unmount(self, directory: str) -> None:
        self.gate.change("mounts.unmount", directory, lambda w: w.storage.unmount(directory))

    def persist(self, mount: Mount) -> None:
        self.gate.change("mounts.persist", mount.directory, lambda w: w.storage.persist(mount))

    def forget(self, directory: str) -> None:
        self.gate.change("mounts.forget", directory, lambda w: w.storage.forget(directory))

    def probe(self, mount: Mount) -> None:
        self.gate.read("mounts.probe", lambda world: world.storage.probe(mount))

    def exported(self) -> Collection[str]:
        return self.gate.read("mounts.exported", lambda world: frozenset(world.storage.exports))

    def export(self, directory: str) -> None:
        self.gate.change("mounts.export", directory, lambda w: w.storage.exports.add(directory))

    def unexport(self, directory: str) -> None:
        call = "mounts.unexport"
        self.gate.change(call, directory, lambda w: w.storage.exports.discard(directory))


@dataclass(frozen=True)
class SimulatedVolumes:
    gate: Gate

    def device(self, volume: Volume) -> str | None:
        return self.gate.read("volumes.device", lambda world: world.volumes.device(volume))

    def attach(self, volume: Volume) -> None:
        self.gate.change("volumes.attach", ",".join(volume.ids), lambda w: w.volumes.attach(volume))

    def file_system(self, device: str) -> tuple[str, str] | None:
        return self.gate.read("volumes.file_system", lambda w: w.volumes.file_system(device))

    def format(self, device: str, fstype: str) -> None:
        self.gate.change("volumes.format", device, lambda w: w.volumes.format(device, fstype))

    def is_attached(self, volume: Volume) -> bool:
        return self.gate.read("volumes.is_attached", lambda w: w.volumes.is_attached(volume))

    def detach(self, volume: Volume) -> None:
        self.gate.change("volumes.detach", ",".join(volume.ids), lambda w: w.volumes.detach(volume))


@dataclass(frozen=True)
class SimulatedAccounting:
    gate: Gate

    def check_login(self, database: Database, password: str) -> None:
        call = "accounting.check_login"
        self.gate.read(call, lambda world: world.database.check_login(database.user, password))

    def check_reachable(self, slurmdbd: Endpoint) -> None:
        call, place = "accounting.check_reachable", (slurmdbd.host, slurmdbd.port)
        self.gate.read(call, lambda world: world.accounting.check_reachable(*place))

    def answers(self) -> bool:
        try:
            return self.gate.read("accounting.answers", lambda world: world.accounting.answers())
        except Fault:
            return False

    def unregistered(self) -> Sequence[str]:
        missing = self.gate.read("accounting.unregistered", lambda w: w.accounting.unregistered())
        return [str(entry) for entry in missing]

    def register(self) -> None:
        self.gate.change("accounting.register", "", lambda world: world.accounting.register())

    def forget_cluster_id(self) -> None:
        call = "accounting.forget_cluster_id"
        self.gate.change(call, "", lambda world: world.accounting.forget_cluster_id())
