"""The verbs that steps use. The real cluster and the simulator both provide them.

Every call is bounded in time. A failure is a `Fault`, or a `PassingFault` where another try may
work; after a timeout the effect is unknown. A call that returns proves nothing: read back.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Literal, Protocol

from slurmroll.cluster.running import RunningJob
from slurmroll.findings import Finding
from slurmroll.revision import Database, Endpoint, Mount, Volume

if TYPE_CHECKING:
    from slurmroll.cluster.hosts import Hosts


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since the epoch."""

    def sleep(self, seconds: float) -> None: ...


@dataclass(frozen=True, slots=True)
class FileState:
    content: str
    owner: str | None
    group: str | None
    mode: int


def content_of(state: FileState | None) -> str | None:
    return state.content if state else None


class Files(Protocol):
    def read(self, path: str) -> FileState | None: ...

    def write(self, path: str, state: FileState) -> None:
        """Replace the file atomically and durably, making its directories."""

    def remove(self, path: str) -> None:
        """Remove the file durably, if it is there."""


@dataclass(frozen=True, slots=True)
class ServiceStatus:
    # "stopped" is deliberate; "failed" means that it exited by itself or could not start.
    state: Literal["running", "stopping", "stopped", "failed"]
    instance: str = ""  # differs after every start


class Service(Protocol):
    def status(self) -> ServiceStatus: ...

    def start(self) -> None:
        """Ask for a start without waiting for readiness. Harmless if it runs."""

    def stop(self) -> None:
        """Stop it cleanly and wait for it to exit. Harmless if it is stopped."""

    def set_enabled(self, enabled: bool) -> None:
        """Whether it starts at boot, where its manager can be told that."""

    def recent_output(self) -> str:
        """Its last lines of output, to explain a failed start. Never raises."""


@dataclass(frozen=True, slots=True)
class NodeState:
    """Nodes that are alike share one of these."""

    # Slurm's base state and flags in lower case: idle, mixed, allocated, down, cloud, drain,
    # completing, power_down (requested), powering_down, powered_down, powering_up, reserved...
    flags: frozenset[str]
    cpus: int
    reason: str = ""
    has_address: bool = True  # one other than its name


class NodeCommand(StrEnum):
    DRAIN = "DRAIN"
    UNDRAIN = "UNDRAIN"
    RESUME = "RESUME"
    REBOOT = "REBOOT"  # by RebootProgram, once it has no jobs. It keeps its drain
    POWER_UP = "POWER_UP"
    POWER_DOWN_ASAP = "POWER_DOWN_ASAP"
    POWER_DOWN_FORCE = "POWER_DOWN_FORCE"


@dataclass(frozen=True, slots=True)
class Partition:
    state: str  # UP, DOWN, DRAIN or INACTIVE
    nodes: str  # host list


@dataclass(frozen=True, slots=True)
class Job:
    """A job that has not ended."""

    id: str
    user: str
    name: str
    state: str  # PENDING, RUNNING, CONFIGURING, COMPLETING, SUSPENDED...
    partitions: tuple[str, ...]
    nodes: str = ""  # host list that it holds
    required_nodes: str = ""  # host list that it asked for by name


@dataclass(frozen=True, slots=True)
class Reservation:
    nodes: str  # host list
    partition: str = ""


@dataclass(frozen=True, slots=True)
class LiveConfig:
    # Whether the controller runs the slurm.conf on disk, includes and comments too.
    matches_disk: bool
    version: tuple[int, int]
    settings: Mapping[str, str]  # as `scontrol show config` prints them, by lower-case key


class Slurm(Protocol):
    def ping(self) -> bool:
        """Whether the controller answers. Quick when it is stopped, and never raises."""

    def installed_version(self) -> tuple[int, int]:
        """Works while the controller is away."""

    def live_config(self) -> LiveConfig: ...

    def nodes(self) -> Mapping[str, NodeState]:
        """Every visible node, in a partition or not. 22.05 can hide powered-down cloud nodes."""

    def boot_times(self, nodes: Collection[str]) -> Mapping[str, float | None]:
        """None until a node has registered with this run of the controller."""

    def nodes_and_boots(self) -> tuple[Mapping[str, NodeState], Mapping[str, float | None]]:
        """Both for every visible node, from one query and so of one moment."""

    def partitions(self) -> Mapping[str, Partition]: ...

    def jobs(self) -> Sequence[Job]: ...

    def running_jobs(self) -> Sequence[RunningJob]: ...

    def reservations(self) -> Mapping[str, Reservation]: ...

    def update_nodes(self, nodes: Collection[str], command: NodeCommand, reason: str = "") -> None:
        """No nodes means no call."""

    def set_partition_state(self, partition: str, state: str) -> None: ...

    def fence(self, name: str, nodes: Collection[str]) -> None:
        """Make the reservation `name` hold just these nodes, so that no job starts on them.

        Running jobs and other reservations are not disturbed.
        """

    def fence_partition(self, name: str, partition: str) -> None:
        """Make the reservation `name` hold a partition's nodes, and those that it later gains."""

    def unfence(self, name: str) -> None:
        """Delete the reservation, if it is there."""

    def cancel_jobs(self, job_ids: Collection[str]) -> None: ...

    def requeue_jobs(self, job_ids: Collection[str]) -> None:
        """A fault if one has ended or forbids it, though the others are requeued."""

    def reconfigure(self) -> None: ...


