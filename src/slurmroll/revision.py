"""What a dialect takes and gives. Nothing after this point knows the kind of input."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from slurmroll.findings import Finding, Location
from slurmroll.frozen import Frozen

DaemonName = Literal["munge", "slurmdbd", "slurmctld", "slurmd"]
Distribution = Literal["shared", "configless", "ssh"]


class Strategy(StrEnum):
    """How nodes that run an outdated configuration are replaced."""

    COMPUTE_FLEET_STOP = "COMPUTE_FLEET_STOP"
    DRAIN = "DRAIN"
    TERMINATE = "TERMINATE"


class Document(Frozen):
    """A file as the user wrote it. The name is for messages only."""

    name: str
    text: str


class Directory(Frozen):
    """A Slurm etc directory. The name is for messages only."""

    name: str = "etc"
    files: dict[str, str]  # text by relative path
    executable: tuple[str, ...] = ()
    latin1: tuple[str, ...] = ()  # not UTF-8: each character of the text stands for one byte
    commit: str | None = None  # ends in "-dirty" if the files differ from it


class Inventory(Frozen):
    """An Ansible inventory. The name is for messages only."""

    name: str = "inventory"
    evaluated: str  # JSON: see `slurmroll.dialects.openhpc.schema`


Config = Document | Directory | Inventory


class Inputs(Frozen):
    """Everything that a revision is rendered from, apart from the site file."""

    dialect: Literal["parallelcluster", "directory", "openhpc"] = "parallelcluster"
    config: Document  # the YAML file, the directory's slurm.conf, or the evaluated inventory
    instance_types: Document | None = None
    storage_data: Document | None = None
    include_file: Document | None = None  # as it was downloaded, named by its URL
    directory: Directory | None = None
    facts: Document | None = None
    # Includes that the head node has and the directory lacks: their lines that name hosts.
    outside_includes: tuple[Document, ...] = ()
    on_debian: bool = False  # the head node, for which an inventory renders a little differently

    @property
    def cluster_yaml(self) -> Document | None:
        return self.config if self.dialect == "parallelcluster" else None


class Reach(StrEnum):
    """How to read a file's `host`."""

    HEAD = "head"  # the head node alone, whatever it is called
    LISTED = "listed"  # exactly these hosts, which may include the head node
    DISTRIBUTED = "distributed"  # the head node, and the rest by the cluster's distribution


class ManagedFile(Frozen):
    host: str  # a host list
    reach: Reach = Reach.HEAD
    path: str
    content: str  # may hold secrets as tokens: see `slurmroll.sealing`
    encoding: Literal["utf-8", "latin-1"] = "utf-8"
    # Decides when two texts mean the same, so that a comment alone causes no write.
    syntax: Literal["slurm", "json", "assignments", "opaque"]
    # Any other byte is written, though only another meaning concerns a daemon.
    verbatim: bool = False
    # Unless `enforced`, these three apply to a new file only. No owner means the worker's.
    owner: str | None = None
    group: str | None = None
    mode: int = 0o644
    enforced: bool = False
    # If any are given and the file exists, only these `key=value` lines are ours.
    owned_keys: tuple[str, ...] = ()
    # If given, only this option on the owned line is ours: see `slurmroll.slurm.options`.
    owned_option: str | None = None
    # `content` holds placeholders for these. A value that is already on disk is kept.
    secret_keys: tuple[str, ...] = ()
    # Made if missing, and otherwise left as it is.
    create_only: bool = False
    # Who reads it. For slurm.conf and its includes, the settings that change decide.
    read_by: tuple[DaemonName, ...] = ()


class ManagedDirectory(Frozen):
    """Made if missing, given what is set here, and never removed."""

    host: str  # a host list
    path: str
    owner: str | None = None
    group: str | None = None
    mode: int | None = None
    cleared_bits: int = 0  # taken from the mode that it has


class MungeKey(Frozen):
    """One key for all these hosts, at the site's `munge.key_file`."""

    host: str  # a host list
    # A token for its base64. Without one, the head node's key, which is made if there is none.
    secret: str | None = None
    owner: str = "munge"
    group: str = "munge"
    mode: int = 0o400


class Daemon(Frozen):
    name: DaemonName
    host: str  # a host list
    enabled: bool | None = None  # at boot. None: as it is found
    started: bool | None = None  # None: as it is found, but started when first configured


class Address(Frozen):
    """Where SSH finds a host. What is left out is up to SSH's own configuration."""

    host: str | None = None
    port: int | None = None
    user: str | None = None


class Hosts(Frozen):
    """The machines that the configuration manages. Cloud and future nodes are not among them."""

    controllers: tuple[str, ...]  # the head node, then its backups
    # Host lists. A host may be in several.
    compute: str = ""
    login: str = ""
    database: str = ""
    everyone: str
    addresses: dict[str, Address] = Field(default_factory=dict)  # where a name is not enough

    @property
    def head(self) -> str:
        return self.controllers[0]


class Volume(Frozen):
    """Block storage that is attached to the head node: one EBS volume, or an array of several."""

    ids: tuple[str, ...]
    raid_level: Literal[0, 1] | None = None


class Mount(Frozen):
    # With a volume, `source` only names it, and `fstype` is for formatting it if it is blank.
    source: str
    directory: str
    fstype: str
    options: str = "defaults"
    volume: Volume | None = None
    exported: bool = False  # over NFS, to the nodes


class Database(Frozen):
    """Accounting through a slurmdbd on the head node."""

    host: str
    port: int
    user: str
    name: str
    password_secret: str  # a Secrets Manager ARN
    password_file: str  # the managed file whose StoragePass line holds it


class Endpoint(Frozen):
    host: str
    port: int


class Origin(Frozen):
    """The user's line behind a generated line, or behind one key on it."""

    path: str
    line: int
    key: str | None = None
    location: Location


class Revision(Frozen):
    """What should be true of the cluster."""

    files: tuple[ManagedFile, ...]
    mounts: tuple[Mount, ...] = ()
    database: Database | None = None
    external_slurmdbd: Endpoint | None = None  # one that is not among `daemons`
    munge_key_secret: str | None = None  # a Secrets Manager ARN
    static_nodes: str = ""  # host list of the nodes that are meant to stay powered up
    hosts: Hosts | None = None  # None: only the head node is managed
    distribution: Distribution = "shared"
    directories: tuple[ManagedDirectory, ...] = ()
    munge_key: MungeKey | None = None
    daemons: tuple[Daemon, ...] = ()  # in the order of restarts; a name may come several times
    commit: str | None = None  # of the git checkout that it came from
    origins: tuple[Origin, ...] = ()
    findings: tuple[Finding, ...] = ()  # warnings and notes; errors are raised


class Transition(Frozen):
    """What a dialect knows about going from one revision to another, beyond their files."""

    strategy: Strategy
    changes: tuple[str, ...] = ()  # one line each, in the user's terms
    replaced_partitions: tuple[str, ...] = ()  # their running nodes become outdated
    # What would be created, changed or left unused in the cloud, whether provisioned or not.
    cloud_resources: tuple[str, ...] = ()
    # False where nothing says how the nodes now running were made, so they must not change.
    baseline_known: bool = True
    findings: tuple[Finding, ...] = ()  # any error refuses the update
