"""Finding nodes with room, without looking at every node for every job."""

from slurmroll.simulator.nodes import NodeTable, mask_of

_WORTH_REBUILDING = 1000


class Placement:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._changed = table.watch()
        # A bit for each suitable node, by the CPUs wanted and whether it must be up already.
        self._masks: dict[tuple[int, bool], int] = {}

    def forget(self) -> None:
        self._masks.clear()
        self._changed.clear()

    def find(self, among: int, cpus: int, count: int) -> list[str] | None:
        """The first nodes that fit. Those that are up come before those that must be resumed."""
        self._refresh()
        suitable = among & self._mask(cpus, up=False)
        if suitable.bit_count() < count:
            return None
        up = suitable & self._mask(cpus, up=True)
        chosen: list[str] = []
        for mask in (up, suitable ^ up):
            while mask and len(chosen) < count:
                lowest = mask & -mask
                chosen.append(self._table.slots.name(lowest.bit_length() - 1))
                mask ^= lowest
        return chosen

    def _suits(self, name: str, cpus: int, up: bool) -> bool:
        return self._table.room(name) >= cpus and not (up and self._table.states[name].power)

    def _mask(self, cpus: int, up: bool) -> int:
        if (cpus, up) not in self._masks:
            nodes = enumerate(self._table.states)
            self._masks[cpus, up] = mask_of(i for i, name in nodes if self._suits(name, cpus, up))
        return self._masks[cpus, up]

    def _refresh(self) -> None:
        if not self._masks or len(self._changed) > _WORTH_REBUILDING:
            self.forget()
        for name in self._changed:
            bit = 1 << self._table.slots.index(name)
            for key, mask in self._masks.items():
                self._masks[key] = mask | bit if self._suits(name, *key) else mask & ~bit
        self._changed.clear()
