"""The controller's table of nodes, with their slots and reservations."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Literal, NamedTuple

from slurmroll.cluster.interface import NodeState
from slurmroll.errors import Fault
from slurmroll.simulator.slots import MAX_SLOTS, SlotCluster
from slurmroll.slurm import hostlist


class Node(NamedTuple):
    """Immutable, so that the many nodes that are alike cost one object to keep and to save."""

    cpus: int
    cloud: bool
    power: Literal["", "powering_up", "powering_down", "powered_down"]
    request: Literal["", "power_up", "power_down", "reboot_requested", "reboot_issued"] = ""
    down: bool = False
    drain: bool = False
    reason: str = ""
    invalid: bool = False
    resumed: bool = False  # since its request to power down, which stands until it is idle

    @property
    def slots(self) -> int:
        return max(1, min(self.cpus, MAX_SLOTS))

    @property
    def takes_jobs(self) -> bool:
        staying = ("", "power_up", "power_down") if self.resumed else ("", "power_up")
        leaving = self.request not in staying or self.power == "powering_down"
        return not (self.down or self.drain or leaving)


class Booking(NamedTuple):
    nodes: frozenset[str]
    partition: str = ""
    follows_partition: bool = False


class NodeTable:
    def __init__(self) -> None:
        self.states: dict[str, Node] = {}
        self.slots = SlotCluster(0, 1)
        self.bookings: dict[str, Booking] = {}
        self._reserved: frozenset[str] = frozenset()
        self._watchers: list[set[str]] = []

    def watch(self) -> set[str]:
        """A set that gains the name of each node that changes. Its owner empties it."""
        self._watchers.append(set())
        return self._watchers[-1]

    def touch(self, names: Collection[str]) -> None:
        for watcher in self._watchers:
            watcher.update(names)

    def change(self, names: Collection[str], **fields: object) -> None:
        changed = cache(lambda node: node._replace(**fields))
        for name in names:
            self.states[name] = changed(self.states[name])
        self.touch(names)

    def rebuild(self, configured: Mapping[str, Node], partitions: Mapping[str, str]) -> None:
        """Nodes keep their state, but every slot is free afterwards."""
        carried = cache(lambda old, new: old._replace(cpus=new.cpus, cloud=new.cloud))
        self.states = {
            name: carried(self.states.get(name, node), node) for name, node in configured.items()
        }
        self.slots = SlotCluster(list(configured), [node.slots for node in configured.values()])
        for name, booking in list(self.bookings.items()):
            left = booking.nodes.intersection(configured)
            if booking.follows_partition:
                left = frozenset(hostlist.expand(partitions.get(booking.partition, "")))
            survives = left and booking.partition in ("", *partitions)
            self.book(name, booking._replace(nodes=left) if survives else None)
        self.touch(configured)

    def require(self, names: Iterable[str]) -> None:
        if unknown := set(names).difference(self.states):
            raise refusal(f"Invalid node name specified: {hostlist.fold(unknown)}")

    def book(self, name: str, booking: Booking | None) -> None:
        """Make or replace a reservation; None deletes it."""
        if booking:
            self.bookings[name] = booking
        else:
            self.bookings.pop(name, None)
        before = self._reserved
        self._reserved = frozenset().union(*(booking.nodes for booking in self.bookings.values()))
        self.touch(before ^ self._reserved)

    def is_idle(self, name: str) -> bool:
        return not self.slots.in_use_on(name)

    def room(self, name: str) -> int:
        """The CPUs that a new job could have here."""
        available = self.states[name].takes_jobs and name not in self._reserved
        return self.slots.free_on(name) if available else 0

    def report(self, hide_powered_down: bool) -> dict[str, NodeState]:
        state = cache(_reported)
        return {
            name: state(node, self.slots.in_use_on(index), name in self._reserved)
            for index, (name, node) in enumerate(self.states.items())
            if not (hide_powered_down and node.cloud and node.power == "powered_down")
        }


def refusal(message: str) -> Fault:
    return Fault("slurm_refused", message, output=message)


def mask_of(indexes: Iterable[int]) -> int:
    # Built in bytes: setting bits one by one in an int would copy it every time.
    listed = list(indexes)
    packed = bytearray(max(listed, default=0) // 8 + 1)
    for index in listed:
        packed[index >> 3] |= 1 << (index & 7)
    return int.from_bytes(packed, "little")


def _reported(node: Node, in_use: int, reserved: bool) -> NodeState:
    load = "idle" if not in_use else "mixed" if in_use < node.slots else "allocated"
    conditions = {
        "cloud": node.cloud,
        "drain": node.drain,
        "reserved": reserved,
        "invalid_reg": node.invalid,
        "not_responding": node.down or node.power == "powering_up",
    }
    flags = {"down" if node.down else load, node.power, node.request}
    flags.update(flag for flag, holds in conditions.items() if holds)
    return NodeState(frozenset(flags - {""}), node.cpus, node.reason)
