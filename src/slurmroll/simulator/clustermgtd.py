"""ParallelCluster's fleet manager, and what the fleet does when it falls silent."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from slurmroll.cluster.interface import NodeCommand
from slurmroll.simulator.configuration import read_disk
from slurmroll.simulator.daemon import Daemon
from slurmroll.slurm import hostlist

if TYPE_CHECKING:
    from slurmroll.simulator.world import World

_LAUNCHES_FAIL_AFTER = 300
_NODES_GIVE_UP_AFTER = 600
_NODE_CHECK_INTERVAL = 60
_REPLACING = "Static node maintenance: unhealthy node is being replaced"


class Clustermgtd(Daemon):
    def __init__(self, world: World, mapping_path: str) -> None:
        super().__init__()
        self._world = world
        self._mapping_path = mapping_path
        self._mapping: dict[str, str] = {}
        self._managed: frozenset[str] = frozenset()
        self._changed = world.nodes.watch()
        self._replacing: set[str] = set()  # in memory only, which is the trap
        self._nodes_are_watching = False
        self._longest_silence = 0.0
        self.heartbeat = world.timeline.now

    def blocks_launches(self) -> bool:
        return self._silence > _LAUNCHES_FAIL_AFTER

    def worst_heartbeat_age(self) -> float:
        return max(self._longest_silence, self._silence)

    def mapping_is_current(self) -> bool:
        return self._mapping == self._read_mapping()

    @property
    def _silence(self) -> float:
        return self._world.timeline.now - self.heartbeat

    def _began(self) -> None:
        self._mapping = self._read_mapping()
        self._managed = frozenset(hostlist.expand(",".join(self._mapping.values())))
        self._changed.update(self._managed)
        self._replacing.clear()
        delay = self._world.delays.clustermgtd_first_loop
        self._world.timeline.after(delay, self._loop, self.instance)

    def _ended(self, cleanly: bool) -> None:
        self._world.counts.clustermgtd_stops += cleanly
        self._miss_heartbeat()

    def _read_mapping(self) -> dict[str, str]:
        try:
            return dict(json.loads(read_disk(self._mapping_path) or "{}"))
        except ValueError:
            return {}

    def _loop(self, instance: int) -> None:
        if not self._still_runs(instance):
            return
        world, period = self._world, self._world.delays.clustermgtd_loop
        skipped = 0.0
        if not world.controller.answers:
            self._miss_heartbeat()
        else:
            if world.fleet_status == "STOPPED":
                world.keep_fleet_stopped()
            elif world.fleet_status in ("RUNNING", "PROTECTED") and self._changed:
                self._maintain()
            else:
                # Loops that would find nothing are passed over, which makes long waits cheap.
                skipped = max(0, world.timeline.undisturbed_for() // period - 1) * period
            self._longest_silence = max(self.worst_heartbeat_age(), period if skipped else 0)
            self.heartbeat = world.timeline.now + skipped
        world.timeline.after(skipped + period, self._loop, instance)

    def _maintain(self) -> None:
        world = self._world
        names = sorted((self._changed & self._managed).intersection(world.nodes.states))
        self._changed.clear()
        if failed := [n for n in names if "-st-" not in n and world.nodes.states[n].down]:
            world.power.obey(failed, NodeCommand.POWER_DOWN_FORCE, "")
        if unhealthy := [name for name in names if "-st-" in name and self._is_unhealthy(name)]:
            world.power.fail(unhealthy, _REPLACING)
            world.machines.terminate(unhealthy, replacing=True)
            world.machines.launch(unhealthy)
            self._replacing.update(unhealthy)

    def _is_unhealthy(self, name: str) -> bool:
        table = self._world.nodes
        node = table.states[name]
        if node.request or (name in self._replacing and self._world.machines.is_booting(name)):
            return False
        drained = node.drain and not node.power and table.is_idle(name)
        return node.down or drained or node.power == "powered_down"

    def _miss_heartbeat(self) -> None:
        if not self._nodes_are_watching:
            self._nodes_are_watching = True
            self._world.timeline.after(_NODE_CHECK_INTERVAL, self._check_from_nodes, self.heartbeat)

    def _check_from_nodes(self, last_seen: float) -> None:
        """computemgtd: a node that hears from neither daemon shuts itself down."""
        world = self._world
        self._nodes_are_watching = False
        if self._silence > _NODES_GIVE_UP_AFTER and not world.controller.answers:
            names = list(world.machines.running)
            world.machines.terminate(names, replacing=True)
            world.power.fail(names, "the node shut down, hearing from neither daemon")
        if self.heartbeat == last_seen or self.state != "running":
            self._miss_heartbeat()
