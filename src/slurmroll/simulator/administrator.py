"""What a person does to the cluster. None of it is logged, hooked or hit by injected faults."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from slurmroll.cluster.accounting import SLURMDBD_PORT
from slurmroll.cluster.interface import NodeCommand
from slurmroll.revision import Mount
from slurmroll.simulator.controller import Controller
from slurmroll.simulator.keepers import Keeper
from slurmroll.simulator.volumes import Disk
from slurmroll.slurm import hostlist

Nodes = str | Collection[str]  # a host list, or names

_FLEET_STATUSES = (
    *("RUNNING", "STOP_REQUESTED", "STOPPING", "STOPPED"),
    *("START_REQUESTED", "STARTING", "PROTECTED"),
)


def node_names(nodes: Nodes) -> list[str]:
    return sorted(set(hostlist.expand(nodes) if isinstance(nodes, str) else nodes))


class Administrator:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper

    def drain(self, nodes: Nodes, reason: str) -> None:
        self.update_nodes(nodes, NodeCommand.DRAIN, reason)

    def update_nodes(self, nodes: Nodes, command: NodeCommand, reason: str = "") -> None:
        with self._controller() as controller:
            controller.update_nodes(node_names(nodes), command, reason)

    def reboot(self, nodes: Nodes) -> None:
        """Behind Slurm's back."""
        with self._keeper.open(to_change=True) as world:
            world.scheduler.evict(node_names(nodes), "its node was rebooted")
            world.machines.reboot(node_names(nodes))

    def reserve(self, name: str, nodes: Nodes, partition: str = "") -> None:
        """No nodes deletes the reservation."""
        with self._controller() as controller:
            controller.reserve(name, node_names(nodes), partition)

    def set_partition_state(self, partition: str, state: str) -> None:
        with self._controller() as controller:
            controller.set_partition_state(partition, state)

    def stop(self, daemon: str) -> None:
        with self._keeper.open(to_change=True) as world:
            world.daemons[daemon].stop()

    def start(self, daemon: str) -> None:
        with self._keeper.open(to_change=True) as world:
            world.daemons[daemon].start()

    def set_fleet_status(self, status: str) -> None:
        """STOPPED closes the partitions and ends every machine at once; RUNNING reopens them."""
        if status not in _FLEET_STATUSES:
            raise ValueError(f"a fleet's status is one of {', '.join(_FLEET_STATUSES)}")
        with self._keeper.open(to_change=True) as world:
            world.set_fleet_status(status)

    def mount(self, mount: Mount) -> None:
        """Mount, persist and export it as ParallelCluster does, making any volume that it names."""
        with self._keeper.open(to_change=True) as world:
            if mount.volume:
                source = world.volumes.place(mount.volume, mount.fstype)
                mount = mount.model_copy(update={"source": source})
            world.storage.mount(mount)
            world.storage.persist(mount)
            if mount.exported:
                world.storage.exports.add(mount.directory)

    def set_busy(
        self, directory: str, busy: bool = True, *, users: Collection[str] = ("user",)
    ) -> None:
        with self._keeper.open(to_change=True) as world:
            world.storage.users[directory] = tuple(users) if busy else ()

    def create_volume(
        self, volume_id: str, formatted: bool = False, *, holding: str | None = None
    ) -> None:
        """A detached volume. `holding` is something other than a file system, such as LVM."""
        with self._keeper.open(to_change=True) as world:
            world.volumes.disks[volume_id] = Disk("ext4" if formatted else None, holding)

    def create_file_system(self, source: str, *, reachable_after: float = 0) -> None:
        """`math.inf` is never. A source that was not created is reachable."""
        with self._keeper.open(to_change=True) as world:
            world.storage.reachable_from[source] = world.timeline.now + reachable_after

    def create_database(self, user: str, password: str) -> None:
        """Again for the same user, it changes the password."""
        with self._keeper.open(to_change=True) as world:
            world.database.set_password(user, password)

    def set_database_reachable(self, reachable: bool) -> None:
        with self._keeper.open(to_change=True) as world:
            world.database.reachable = reachable

    def set_external_slurmdbd(self, host: str, port: int = SLURMDBD_PORT, up: bool = True) -> None:
        with self._keeper.open(to_change=True) as world:
            world.accounting.external[host, port] = up

    def set_up_accounting(self, *, external: bool = False) -> None:
        """Enable and start slurmdbd from its files, unless it is external, and register there."""
        with self._keeper.open(to_change=True) as world:
            if not external:
                world.slurmdbd.start_at_once()
            world.accounting.register()
            world.accounting.admit_controller(world.controller.config.settings)

    @contextmanager
    def _controller(self) -> Iterator[Controller]:
        with self._keeper.open(to_change=True) as world:
            world.controller.require_answer()
            yield world.controller
            # So that a scenario need not wait before it crashes the controller.
            world.controller.save_state()
