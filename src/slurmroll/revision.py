"""What a dialect takes and gives. Nothing after this point knows the kind of input."""

from enum import StrEnum
from typing import Literal

from slurmroll.findings import Finding, Location
from slurmroll.frozen import Frozen


class Strategy(StrEnum):
    """How nodes that run an outdated configuration are replaced."""

    COMPUTE_FLEET_STOP = "COMPUTE_FLEET_STOP"
    DRAIN = "DRAIN"
    TERMINATE = "TERMINATE"


class Document(Frozen):
    """A file as the user wrote it. The name is for messages only."""

    name: str
    text: str


class Inputs(Frozen):
    """Everything that a revision is rendered from, apart from the site file."""

    dialect: Literal["parallelcluster"] = "parallelcluster"
    config: Document
    instance_types: Document | None = None
    storage_data: Document | None = None
    include_file: Document | None = None  # as it was downloaded, named by its URL


class ManagedFile(Frozen):
    host: str
    path: str
    content: str
    # Decides when two texts mean the same, so that a comment alone causes no write.
    syntax: Literal["slurm", "json", "assignments"]
    # These three apply to a new file; one that exists keeps its own. No owner means the worker's.
    owner: str | None = None
    group: str | None = None
    mode: int = 0o644
    # If any are given and the file exists, only these `key=value` lines are ours.
    owned_keys: tuple[str, ...] = ()
    # `content` holds placeholders for these. A value that is already on disk is kept.
    secret_keys: tuple[str, ...] = ()
    # Made if missing, and otherwise left as it is.
    create_only: bool = False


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
    external_slurmdbd: Endpoint | None = None
    munge_key_secret: str | None = None  # a Secrets Manager ARN
    static_nodes: str = ""  # host list of the nodes that are meant to stay powered up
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
