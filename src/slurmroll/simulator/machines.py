"""The computers behind the nodes, which run whatever the controller believes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slurmroll.simulator.world import World

_UPTIME_OF_EXISTING = 3600


@dataclass(frozen=True, eq=False)
class Launch:
    """Machines that were started together."""

    boot_time: float
    ready_at: float


class Machines:
    def __init__(self, world: World) -> None:
        self._world = world
        self.running: dict[str, Launch] = {}
        # Outlasts the machine, as Slurm's BootTime does, but not a run of the controller.
        self.boot_times: dict[str, float] = {}
        self.replacements: Counter[str] = Counter()
        self.leaked: list[str] = []
        self.bad_boots: dict[str, str] = {}  # node: how its new machines fail

    def launch(self, names: Collection[str]) -> None:
        now, boot = self._world.timeline.now, self._world.delays.node_boot
        launch = Launch(float(math.floor(now) + 1), now + boot)
        self.running |= dict.fromkeys(names, launch)
        silent = [name for name in names if self.bad_boots.get(name) == "silent"]
        self.running |= dict.fromkeys(silent, Launch(launch.boot_time, math.inf))
        self._world.controller.after(boot, self._come_up, names, launch)

    def reboot(self, names: Collection[str]) -> None:
        self.terminate(names, replacing=True)
        self.launch(names)

    def place_existing(self, names: Collection[str]) -> None:
        """Machines that were up before anyone looked."""
        now = self._world.timeline.now
        launch = Launch(float(math.floor(now) - _UPTIME_OF_EXISTING), now)
        self.running |= dict.fromkeys(names, launch)
        self._come_up(names, launch)

    def is_booting(self, name: str) -> bool:
        return name in self.running and self.running[name].ready_at > self._world.timeline.now

    def terminate(self, names: Iterable[str], *, replacing: bool) -> None:
        ended = [name for name in names if self.running.pop(name, None)]
        if replacing:
            self.replacements.update(ended)

    def abandon(self, names: Iterable[str]) -> None:
        """Their nodes leave the configuration, and nobody tells the machines."""
        for name in names:
            self.boot_times.pop(name, None)
            if self.running.pop(name, None) and self._world.nodes.states[name].cloud:
                self.leaked.append(name)

    def register_all(self) -> None:
        for name, launch in self.running.items():
            if not self.is_booting(name):
                self.boot_times[name] = launch.boot_time

    def _come_up(self, names: Collection[str], launch: Launch) -> None:
        survivors = [name for name in names if self.running.get(name) is launch]
        self.boot_times |= dict.fromkeys(survivors, launch.boot_time)
        self._world.power.came_up(survivors)
