"""Hosts with up to 256 slots each. A container fills one slot, and its id says which."""

from collections.abc import Sequence

SLOT_BITS = 8
MAX_SLOTS = 1 << SLOT_BITS

Host = int | str  # an index or a name


class UnknownHost(LookupError):
    pass


class NoRoom(Exception):
    """Nothing was allocated."""


def container_id(host: int, slot: int) -> int:
    return host << SLOT_BITS | slot


def unpack(container: int) -> tuple[int, int]:
    """The host index and the slot."""
    return divmod(container, MAX_SLOTS)


class SlotCluster:
    """Give a number of hosts or their names, and one slot count for all or one for each."""

    def __init__(self, hosts: int | Sequence[str], slots: int | Sequence[int]) -> None:
        if isinstance(hosts, int) and hosts < 0:
            raise ValueError(f"a cluster cannot have {hosts} hosts")
        self._names = [f"{i:08x}" for i in range(hosts)] if isinstance(hosts, int) else list(hosts)
        self._indexes = {name: index for index, name in enumerate(self._names)}
        self._sizes = [slots] * len(self) if isinstance(slots, int) else list(slots)
        if len(self._indexes) != len(self):
            raise ValueError("host names must differ")
        if len(self._sizes) != len(self):
            raise ValueError(f"{len(self._sizes)} slot counts were given for {len(self)} hosts")
        for size in set(self._sizes):
            if not 1 <= size <= MAX_SLOTS:
                raise ValueError(f"a host has 1 to {MAX_SLOTS} slots, not {size}")
        self.reset()

    def reset(self) -> None:
        """Release every container and bring every host online."""
        self._taken = [0] * len(self)  # a bit for each slot
        self._offline: set[int] = set()
        self._capacity = sum(self._sizes)
        self._in_use = 0

    def __len__(self) -> int:
        return len(self._names)

    @property
    def capacity(self) -> int:
        """The slots of the hosts that are online."""
        return self._capacity

    @property
    def in_use(self) -> int:
        return self._in_use

    @property
    def free(self) -> int:
        return self._capacity - self._in_use

    def index(self, host: Host) -> int:
        index = self._indexes.get(host, -1) if isinstance(host, str) else host
        if not 0 <= index < len(self._names):
            raise UnknownHost(f"there is no host {host!r} among these {len(self):,}")
        return index

    def name(self, host: Host) -> str:
        return self._names[self.index(host)]

    def host_of(self, container: int) -> str:
        return self.name(unpack(container)[0])

    def is_online(self, host: Host) -> bool:
        return self.index(host) not in self._offline

    def in_use_on(self, host: Host) -> int:
        return self._taken[self.index(host)].bit_count()

    def free_on(self, host: Host) -> int:
        index = self.index(host)
        return 0 if index in self._offline else self._sizes[index] - self._taken[index].bit_count()

    def containers_on(self, host: Host) -> list[int]:
        index = self.index(host)
        taken = self._taken[index]
        slots = range(taken.bit_length())
        return [container_id(index, slot) for slot in slots if taken >> slot & 1]

    def allocate(self, host: Host) -> int:
        """A container in the host's lowest free slot."""
        return self.allocate_many([host])[0]

    def allocate_many(self, hosts: Sequence[Host], each: int = 1) -> list[int]:
        """`each` containers on every one of these hosts, a range for instance, or none at all."""
        indexes = [self.index(host) for host in hosts]
        if each < 0:
            raise ValueError(f"cannot allocate {each} containers")
        if len(set(indexes)) != len(indexes):
            raise ValueError("a host is listed twice")
        for index in indexes:
            if (free := self.free_on(index)) < each:
                why = f"has {free} free slots" if self.is_online(index) else "is offline"
                raise NoRoom(f"cannot allocate {each} on host {self._names[index]}, which {why}")
        containers: list[int] = []
        for index in indexes:
            self._take(index, each, containers)
        self._in_use += len(containers)
        return containers

    def release(self, container: int) -> bool:
        """Whether it was in use."""
        host, slot = unpack(container)
        if not self._taken[self.index(host)] >> slot & 1:
            return False
        self._taken[host] ^= 1 << slot
        self._in_use -= 1
        return True

    def take_offline(self, host: Host) -> list[int]:
        """Returns the containers that this released."""
        index = self.index(host)
        released = self.containers_on(index)
        if index not in self._offline:
            self._offline.add(index)
            self._taken[index] = 0
            self._in_use -= len(released)
            self._capacity -= self._sizes[index]
        return released

    def bring_online(self, host: Host) -> None:
        index = self.index(host)
        if index in self._offline:
            self._offline.remove(index)
            self._capacity += self._sizes[index]

    def _take(self, index: int, count: int, containers: list[int]) -> None:
        taken, first = self._taken[index], container_id(index, 0)
        while count and taken & (taken + 1):  # there is a gap below the highest slot in use
            lowest_free = ~taken & (taken + 1)
            containers.append(first + lowest_free.bit_length() - 1)
            taken |= lowest_free
            count -= 1
        top = taken.bit_length()
        containers += range(first + top, first + top + count)
        self._taken[index] = taken | ((1 << count) - 1) << top
