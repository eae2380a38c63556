"""A rollout's durable record."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, PlainSerializer

from slurmroll.frozen import Frozen
from slurmroll.revision import Mount, Strategy
from slurmroll.rollout.settings import Pace
from slurmroll.rollout.status import RolloutStatus
from slurmroll.slurm import hostlist

Phase = Literal["queued", "draining", "replacing", "checking", "failed", "skipped"]
UNDER_WAY = ("replacing", "checking")
OUT = ("draining", *UNDER_WAY, "failed")

Alike = TypeVar("Alike")


class Changing(Frozen):
    def but(self, **changes: Any) -> Self:
        """The very same object if nothing differs, which keeps comparing records cheap."""
        return self if _has(self, changes) else self.model_copy(update=changes)


def _has(record: object, values: Mapping[str, object]) -> bool:
    return all(getattr(record, name) == value for name, value in values.items())


@dataclass(frozen=True, slots=True)  # an eighth of a model's size, and there is one for each node
class OutdatedNode:
    static: bool
    # A later boot is a replacement. None while it is booting what was launched before the commit.
    booted_by: float | None
    marked: bool = False
    seen_off: bool = False
    their_reason: str | None = None  # of a drain that came after our mark, which will clear it
    free_since: float | None = None
    stuck: bool = False

    # These are for a node that takes its turn within a budget.
    phase: Phase = "queued"
    since: float = 0  # when it began to drain, or later to be replaced
    why: str = ""  # it failed or was skipped. With one, a draining node is never given back
    asked: bool = False  # the site's program has taken on its replacement
    due: float = 0  # when a program may next be run for it

    def but(self, **changes: Any) -> Self:
        return self if _has(self, changes) else replace(self, **changes)


def _grouped(by_node: Mapping[str, Alike]) -> dict[str, Alike]:
    """By host list."""
    nodes: defaultdict[Alike, list[str]] = defaultdict(list)
    for node, value in by_node.items():
        nodes[value].append(node)
    return {hostlist.fold(names): value for value, names in nodes.items()}


def _by_name(groups: Mapping[str, OutdatedNode]) -> dict[str, OutdatedNode]:
    return {name: node for names, node in groups.items() for name in hostlist.expand(names)}


# Nodes that are alike are stored once, and share one object when they are read.
OutdatedNodes = Annotated[
    dict[str, OutdatedNode],
    AfterValidator(_by_name),
    PlainSerializer(_grouped, dict[str, OutdatedNode]),
]


class Rollout(Changing):
    update_id: str
    revision: int
    strategy: Strategy
    fence: str | None  # None once it is lifted
    total: int
    waiting: OutdatedNodes
    done: str = ""  # host list
    left_alone: dict[str, str] = Field(default_factory=dict)  # node: why
    unmounts: tuple[Mount, ...] = ()
    obstacles: dict[str, str] = Field(default_factory=dict)  # directory: why it is still there
    pause: float = 0
    retry_at: float = 0

    # None: every node is marked at once, and Slurm does the rest. Else nodes take turns.
    pace: Pace | None = None
    fence_name: str = ""
    started: bool = False
    state: Literal["running", "paused", "halted", "aborted"] = "running"
    why: str = ""  # it is in that state
    standstill: str = ""  # what it waits for that is not its own
    budget: int | None = None  # that was in force at the last look
    passed: int = 0  # nodes that came through the gate

    @property
    def is_done(self) -> bool:
        return not (self.waiting or self.fence or self.unmounts)

    @property
    def replaced(self) -> int:
        return self.total - len(self.waiting.keys() | self.left_alone)

    @property
    def canaries_left(self) -> int:
        return max(0, (self.pace.canary or 0) - self.passed) if self.pace else 0

    def with_done(self, names: list[str]) -> Self:
        return (
            self.but(done=hostlist.fold([*hostlist.expand(self.done), *names])) if names else self
        )

    def status(self) -> RolloutStatus:
        phases: defaultdict[str, list[str]] = defaultdict(list)
        for name, node in self.waiting.items():
            if name not in self.left_alone:
                phases[node.phase if self.pace else _phase_of_marked(node)].append(name)
        is_done = self.is_done and self.state != "aborted"
        return RolloutStatus(
            state="done" if is_done else self.state,
            why="" if is_done else "; ".join(filter(None, [self.why, self.standstill])),
            strategy=self.strategy,
            total=self.total,
            replaced=self.replaced,
            max_unavailable=self.budget,
            canaries_left=self.canaries_left if self.waiting else 0,
            waiting=hostlist.fold(self.waiting),
            queued=hostlist.fold(phases["queued"]),
            draining=hostlist.fold(phases["draining"]),
            replacing=hostlist.fold(phases["replacing"]),
            checking=hostlist.fold(phases["checking"]),
            done=self.done,
            stuck=hostlist.fold(name for name, node in self.waiting.items() if node.stuck),
            failed=_grouped({name: self.waiting[name].why for name in phases["failed"]}),
            left_alone=_grouped(self.left_alone),
            unmounts={
                mount.directory: self.obstacles.get(
                    mount.directory, "waits for the old nodes to go"
                )
                for mount in self.unmounts
            },
        )


def _phase_of_marked(node: OutdatedNode) -> Phase:
    return "draining" if node.free_since is None else "replacing"
