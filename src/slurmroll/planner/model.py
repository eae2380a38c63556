"""A plan, in the operator's terms. It holds no secret, and is kept in Redis."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from slurmroll.findings import Finding, has_errors
from slurmroll.frozen import Frozen
from slurmroll.revision import DaemonName, Distribution, Mount, Strategy
from slurmroll.rollout.status import RolloutPreview
from slurmroll.updates.names import FORWARD, HOST_STEPS, Step


class Reload(StrEnum):
    NONE = "none"
    RECONFIGURE = "reconfigure"
    RESTART = "restart"


class Controller(StrEnum):
    CURRENT = "current"  # runs the files on disk
    STALE = "stale"
    DOWN = "down"


class FileChange(Frozen):
    path: str
    action: Literal["create", "update", "delete"]
    diff: str
    hand_edited: bool = False
    hosts: str = ""  # host list, where the revision has hosts


class NodeChanges(Frozen):
    """Host lists."""

    added: str = ""
    removed: str = ""
    reshaped: str = ""  # other CPUs or GPUs: Slurm ends their jobs as if they were removed
    emptied: str = ""  # first, since their jobs would not survive new storage, or slurmd's change
    replaced: str = ""  # those that run are replaced after the commit


class PartitionChanges(Frozen):
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class StorageChanges(Frozen):
    added: tuple[Mount, ...] = ()
    displaced: tuple[Mount, ...] = ()  # in the way of what is added, so unmounted before it
    removed: tuple[Mount, ...] = ()  # unmounted once the nodes that use them have gone


class DaemonChange(Frozen):
    verb: str
    daemon: DaemonName
    hosts: str  # host list


class HostChanges(Frozen):
    distribution: Distribution
    over_ssh: str = ""  # host list
    daemons: tuple[DaemonChange, ...] = ()  # in order, without the head node's slurmctld
    why_slurmd: str = ""  # it must restart
    behind: dict[str, str] = Field(default_factory=dict)  # host list: why it is out of reach
    steps: tuple[Step, ...] = ()


class JobHit(Frozen):
    id: str
    user: str
    name: str
    state: str
    why: str
    # blocks: it would die, without consent. waited_for: the update waits for it.
    # finishes: its node is replaced after it. killed: it dies, with consent.
    effect: Literal["blocks", "waited_for", "finishes", "killed"]


class StepPreview(Frozen):
    name: Step
    actions: tuple[str, ...] = ()
    note: str = ""  # why there is nothing to do, or what it would wait for


class Plan(Frozen):
    cluster: str
    base_revision: int
    revision: int  # equal to the base if there is nothing new to record
    strategy: Strategy
    changes: tuple[str, ...] = ()
    provisions: tuple[str, ...] = ()  # what the site's hook is called for
    files: tuple[FileChange, ...] = ()
    storage: StorageChanges = Field(default_factory=StorageChanges)
    slurmdbd: Literal["start", "stop"] | None = None
    registers: bool = False  # with an accounting database that is new to the cluster
    changes_munge_key: bool = False
    nodes: NodeChanges = Field(default_factory=NodeChanges)
    partitions: PartitionChanges = Field(default_factory=PartitionChanges)
    jobs: tuple[JobHit, ...] = ()
    controller: Controller = Controller.CURRENT
    reload: Reload = Reload.NONE
    reload_reason: str = ""
    stays_stopped: bool = False  # slurmctld, so the revision is installed and not live
    hosts: HostChanges | None = None
    rehearsal: Literal["not needed", "off", "passed", "partial", "failed"] = "not needed"
    findings: tuple[Finding, ...] = ()
    steps: tuple[StepPreview, ...] = ()
    rollout: RolloutPreview | None = None

    @property
    def allowed(self) -> bool:
        return not has_errors(self.findings)

    @property
    def stops_controller(self) -> bool:
        return self.stays_stopped and self.controller is not Controller.DOWN

    @property
    def host_steps(self) -> tuple[Step, ...]:
        return self.hosts.steps if self.hosts else ()

    @property
    def disturbs_slurm(self) -> bool:
        return self.reload is not Reload.NONE or bool(self.nodes.replaced) or self.changes_munge_key

    @property
    def is_empty(self) -> bool:
        elsewhere = self.provisions or self.slurmdbd or self.storage.added or self.storage.removed
        daemons = self.disturbs_slurm or self.host_steps or self.stops_controller
        return not (self.changes or self.files or elsewhere or daemons)

    @property
    def route(self) -> list[Step]:
        needed = dict.fromkeys(HOST_STEPS, False) | {
            Step.ATTACH_STORAGE: self.storage.added,
            Step.PROVISION: self.provisions,
            Step.MUNGE_KEY: self.changes_munge_key,
            Step.ACCOUNTING: self.slurmdbd or self.registers,
        }
        return [step for step in FORWARD if needed.get(step, True) or step in self.host_steps]


class Drift(Frozen):
    """How the cluster differs from its live revision."""

    cluster: str
    revision: int
    files: tuple[FileChange, ...] = ()  # each diff leads from the revision to the disk
    differences: tuple[str, ...] = ()  # the controller, the mounts and the hosts

    @property
    def is_clean(self) -> bool:
        return not (self.files or self.differences)