class Fleet(Protocol):
    def status(self) -> str:
        """RUNNING, STOPPED, PROTECTED or a state in between; RUNNING where none is offered."""

    def last_heartbeat(self) -> float | None:
        """When clustermgtd last finished a loop. None without a heartbeat file."""


class Mounts(Protocol):
    def mounted(self) -> Mapping[str, Mount]:
        """By directory, as the kernel reports them: EFS shows as nfs4, for one.

        A volume's source is its device. An automount that nobody has used yet shows as in fstab.
        """

    def persisted(self) -> Mapping[str, Mount]:
        """Every fstab entry, by directory."""

    def mount(self, mount: Mount) -> None:
        """Make the directory and mount. A second call stacks a second mount."""

    def unmount(self, directory: str) -> None:
        """Never forced or lazy: a busy mount is a fault that names its users. Deletes nothing.

        Unexport it first, since the NFS server counts as a user.
        """

    def probe(self, mount: Mount) -> None:
        """Mount a network file system out of everyone's sight, to see that it can be done."""

    def persist(self, mount: Mount) -> None:
        """Make a marked line of ours the directory's only one in fstab."""

    def forget(self, directory: str) -> None:
        """Drop the fstab entry of exactly this directory, ours or ParallelCluster's."""

    def exported(self) -> Collection[str]:
        """The directories that the exports file lists and the NFS server has loaded."""

    def export(self, directory: str) -> None: ...

    def unexport(self, directory: str) -> None:
        """Exactly this directory. Other lines stay as they are."""


class Volumes(Protocol):
    def device(self, volume: Volume) -> str | None:
        """Its block device, once it is attached and any array is assembled."""

    def attach(self, volume: Volume) -> None:
        """Take the next steps towards a device, without waiting. Call it until there is one.

        An array is assembled if its members hold one, and created only if all are blank.
        """

    def file_system(self, device: str) -> tuple[str, str] | None:
        """The source and type to mount it by. None if it is blank; a fault if it is neither."""

    def format(self, device: str, fstype: str) -> None:
        """Refuses unless the device is blank. The new root is open to all, like /tmp."""

    def is_attached(self, volume: Volume) -> bool:
        """Whether any of its members is attached, or on its way there."""

    def detach(self, volume: Volume) -> None:
        """Stop any array and ask for its members to be detached. Erases nothing.

        Refuses while it is mounted.
        """


class Accounting(Protocol):
    def check_login(self, database: Database, password: str) -> None:
        """Raises unless the database lets this user in. The fault never holds the password."""

    def check_reachable(self, slurmdbd: Endpoint) -> None: ...

    def answers(self) -> bool:
        """Whether the slurmdbd in slurm.conf on disk serves requests. Quick, and never raises."""

    def unregistered(self) -> Sequence[str]:
        """What slurmdbd lacks of the cluster, its default account and its administrators."""

    def register(self) -> None:
        """Add those and read them back, touching nothing that is there.

        It also lets slurmctld take this database's cluster id at its next start, without which
        24.11 exits. So call it after any change of database, even if nothing is unregistered.
        """

    def forget_cluster_id(self) -> None:
        """Only that second part of `register`, for a site that keeps its own accounts."""


@dataclass(frozen=True, slots=True)
class Rehearsal:
    # Errors refuse the update. `file` and `line` name the candidate's file at its live path,
    # where known; `path` holds the Slurm key at fault, where known.
    findings: Sequence[Finding] = field(default_factory=tuple)
    # Whether a scratch controller loaded the files. If not, a finding says why.
    complete: bool = True


class Cluster(Protocol):
    @property
    def clock(self) -> Clock: ...
    @property
    def files(self) -> Files: ...
    @property
    def slurm(self) -> Slurm: ...
    @property
    def slurmctld(self) -> Service: ...
    @property
    def clustermgtd(self) -> Service | None: ...
    @property
    def fleet(self) -> Fleet: ...
    @property
    def mounts(self) -> Mounts: ...
    @property
    def volumes(self) -> Volumes: ...
    @property
    def slurmdbd(self) -> Service: ...
    @property
    def munge(self) -> Service: ...
    @property
    def accounting(self) -> Accounting: ...
    @property
    def hosts(self) -> "Hosts": ...

    def rehearse(self, changes: Mapping[str, str | None]) -> Rehearsal:
        """Try the live files with these replaced (None: removed). Nothing live changes."""
