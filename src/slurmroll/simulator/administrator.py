"""What a person does to the cluster. None of it is logged, hooked or hit by injected faults."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from slurmroll.cluster.interface import NodeCommand
from slurmroll.revision import Mount
from slurmroll.simulator.controller import Controller
from slurmroll.simulator.keepers import Keeper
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
        """Mount it, with an fstab line that is not slurmroll's."""
        with self._keeper.open(to_change=True) as world:
            world.storage.add_foreign(mount)

    def set_busy(self, directory: str, busy: bool = True) -> None:
        with self._keeper.open(to_change=True) as world:
            (world.storage.busy.add if busy else world.storage.busy.discard)(directory)

    @contextmanager
    def _controller(self) -> Iterator[Controller]:
        with self._keeper.open(to_change=True) as world:
            world.controller.require_answer()
            yield world.controller
            # So that a scenario need not wait before it crashes the controller.
            world.controller.save_state()
