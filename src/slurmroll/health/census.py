"""What Slurm knows of the nodes that reports name."""

from collections.abc import Mapping
from dataclasses import dataclass

from slurmroll.cluster import nodes as states
from slurmroll.errors import Fault
from slurmroll.head_node import HeadNode
from slurmroll.rollout.survey import Survey

_AFTER_A_FAILURE = 5.0
_REST = 5  # times as long as the last look took


@dataclass(frozen=True)
class Census:
    survey: Survey
    boots: Mapping[str, float | None]
    size: int

    def exists(self, node: str) -> bool:
        return self.survey.state(node) is not None

    def is_cloud(self, node: str) -> bool:
        return (state := self.survey.state(node)) is not None and "cloud" in state.flags

    def has_no_machine(self, node: str) -> bool:
        state = self.survey.state(node)
        return state is not None and self.is_cloud(node) and states.is_off(state)

    def booted_at(self, node: str) -> float | None:
        boot = self.boots.get(node)
        return min(boot, self.survey.now) if boot else None


class CensusTaker:
    """Asks Slurm sparingly, however fast reports come."""

    def __init__(self, head: HeadNode) -> None:
        self._head = head
        self.next_at = 0.0

    def take(self) -> Census | None:
        """None if it is too soon, or Slurm does not answer."""
        clock = self._head.cluster.clock
        if (began := clock.now()) < self.next_at:
            return None
        try:
            survey = Survey(self._head)
            size = len(survey.live.keys() | survey.configuration.nodes)
            census = Census(survey, survey.boots, size)
        except Fault:
            self.next_at = clock.now() + _AFTER_A_FAILURE
            return None
        self.next_at = clock.now() + min(60, _REST * (clock.now() - began))
        return census
