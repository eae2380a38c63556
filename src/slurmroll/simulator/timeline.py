"""Virtual time, which jumps from one event to the next."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial


@dataclass(frozen=True, slots=True)
class Delays:
    """How many seconds things take, where slurm.conf has no say."""

    controller_start: float = 0.2
    controller_start_per_node: float = 0.000_05
    registration: float = 2  # from a controller's start until running nodes have reported to it
    node_boot: float = 30
    requeue: float = 120
    unanswered_call: float = 9
    clustermgtd_first_loop: float = 6
    clustermgtd_loop: float = 60
    volume_attach: float = 5
    slurmdbd_start: float = 0.5


class Timeline:
    def __init__(self, now: float) -> None:
        self.now = now
        self._destination = now
        # Actions are bound methods, never closures, so that they can be pickled.
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._scheduled = 0

    def after(self, delay: float, action: Callable[..., object], *arguments: object) -> None:
        self._scheduled += 1
        bound: Callable[[], object] = partial(action, *arguments)
        heapq.heappush(self._events, (self.now + delay, self._scheduled, bound))

    def has_events_by(self, moment: float) -> bool:
        return bool(self._events) and self._events[0][0] <= moment

    def next_event(self) -> float | None:
        return self._events[0][0] if self._events else None

    def run_until(self, moment: float, after_each: Callable[[], None]) -> None:
        self._destination = moment
        while self.has_events_by(moment):
            self.now, _, action = heapq.heappop(self._events)
            action()
            after_each()
        self.now = max(self.now, moment)

    def undisturbed_for(self) -> float:
        """For how long from the current event nothing else happens and nobody looks."""
        next_event = self._events[0][0] if self._events else self._destination
        return min(next_event, self._destination) - self.now
