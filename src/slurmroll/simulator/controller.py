"""slurmctld: starting, dying, and what a new configuration does to the cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from slurmroll.cluster.interface import NodeCommand
from slurmroll.errors import Fault, PassingFault, Refused
from slurmroll.simulator import configuration
from slurmroll.simulator.configuration import Configuration, read_disk
from slurmroll.simulator.daemon import Daemon
from slurmroll.simulator.faults import CONTROLLER_LIFE
from slurmroll.simulator.nodes import Booking, Node, refusal
from slurmroll.slurm import hostlist
from slurmroll.slurm.syntax import Reader

if TYPE_CHECKING:
    from slurmroll.simulator.world import World

_SAVE_INTERVAL = 5
_TIME_TO_REJECT_FILES = 0.1
_WAIT_FOR_MISSING_INCLUDE = 59
_READ_ONLY_AT_START = (
    *("authtype", "burstbuffertype", "credtype", "schedulertype"),
    *("selecttype", "selecttypeparameters", "switchtype"),
)


class Controller(Daemon):
    def __init__(self, world: World) -> None:
        super().__init__()
        self._world = world
        self.config = Configuration()
        self.partition_states: dict[str, str] = {}
        self.frozen = False
        self._ready = False
        self._overdue: list[Callable[[], object]] = []
        self._unread_requests: list[Callable[[], object]] = []
        self._unsaved: deque[tuple[float, Callable[[], object]]] = deque()  # when, and the undo

    @property
    def answers(self) -> bool:
        return self._ready and not self.frozen

    def require_answer(self) -> None:
        if not self.answers:
            raise unreachable("timed out" if self.frozen else "connect failure")
        if self._world.munge.state != "running":
            raise unreachable("Munge encode failed")

    def after(self, delay: float, action: Callable[..., object], *arguments: object) -> None:
        """Something that the controller does then, or when it is next back."""
        self._world.timeline.after(delay, self._when_back, partial(action, *arguments))

    def leave_request(self, request: Callable[[], object]) -> None:
        """A frozen controller finds it on waking."""
        if self.frozen:
            self._unread_requests.append(request)

    def thaw(self) -> None:
        self.frozen = False
        self._catch_up()
        while self._unread_requests and self.answers:
            with suppress(Fault):  # the caller has long gone
                self._unread_requests.pop(0)()

    def load(self, read: Reader = read_disk) -> Configuration:
        if not self.config.is_partial and self.config.matches(read):
            return self.config
        name = self.config.settings.get("clustername")
        return configuration.load(self._world.conf_path, read, self._world.modern, name)

    def start_at_once(self) -> None:
        """As if it had been running for long. Raises `Refused` for bad files."""
        self.state = "running"
        self.instance += 1
        config = self.load()
        self._world.accounting.assume_controller_has_state(config.settings)
        self._become_ready(self.instance, config)
        self._world.machines.place_existing(
            sorted(self.config.never_suspended.difference(self._world.machines.running))
        )
        self._world.machines.register_all()

    def assume(self, config: Configuration) -> None:
        """Run a configuration that a real controller has accepted."""
        self.state, self._ready = "running", True
        self._apply(config, keep_partition_state=False)

    def reconfigure(self) -> None:
        self._world.counts.reconfigures += 1
        try:
            config = self.load()
        except Refused as error:
            self._reject_reload(error.message)
            return
        if cause := self._world.accounting.admit_controller(config.settings):
            self._reject_reload(cause)
        elif self._world.modern:
            self._await_registrations()
            self._apply(config, self._keeps_partition_state(config))
        else:
            self._reload_in_place(config)

    def update_nodes(self, nodes: Collection[str], command: NodeCommand, reason: str) -> None:
        self._world.nodes.require(nodes)
        before = {name: self._world.nodes.states[name] for name in nodes}
        self._world.power.obey(nodes, command, reason)
        self._note_unsaved(partial(self._revert_nodes, before))

    def reserve(self, name: str, nodes: Collection[str], partition: str = "") -> None:
        """No nodes means no reservation."""
        table = self._world.nodes
        table.require(nodes)
        self._note_unsaved(partial(table.book, name, table.bookings.get(name)))
        table.book(name, Booking(frozenset(nodes), partition) if nodes else None)

    def reserve_partition(self, name: str, partition: str) -> None:
        if partition not in self.config.partitions:
            raise refusal(f"Invalid partition name specified: {partition}")
        self.reserve(name, hostlist.expand(self.config.partitions[partition].nodes), partition)
        table = self._world.nodes
        table.book(name, table.bookings[name]._replace(follows_partition=True))

    def set_partition_state(self, partition: str, state: str) -> None:
        if partition not in self.partition_states:
            raise refusal(f"Invalid partition name specified: {partition}")
        if state.upper() not in ("UP", "DOWN", "DRAIN", "INACTIVE"):
            raise refusal(f"Invalid partition state: {state}")
        self.partition_states[partition] = state.upper()
        self._world.scheduler.reconsider_all()

    def cancel_jobs(self, job_ids: Collection[str]) -> None:
        scheduler = self._world.scheduler
        jobs = [scheduler.active[i] for i in dict.fromkeys(job_ids) if i in scheduler.active]
        scheduler.kill(jobs, "CANCELLED", "scancel")

    def requeue_jobs(self, job_ids: Collection[str]) -> None:
        scheduler = self._world.scheduler
        jobs = [scheduler.active.get(job_id) for job_id in job_ids]
        movable = [job for job in jobs if job and job.nodes and job.requeue]
        for job in movable:
            scheduler.requeue(job, "scontrol requeue")
        if len(movable) < len(jobs):
            raise refusal("Requested operation is presently disabled for a job")

    def save_state(self) -> None:
        self._unsaved.clear()

    def _began(self) -> None:
        world = self._world
        world.counts.controller_starts += 1
        try:
            config = self.load()
        except (Refused, Fault) as error:
            stalls = error.code == "include_missing"
            delay = _WAIT_FOR_MISSING_INCLUDE if stalls else _TIME_TO_REJECT_FILES
            world.timeline.after(delay, self._die_if_same, self.instance, error.message)
            return
        delay = world.delays.controller_start
        delay += world.delays.controller_start_per_node * len(config.nodes)
        world.timeline.after(delay, self._become_ready, self.instance, config)
        if doom := world.faults.take(CONTROLLER_LIFE):
            world.timeline.after(doom.seconds, self._die_if_same, self.instance, doom.message)

    def _ended(self, cleanly: bool) -> None:
        if not cleanly or self.frozen:
            for moment, undo in reversed(self._unsaved):
                if moment > self._world.timeline.now - _SAVE_INTERVAL:
                    undo()
        self.save_state()
        self._unread_requests.clear()
        self._ready = self.frozen = False

    def _die_if_same(self, instance: int, cause: str) -> None:
        if self._still_runs(instance):
            self.die(f"fatal: {cause}")

    def _become_ready(self, instance: int, config: Configuration) -> None:
        if not self._still_runs(instance):
            return
        if cause := self._world.accounting.admit_controller(config.settings):
            self.die(f"fatal: {cause}")
            return
        self._ready = True
        self._await_registrations()
        self._apply(config, self._world.modern and self._keeps_partition_state(config))
        self._catch_up()

    def _await_registrations(self) -> None:
        self._world.machines.boot_times.clear()
        self.after(self._world.delays.registration, self._world.machines.register_all)

    def _reject_reload(self, cause: str) -> None:
        if not self._world.modern:
            raise self._fatal(cause)
        if not self._world.controller_in_foreground:
            raise refusal(cause)
        self.die(f"fatal: {cause}")  # after scontrol has reported success

    def _reload_in_place(self, config: Configuration) -> None:
        """As 22.05 does it."""
        old = self.config
        if config.nodes.keys() != old.nodes.keys():
            raise self._fatal("the set of nodes has changed, which needs a restart")
        stuck = [k for k in _READ_ONLY_AT_START if config.settings.get(k) != old.settings.get(k)]
        if stuck:
            settings = {key: text for key, text in config.settings.items() if key not in stuck}
            settings |= {key: old.settings[key] for key in stuck if key in old.settings}
            config = replace(config, settings=settings, is_partial=True)
        resized = _resized(old.nodes, config.nodes)
        self._apply(config, self._keeps_partition_state(config))
        if stuck or resized:
            raise refusal("these changes require restart of slurmctld to take effect")

    def _fatal(self, cause: str) -> Fault:
        scheduler, last_save = self._world.scheduler, self._world.timeline.now - _SAVE_INTERVAL
        unsaved = (job for job in scheduler.active.values() if job.submitted > last_save)
        scheduler.kill(unsaved, "VANISHED", "slurmctld exited without saving its state")
        self.die(f"fatal: {cause}")
        return unreachable("Zero Bytes were transmitted or received")

    def _keeps_partition_state(self, config: Configuration) -> bool:
        return bool(config.options("reconfigflags").keys() & {"keeppartstate", "keeppartinfo"})

    def _apply(self, config: Configuration, keep_partition_state: bool) -> None:
        self.save_state()
        kept = self.partition_states if keep_partition_state else {}
        self.partition_states = {
            name: kept.get(name, partition.state) for name, partition in config.partitions.items()
        }
        if config is not self.config:
            self._swap_nodes(config)
        self._world.scheduler.reconsider_all()

    def _swap_nodes(self, config: Configuration) -> None:
        world, old = self._world, self.config
        world.scheduler.fail_orphans(config.nodes, config.partitions)
        world.scheduler.evict(_resized(old.nodes, config.nodes), "its node's CPU count changed")
        world.machines.abandon(name for name in old.nodes if name not in config.nodes)
        self.config = config
        members = {name: partition.nodes for name, partition in config.partitions.items()}
        world.nodes.rebuild(config.nodes, members)
        world.scheduler.retake_slots()
        added = ((name, node) for name, node in config.nodes.items() if name not in old.nodes)
        world.machines.place_existing([n for n, node in added if not (node.cloud or node.down)])
        world.power.configuration_changed()

    def _when_back(self, action: Callable[[], object]) -> None:
        self._overdue.append(action)
        self._catch_up()

    def _catch_up(self) -> None:
        if self.answers:
            overdue, self._overdue = self._overdue, []
            for action in overdue:
                action()

    def _note_unsaved(self, undo: Callable[[], object]) -> None:
        now = self._world.timeline.now
        while self._unsaved and self._unsaved[0][0] <= now - _SAVE_INTERVAL:
            self._unsaved.popleft()
        self._unsaved.append((now, undo))

    def _revert_nodes(self, before: Mapping[str, Node]) -> None:
        states = self._world.nodes.states
        for name, node in before.items():
            now = states[name]
            # Forgetting does not undo what has been done to a machine since.
            if now.power in ("", node.power) and now.down == node.down:
                has_machine = name in self._world.machines.running
                states[name] = node._replace(power=now.power) if has_machine else node
        self._world.nodes.touch(before)
        self._world.power.watch(before)


def unreachable(detail: str) -> PassingFault:
    message = f"Unable to contact slurm controller ({detail})"
    return PassingFault("controller_unreachable", message, output=message)


def _resized(old: Mapping[str, Node], new: Mapping[str, Node]) -> list[str]:
    return [name for name, node in new.items() if old.get(name, node).cpus != node.cpus]
