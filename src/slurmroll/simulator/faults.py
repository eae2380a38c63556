"""Making calls fail, lie or dawdle."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from slurmroll.errors import Fault, PassingFault

if TYPE_CHECKING:
    from slurmroll.simulator.keepers import Keeper

_CALLS_BY_PART = {
    "files": "read write remove",
    **dict.fromkeys(
        ("slurmctld", "clustermgtd", "slurmdbd", "munge"), "status start stop set_enabled"
    ),
    "slurm": "ping installed_version live_config nodes boot_times partitions jobs reservations "
    "update_nodes set_partition_state fence fence_partition unfence cancel_jobs reconfigure "
    "running_jobs requeue_jobs",
    "fleet": "status last_heartbeat",
    "mounts": "mounted persisted mount unmount persist forget probe exported export unexport",
    "volumes": "device attach file_system format is_attached detach",
    "accounting": "check_login check_reachable answers unregistered register forget_cluster_id",
    "hosts": "act look controllers",
    "cluster": "rehearse",
}
CALLS = frozenset(
    f"{part}.{verb}" for part, verbs in _CALLS_BY_PART.items() for verb in verbs.split()
)
# Not a call: each start of the controller looks here to learn how long it has to live.
CONTROLLER_LIFE = "slurmctld.life"


@dataclass
class Rule:
    effect: Literal["fail_before", "fail_after", "ignore", "delay", "die"]
    times: int | None  # None: until cleared
    skip: int = 0
    seconds: float = 0
    passing: bool = True
    code: str = "injected_fault"
    message: str = ""

    def fault(self, call: str) -> Fault:
        message = self.message or f"{call} failed, as the simulator was told"
        kind = PassingFault if self.passing else Fault
        return kind(self.code, message, command=call, output=message)


class Rules:
    def __init__(self) -> None:
        self.by_call: dict[str, list[Rule]] = {}
        self.uses = 0

    def take(self, call: str) -> Rule | None:
        """The rule for this occurrence. Rules on one call are used up in turn."""
        rules = self.by_call.get(call)
        if not rules:
            return None
        self.uses += 1
        rule = rules[0]
        if rule.skip:
            rule.skip -= 1
            return None
        if rule.times is not None:
            rule.times -= 1
            if not rule.times:
                del rules[0]
        return rule


class Faults:
    """`times=None` means until cleared. `skip` lets that many calls through first."""

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper

    def fail(
        self,
        call: str,
        *,
        times: int | None = 1,
        skip: int = 0,
        passing: bool = True,
        applied: bool = False,
        message: str = "",
    ) -> None:
        """With `applied` the call takes effect and then fails, as after a timeout."""
        effect: Literal["fail_after", "fail_before"] = "fail_after" if applied else "fail_before"
        self._add(call, Rule(effect, times, skip, passing=passing, message=message))

    def ignore(self, call: str, *, times: int | None = 1, skip: int = 0) -> None:
        """A mutating call reports success and does nothing."""
        self._add(call, Rule("ignore", times, skip))

    def delay(self, call: str, seconds: float, *, times: int | None = 1, skip: int = 0) -> None:
        self._add(call, Rule("delay", times, skip, seconds))

    def fill_disk(self, *, skip: int = 0) -> None:
        """Until `clear("files.write")`."""
        message = "cannot write: No space left on device"
        self._add(
            "files.write", Rule("fail_before", None, skip, code="file_error", message=message)
        )

    def die_after_start(
        self, seconds: float = 0.1, *, times: int | None = 1, skip: int = 0
    ) -> None:
        """slurmctld exits so long after a start. It answers first, if that is long enough."""
        message = "exiting, as the simulator was told"
        self._add(CONTROLLER_LIFE, Rule("die", times, skip, seconds, message=message))

    def spoil_boots(self, nodes: Collection[str], how: Literal["silent", "invalid"] | None) -> None:
        """Their next machines never answer, or register as invalid. None mends them."""
        with self._keeper.open(to_change=True) as world:
            world.machines.bad_boots |= dict.fromkeys(nodes, how or "")

    def kill(self, daemon: str) -> None:
        """SIGKILL."""
        with self._keeper.open(to_change=True) as world:
            world.daemons[daemon].die("killed")

    def freeze_controller(self) -> None:
        """Until it is thawed or stopped."""
        with self._keeper.open(to_change=True) as world:
            world.controller.frozen = world.controller.state == "running"

    def thaw_controller(self) -> None:
        with self._keeper.open(to_change=True) as world:
            world.controller.thaw()

    def clear(self, call: str | None = None) -> None:
        """Drop the rules on one call, or every rule and the freeze too."""
        with self._keeper.open(to_change=True) as world:
            if call is None:
                world.faults.by_call.clear()
                world.controller.thaw()
            else:
                world.faults.by_call.pop(_known(call), None)

    def _add(self, call: str, rule: Rule) -> None:
        if (rule.times is not None and rule.times < 1) or rule.skip < 0 or rule.seconds < 0:
            raise ValueError("times must be positive or None; skip and seconds cannot be negative")
        with self._keeper.open(to_change=True) as world:
            world.faults.by_call.setdefault(_known(call), []).append(rule)


def _known(call: str) -> str:
    if call not in CALLS and call != CONTROLLER_LIFE:
        raise ValueError(f"there is no call {call!r}; the calls are {', '.join(sorted(CALLS))}")
    return call
