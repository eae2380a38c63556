"""A rollout's durable record."""

from pydantic import Field

from slurmroll.frozen import Frozen
from slurmroll.revision import Mount, Strategy
from slurmroll.slurm import hostlist
from slurmroll.updates.status import RolloutStatus


class OutdatedNode(Frozen):
    static: bool
    # A later boot is a replacement. None while it is booting what was launched before the commit.
    booted_by: float | None
    marked: bool = False
    seen_off: bool = False
    their_reason: str | None = None  # of a drain that came after our mark, which will clear it
    free_since: float | None = None
    stuck: bool = False


class Rollout(Frozen):
    update_id: str
    revision: int
    strategy: Strategy
    fence: str | None  # None once it is lifted
    total: int
    waiting: dict[str, OutdatedNode]
    left_alone: dict[str, str] = Field(default_factory=dict)  # node: someone else's reason
    unmounts: tuple[Mount, ...] = ()
    obstacles: dict[str, str] = Field(default_factory=dict)  # directory: why it is still there
    pause: float = 0
    retry_at: float = 0

    @property
    def is_done(self) -> bool:
        return not (self.waiting or self.fence or self.unmounts)

    def status(self) -> RolloutStatus:
        by_reason: dict[str, list[str]] = {}
        for node, reason in self.left_alone.items():
            by_reason.setdefault(reason, []).append(node)
        return RolloutStatus(
            state="done" if self.is_done else "running",
            strategy=self.strategy,
            total=self.total,
            replaced=self.total - len(self.waiting.keys() | self.left_alone),
            waiting=hostlist.fold(self.waiting),
            stuck=hostlist.fold(name for name, node in self.waiting.items() if node.stuck),
            left_alone={hostlist.fold(nodes): reason for reason, nodes in by_reason.items()},
            unmounts={
                mount.directory: self.obstacles.get(
                    mount.directory, "waits for the old nodes to go"
                )
                for mount in self.unmounts
            },
        )
