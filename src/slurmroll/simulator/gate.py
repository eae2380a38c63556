"""The way that every call of the Cluster interface takes: hook, log, injected faults, effect."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

from slurmroll.errors import Fault, PassingFault
from slurmroll.simulator.faults import Rule
from slurmroll.simulator.keepers import Keeper
from slurmroll.simulator.world import Call, World

T = TypeVar("T")
Hook = Callable[[Literal["before", "after"], str], object]


class Gate:
    def __init__(self, keeper: Keeper) -> None:
        self.keeper = keeper
        self.hook: Hook | None = None

    def read(self, call: str, look: Callable[[World], T]) -> T:
        return self._pass(call, None, lambda world, _: look(world))

    def change(self, call: str, subject: str, act: Callable[[World], object]) -> None:
        def unless_ignored(world: World, rule: Rule | None) -> None:
            if not (rule and rule.effect == "ignore"):
                act(world)

        self._tell_hook("before", call)
        try:
            self._pass(call, subject, unless_ignored)
        except Fault:
            self._tell_hook("after", call)
            raise
        self._tell_hook("after", call)

    def ask_controller(self, call: str, look: Callable[[World], T]) -> T:
        def if_it_answers(world: World) -> T:
            world.controller.require_answer()
            return look(world)

        return self.read(call, if_it_answers)

    def tell_controller(
        self, call: str, subject: str, method: Callable[..., None], *arguments: object
    ) -> None:
        def deliver(world: World) -> None:
            request = partial(method, world.controller, *arguments)
            world.controller.leave_request(request)
            world.controller.require_answer()
            request()

        self.change(call, subject, deliver)

    def _tell_hook(self, moment: Literal["before", "after"], call: str) -> None:
        # Outside the keeper's lock, so the hook may use the cluster or raise anything.
        if self.hook:
            self.hook(moment, call)

    def _pass(self, call: str, subject: str | None, act: Callable[[World, Rule | None], T]) -> T:
        """A call with a subject mutates."""
        mutates = subject is not None
        patience = 0.0
        try:
            with self.keeper.open(to_change=mutates) as world:
                if subject is not None:
                    world.calls.append(Call(world.timeline.now, call, subject))
                rule = world.faults.take(call)
                patience = 0 if world.controller.answers else world.delays.unanswered_call
                if not (rule and rule.effect == "delay"):
                    return _obeying(rule, call, partial(act, world, rule))
            self.keeper.sleep(rule.seconds)
            with self.keeper.open(to_change=mutates) as world:
                return act(world, rule)
        except PassingFault as fault:
            # Slurm's clients retry before they give up.
            if fault.code == "controller_unreachable":
                self.keeper.sleep(patience)
            raise


def _obeying(rule: Rule | None, call: str, act: Callable[[], T]) -> T:
    if rule and rule.effect == "fail_before":
        raise rule.fault(call)
    result = act()
    if rule and rule.effect == "fail_after":
        raise rule.fault(call)
    return result
