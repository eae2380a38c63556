"""What the journal stores. Snapshots can hold secrets, so none of this goes to Redis whole."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from slurmroll.cluster.interface import FileState, ServiceStatus
from slurmroll.frozen import Frozen
from slurmroll.planner.model import Plan
from slurmroll.revision import DaemonName, Document, Hosts, Inputs, Revision, Volume
from slurmroll.rollout.model import OutdatedNode
from slurmroll.updates.names import Outcome, Step
from slurmroll.updates.request import Request
from slurmroll.updates.status import Error, HistoryEntry


class Committed(Frozen):
    """A revision that went live, or as number 0 the files that were adopted."""

    entry: HistoryEntry
    request_digest: str = ""
    inputs: Inputs | None
    revision: Revision
    fingerprints: dict[str, str]  # of our part of each file, as it was left on disk
    head_node_config: Document | None = None  # ParallelCluster's own copy at that time

    @property
    def number(self) -> int:
        return self.entry.revision

    def at(self, moment: datetime) -> "Committed":
        entry = self.entry.model_copy(update={"committed_at": moment})
        return self.model_copy(update={"entry": entry})


class Write(Frozen):
    """One file's snapshot and its staged content. None means absent."""

    path: str
    before: FileState | None
    after: FileState | None
    for_slurm: bool = False  # slurmctld or slurmd reads it
    is_munge_key: bool = False
    stays_on_undo: bool = False  # a rotated password, since the old one no longer works

    @property
    def action(self) -> Literal["create", "update", "delete"]:
        return "update" if self.before and self.after else "create" if self.after else "delete"

    def order(self) -> tuple[bool, bool]:
        """New files come first and deletions last, so that no include names a missing file."""
        return self.after is None, self.before is not None


class Access(Frozen):
    owner: str | None = None
    group: str | None = None
    mode: int | None = None

    def __str__(self) -> str:
        owners = ":".join(filter(None, (self.owner, self.group)))
        return " ".join(filter(None, (owners, "" if self.mode is None else f"{self.mode:04o}")))


class EntryChange(Frozen):
    """A directory, or a file whose content is not ours. One that is made is never removed."""

    path: str
    before: Access | None = None  # None: it is missing
    after: Access
    is_file: bool


class Move(Frozen):
    verb: Literal["start", "stop", "restart", "enable", "disable"]
    daemon: DaemonName
    step: Step | None = None  # None: with the host's files


class HostWork(Frozen):
    """What is to be done on some hosts that were found alike."""

    hosts: str = ""  # host list
    writes: tuple[Write, ...]
    entries: tuple[EntryChange, ...]
    files_step: Step  # the step that makes those two
    moves: tuple[Move, ...]
    running: tuple[DaemonName, ...]  # before the update

    @property
    def steps(self) -> set[Step]:
        steps = {move.step or self.files_step for move in self.moves}
        return steps | {self.files_step} if self.writes or self.entries else steps

    @property
    def created(self) -> list[str]:
        return [write.path for write in self.writes if write.before is None]

    def moves_in(self, step: Step) -> list[Move]:
        return [move for move in self.moves if (move.step or self.files_step) is step]

    def verbs(self, daemon: DaemonName) -> list[str]:
        """What starts or stops it."""
        moves = (move for move in self.moves if move.daemon == daemon)
        return [move.verb for move in moves if move.verb not in ("enable", "disable")]


class Lag(Frozen):
    """How a host is behind."""

    revision: int  # the last that it is known to have had
    reason: str
    touched: bool = False  # it may have parts of a later one
    starts: tuple[DaemonName, ...] = ()  # those that were configured there for the first time
    strays: tuple[str, ...] = ()  # files that an update which was not committed may have made


class Behind(Frozen):
    hosts: dict[str, Lag] = Field(default_factory=dict)  # by host list
    # Host list: nobody had drained them. A rejection can replace an administrator's reason.
    undrained: str = ""


class HostsAttempt(Frozen):
    roster: Hosts  # with the addresses of the hosts that are visited
    work: tuple[HostWork, ...]
    behind_before: Behind
    behind: Behind
    # Host lists of nodes.
    new: str = ""
    unwell: str = ""  # their slurmd does not work, so the update cannot be blamed for that
    trial: str = ""  # the one that tries what a reconfigure then does to all the others
    drained: str = ""  # before the update
    watched: str = ""  # the controller may reject them when they register after the reload


