"""The verbs for any host of the cluster. One round trip serves a host: acts first, then a look."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from slurmroll import revision
from slurmroll.cluster.interface import FileState
from slurmroll.errors import Fault
from slurmroll.revision import DaemonName

Role = Literal["in_control", "standby", "down"]


@dataclass(frozen=True, slots=True)
class Write:
    """Atomic and durable, through a symbolic link, making missing directories."""

    path: str
    state: FileState = field(repr=False)


@dataclass(frozen=True, slots=True)
class Remove:
    """A file, if it is there."""

    path: str


@dataclass(frozen=True, slots=True)
class MakeDirectory:
    """If it is missing. It and the parents that it lacks are root's, with mode 0755."""

    path: str


@dataclass(frozen=True, slots=True)
class SetAccess:
    """Of a file or directory, and not of what is in it. None leaves that part as it is."""

    path: str
    owner: str | None = None
    group: str | None = None
    mode: int | None = None


@dataclass(frozen=True, slots=True)
class Control:
    """A start or restart fails, with the daemon's last output, unless it then works.

    It works if it has loaded its files, listens for requests and outlives its first moment.
    A start of a running daemon is harmless, and so is a stop or disable of a missing one.
    """

    verb: Literal["start", "stop", "restart", "enable", "disable"]
    daemon: DaemonName


Act = Write | Remove | MakeDirectory | SetAccess | Control


@dataclass(frozen=True, slots=True)
class Visit:
    """The acts run in order until one fails. The look follows in either case."""

    acts: Sequence[Act] = ()
    files: Collection[str] = ()
    entries: Collection[str] = ()  # directories, and files whose content does not matter
    daemons: Collection[DaemonName] = ()


@dataclass(frozen=True, slots=True)
class Entry:
    owner: str
    group: str
    mode: int
    is_directory: bool


@dataclass(frozen=True, slots=True)
class DaemonState:
    state: Literal["running", "stopping", "stopped", "failed", "missing"]
    instance: str = ""  # differs after every start, and is empty unless it runs
    enabled: bool | None = None  # None where its manager cannot be told


@dataclass(frozen=True, slots=True)
class Seen:
    """None is a path that does not exist. Owners are names, or numbers that have none."""

    files: Mapping[str, FileState | None] = field(default_factory=dict, repr=False)
    entries: Mapping[str, Entry | None] = field(default_factory=dict)
    daemons: Mapping[DaemonName, DaemonState] = field(default_factory=dict)
    done: int = 0  # how many of the acts succeeded
    fault: Fault | None = None  # why the next one did not; it names the host


@dataclass(frozen=True, slots=True)
class Unseen:
    """There is no look, and any of the acts may have happened."""

    reason: str
    # False: it is down, or fell silent. True: waiting will not help, as with an unknown host key,
    # a refused login or sudo, or a path that cannot be read.
    refused: bool = False


class Hosts(Protocol):
    def visit(
        self, roster: revision.Hosts, visits: Mapping[str, Visit], known: Collection[str] = ()
    ) -> Mapping[str, Seen | Unseen]:
        """All at once. What goes wrong on a host is in its result, and is never raised.

        `roster` gives the addresses and the head node, which is served without SSH. A file whose
        content is in `known`, or was just written, is not sent back. Equal contents share memory.
        """

    def is_this_machine(self, name: str) -> bool:
        """Whether slurmctld, run here, would take this `SlurmctldHost` for itself."""

    def controllers(self) -> Mapping[str, Role]:
        """Each controller in slurm.conf on disk, in order, asked on its own and without SSH.

        One in standby answers only pings, so its configuration cannot be read back. It runs the
        files that it had when it was last started.
        """
