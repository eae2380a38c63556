"""Node commands and power saving."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import TYPE_CHECKING

from slurmroll.cluster.interface import NodeCommand
from slurmroll.simulator.nodes import refusal

if TYPE_CHECKING:
    from slurmroll.simulator.world import World

_SHORTEST_WAIT_FOR_A_PASS = 1


class PowerSaving:
    def __init__(self, world: World) -> None:
        self._world = world
        self._table = world.nodes
        self._last_active: dict[str, float] = {}
        self._due: set[str] = set()  # what the next pass looks at
        self._last_pass = -math.inf

    def obey(self, nodes: Collection[str], command: NodeCommand, reason: str) -> None:
        table, states = self._table, self._table.states
        table.require(nodes)
        if command is NodeCommand.DRAIN and not reason:
            raise refusal("You must specify a reason when DOWNING or DRAINING a node")
        if reason:
            table.change(nodes, reason=reason)
        if command is NodeCommand.DRAIN:
            table.change(nodes, drain=True)
        elif command is NodeCommand.UNDRAIN:
            table.change([n for n in nodes if states[n].drain and not states[n].down], reason="")
            table.change(nodes, drain=False)
        elif command is NodeCommand.RESUME:
            self._return_to_service(nodes)
        elif command is NodeCommand.REBOOT:
            if "rebootprogram" not in self._world.controller.config.settings:
                raise refusal("RebootProgram isn't defined")
            table.change([n for n in nodes if not states[n].request], request="reboot_requested")
            self._look_at(nodes)
        elif command is NodeCommand.POWER_UP:
            asleep = [n for n in nodes if states[n].power in ("powering_down", "powered_down")]
            table.change(asleep, request="power_up")
            self._look_at(asleep)
        else:
            leaving = [name for name in nodes if states[name].power != "powering_down"]
            self._request_power_down(leaving, force=command is NodeCommand.POWER_DOWN_FORCE)

    def resume(self, nodes: Collection[str]) -> None:
        """Run the resume program for those of these nodes that are powered down."""
        asleep = [name for name in nodes if self._table.states[name].power == "powered_down"]
        if not asleep:
            return
        if self._world.clustermgtd and self._world.clustermgtd.blocks_launches():
            self._table.change(asleep, request="")
            self.fail(asleep, "clustermgtd's heartbeat was too old to launch the node")
        else:
            self._table.change(asleep, power="powering_up", request="", reason="")
            self._world.machines.launch(asleep)

    def fail(self, nodes: Collection[str], cause: str) -> None:
        starting = [name for name in nodes if self._table.states[name].power == "powering_up"]
        self._table.change(starting, power="powered_down")
        self._table.change(nodes, down=True, reason=cause)
        self._world.scheduler.evict(nodes, cause)
        self._look_at(starting)

    def came_up(self, nodes: Collection[str]) -> None:
        # A static node that clustermgtd replaced resumes itself, whoever had drained it.
        states = self._table.states
        replaced = [name for name in nodes if states[name].down and states[name].cloud]
        self._table.change(replaced, down=False, drain=False, reason="")
        rebooted = [name for name in nodes if states[name].request == "reboot_issued"]
        self._table.change(rebooted, down=False, request="")
        self._table.change(nodes, power="", invalid=False)
        invalid = [name for name in nodes if self._world.machines.bad_boots.get(name) == "invalid"]
        self._table.change(invalid, drain=True, invalid=True, reason="Low RealMemory")
        self._world.scheduler.nodes_came_up(nodes)
        self.note_activity(nodes)

    def note_activity(self, nodes: Collection[str]) -> None:
        """Start these nodes' idle time afresh."""
        self._last_active |= dict.fromkeys(nodes, self._world.timeline.now)
        self.watch(nodes)

    def watch(self, nodes: Collection[str]) -> None:
        self._look_at([name for name in nodes if self._table.states[name].request])
        config = self._world.controller.config
        idle_time = config.seconds("suspendtime")
        may_sleep = [name for name in nodes if name not in config.never_suspended]
        if may_sleep and idle_time is not None:
            self._world.controller.after(idle_time, self._look_at, may_sleep)

    def configuration_changed(self) -> None:
        states = self._table.states
        self.watch([name for name, node in states.items() if node.request or not node.power])
        self._look_at([name for name, node in states.items() if not node.power])

    def _return_to_service(self, nodes: Collection[str]) -> None:
        states = self._table.states
        out = [name for name in nodes if states[name].down or states[name].drain]
        self._table.change([n for n in out if states[n].request == "power_down"], resumed=True)
        self._table.change(out, down=False, drain=False, reason="")
        if len(out) < len(nodes):
            raise refusal("Invalid node state specified")

    def _request_power_down(self, nodes: Collection[str], force: bool) -> None:
        self._table.change(nodes, request="power_down", resumed=False)
        if force:
            self._world.scheduler.evict(nodes, "POWER_DOWN_FORCE")
        else:
            self._table.change(nodes, drain=True)
        dropped = {"powering_up"} if force else set()
        if not self._world.modern:
            dropped.add("powered_down")
        self._table.change([n for n in nodes if self._table.states[n].power in dropped], power="")
        self._look_at(nodes)

    def _look_at(self, nodes: Collection[str]) -> None:
        if nodes and not self._due:
            options = self._world.controller.config.options("slurmctldparameters")
            interval = options.get("power_save_min_interval", "")
            earliest = self._last_pass + (int(interval) if interval.isdecimal() else 0)
            wait = max(_SHORTEST_WAIT_FOR_A_PASS, earliest - self._world.timeline.now)
            self._world.controller.after(wait, self._pass)
        self._due.update(nodes)

    def _pass(self) -> None:
        states, config = self._table.states, self._world.controller.config
        due = sorted(self._due.intersection(states))
        self._due.clear()
        asked = [name for name in due if states[name].request == "reboot_requested"]
        if free := [name for name in asked if self._table.is_idle(name)]:
            self._table.change(free, down=True, request="reboot_issued")
            self._world.machines.reboot(free)
        if not config.settings.keys() >= {"suspendprogram", "resumeprogram"}:
            return
        self.resume([name for name in due if states[name].request == "power_up"])
        idle = [n for n in due if self._table.is_idle(n) and states[n].power != "powering_up"]
        self._suspend([n for n in idle if states[n].request == "power_down"], requested=True)
        self._suspend([name for name in idle if self._idled_too_long(name)], requested=False)

    def _idled_too_long(self, name: str) -> bool:
        config = self._world.controller.config
        idle_time = config.seconds("suspendtime")
        if idle_time is None or self._table.states[name].power or name in config.never_suspended:
            return False
        return self._world.timeline.now - self._last_active.get(name, -math.inf) >= idle_time

    def _suspend(self, nodes: Collection[str], requested: bool) -> None:
        if nodes:
            self._last_pass = self._world.timeline.now
            self._table.change(nodes, power="powering_down", request="", drain=False, down=False)
            self._world.machines.terminate(nodes, replacing=requested)
            timeout = self._world.controller.config.seconds("suspendtimeout") or 0
            self._world.controller.after(timeout, self._powered_down, nodes)

    def _powered_down(self, nodes: Collection[str]) -> None:
        states = self._table.states
        remaining = [n for n in nodes if n in states and states[n].power == "powering_down"]
        self._table.change(remaining, power="powered_down")
        self._look_at([name for name in remaining if states[name].request])