class Provisioning(Frozen):
    old: Document | None
    new: Document | None
    resources: tuple[str, ...]


class PostUpdate(Frozen):
    """A call of the post-update hook that is still owed."""

    update_id: str
    revision: int
    old: Document | None
    new: Document | None


class Attempt(Frozen):
    """All that `prepare` decided. The later steps need nothing else, not even Redis."""

    update_id: str
    run: int
    request: Request
    plan: Plan
    target: Committed | None  # None if there is nothing new to record
    writes: tuple[Write, ...] = ()  # in the order in which they are made
    provisioning: Provisioning | None = None
    config_before: Document | None = None
    had_accounting: bool = False
    slurmdbd_before: ServiceStatus | None = None
    controller_instance: str = ""
    changed_settings: tuple[str, ...] = ()
    cloud_nodes: str = ""  # host list: those that come, go or change shape and can be powered down
    nodes_not_in_old_files: str = ""  # host list
    partitions_not_in_old_files: tuple[str, ...] = ()
    static_before: str = ""  # host list
    file_states: dict[str, str] = Field(default_factory=dict)  # of partitions, before the update
    restated_partitions: tuple[str, ...] = ()  # the update itself changes their State
    was_idle: bool = False  # slurmctld had never run, or the last revision kept it stopped
    forgets_cluster_id: bool = False
    hosts: HostsAttempt | None = None


class Notes(Frozen):
    """What an attempt may have done. Each is written before the act, so a crash hides nothing."""

    acted: bool = False
    parked: bool = False
    fenced: bool = False
    consented_jobs: tuple[str, ...] = ()
    closed_partitions: dict[str, str] = Field(default_factory=dict)  # name: its earlier state
    closed_as: tuple[str, ...] = ()  # the states that we have given them
    drains: dict[str, str] = Field(default_factory=dict)  # node: a reason that power-down clears
    powering_down: str = ""  # host list
    seen_down: str = ""  # host list
    attached: tuple[Volume, ...] = ()
    probed: tuple[str, ...] = ()  # directories
    provision_begun: bool = False
    provisioned: bool = False
    # Pairs of a directory and its mount, fstab line or export.
    taken_down: tuple[tuple[str, str], ...] = ()
    cleared: bool = False
    put_up: tuple[tuple[str, str], ...] = ()
    outdated: dict[str, OutdatedNode] | None = None
    files_touched: bool = False
    munge_restarted: bool = False
    accounting_touched: bool = False
    slurmdbd_changed: bool = False
    registered: bool = False
    # Partition states that someone set by hand and a reload would revert. None: not looked at.
    kept_states: dict[str, str] | None = None
    restarted: bool = False
    reconfigured: bool = False
    verified: bool = False
    # Host lists by step: where it may have acted, and where it is seen to be done.
    visiting: dict[Step, str] = Field(default_factory=dict)
    visited: dict[Step, str] = Field(default_factory=dict)
    lost: dict[str, str] = Field(default_factory=dict)  # host list: why it dropped out
    rejected: str = ""  # why the controller drained new nodes as they registered
    behind_listed: bool = False

    abandoned: Error | None = None  # why it was undone without Redis's knowledge
    undo_probed: bool = False
    undo_blocked: str = ""  # why the new files stay
    undo_reloaded: bool = False
    munge_reversed: bool = False
    hosts_reversed: bool = False
    hosts_revived: bool = False
    nodes_readmitted: bool = False
    accounting_reversal_tried: bool = False
    accounting_reversed: bool = False
    put_up_reversed: bool = False
    provision_reversed: bool = False
    powered_up: bool = False
    settled: Outcome | None = None
    remarks: tuple[str, ...] = ()

    @property
    def reload_begun(self) -> bool:
        return self.kept_states is not None


class Window(Frozen):
    """Exists from just before clustermgtd is stopped until it runs again."""

    update_id: str
    run: int
    instance: str  # of the clustermgtd that was running
    give_up_at: float  # leaves room for an undo
    deadline: float
