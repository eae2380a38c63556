"""What Slurm knows of the nodes that reports name."""

from collections.abc import Collection, Mapping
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
    configured: Collection[str]

    def size(self, out: Collection[str]) -> int:
        """Powered-down nodes do not count, or a small fleet could be emptied below the limit."""
        up = {node for node, state in self.survey.live.items() if not states.is_off(state)}
        return len(up.union(out))

    def exists(self, node: str) -> bool:
        return node in self.survey.live or node in self.configured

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
            census = Census(survey, survey.boots, survey.configuration.nodes)
        except Fault:
            self.next_at = clock.now() + _AFTER_A_FAILURE
            return None
        self.next_at = clock.now() + min(60, _REST * (clock.now() - began))
        return census
