"""The keys of the site file."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, IPvAnyNetwork, StringConstraints, model_validator

from slurmroll.frozen import Frozen
from slurmroll.health.settings import HealthSettings
from slurmroll.rollout.settings import RolloutSettings
from slurmroll.site.ssh import SshSettings

ClusterName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,59}$")]
HostName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9:][A-Za-z0-9_.:-]*$")]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _absolute(path: Path) -> Path:
    if not path.is_absolute():
        raise ValueError("must be an absolute path")
    return path


AbsolutePath = Annotated[Path, AfterValidator(_absolute)]


class SlurmPaths(Frozen):
    etc_dir: AbsolutePath = Path("/opt/slurm/etc")
    bin_dir: AbsolutePath = Path("/opt/slurm/bin")
    sbin_dir: AbsolutePath = Path("/opt/slurm/sbin")

    @property
    def conf(self) -> Path:
        return self.etc_dir / "slurm.conf"


class ServiceSettings(Frozen):
    manager: Literal["systemd", "supervisord"]
    name: str | None = None  # the unit or program, if it is not named after the daemon
    url: str = "unix:///var/run/supervisord.sock"


class Services(Frozen):
    slurmctld: ServiceSettings = Field(default_factory=lambda: ServiceSettings(manager="systemd"))
    clustermgtd: ServiceSettings | None = None
    # Left out, each is under slurmctld's manager.
    slurmdbd: ServiceSettings | None = None
    munge: ServiceSettings | None = None
    slurmd: ServiceSettings | None = None


class ParallelClusterSettings(Frozen):
    etc_dir: AbsolutePath = Path("/etc/parallelcluster")
    shared_dir: AbsolutePath = Path("/opt/parallelcluster/shared")
    head_hostname: HostName | None = None
    head_ip: HostName | None = None
    gpu_driver: bool | None = None
    memory_ratio: float = Field(default=0.95, ge=0.1, le=1.0)
    slurmdbd_user: str = "slurm"
    version: str = Field(default="3.7", pattern=r"^3\.\d+(\.\d+)?$")
    # Prints {"status": ...}. Where it does not exist, the fleet counts as running.
    fleet_status_command: tuple[str, ...] = ("get-compute-fleet-status.sh",)


class AwsSettings(Frozen):
    """Each is found out where it is left out, never from the instance metadata service."""

    region: str | None = None
    stack_name: str | None = None
    instance_id: str | None = None


class StorageSettings(Frozen):
    exports: AbsolutePath = Path("/etc/exports")
    export_networks: tuple[IPvAnyNetwork, ...] = ()  # left out: those of the head node's VPC
    volume_dir: AbsolutePath = Path("/dev/disk/by-ebs-volumeid")
    mdadm_conf: AbsolutePath = Path("/etc/mdadm.conf")


class MungeSettings(Frozen):
    key_file: AbsolutePath = Path("/etc/munge/munge.key")


class Hooks(Frozen):
    """Programs with their arguments. Only the site file names them, never a request."""

    provision: tuple[str, ...] = ()
    post_update: tuple[str, ...] = ()


class Timing(Frozen):
    window: Seconds = 240  # how long clustermgtd may go without a heartbeat
    window_wait: Seconds = 2400  # how long an update waits for room in that window
    controller_start: Seconds = 60
    command: Seconds = 60
    power_down: Seconds = 600
    storage: Seconds = 600  # for a volume to attach, or a new file system to answer
    slurmdbd_start: Seconds = 90
    hook: Seconds = 240
    step: Seconds = 300  # a step that holds the lock for longer is killed and run again
    replacement: Seconds = 2400  # an outdated node without jobs is then reported as stuck
    redis_outage: Seconds = 30  # an open update is then settled without Redis
    attempts: int = Field(default=4, ge=1, le=20)
    backoff: Seconds = 0.5  # before the second attempt; doubled for each further one

    @model_validator(mode="after")
    def _window_is_survivable(self) -> Self:
        if self.window >= 600:
            raise ValueError("window must be under 600 s, at which compute nodes shut down")
        return self


class Retention(Frozen):
    updates: int = Field(default=1000, ge=1)
    revisions: int = Field(default=100, ge=2)


class SimulatorSettings(Frozen):
    speed: float = Field(default=1.0, gt=0)  # virtual seconds for each real one
    slurm_version: str = Field(default="22.05", pattern=r"^\d+\.\d+$")


class Site(Frozen):
    cluster: ClusterName
    state_dir: AbsolutePath = Path("/var/lib/slurmroll")
    redis_url: str | None = None
    distribution: Literal["shared", "configless", "ssh"] | None = None  # a directory needs it
    slurm: SlurmPaths = Field(default_factory=SlurmPaths)
    services: Services = Field(default_factory=Services)
    parallelcluster: ParallelClusterSettings = Field(default_factory=ParallelClusterSettings)
    aws: AwsSettings = Field(default_factory=AwsSettings)
    storage: StorageSettings = Field(default_factory=StorageSettings)
    munge: MungeSettings = Field(default_factory=MungeSettings)
    ssh: SshSettings = Field(default_factory=SshSettings)
    hooks: Hooks = Field(default_factory=Hooks)
    rollout: RolloutSettings = Field(default_factory=RolloutSettings)
    health: HealthSettings = Field(default_factory=HealthSettings)
    fstab: AbsolutePath = Path("/etc/fstab")
    write_roots: tuple[AbsolutePath, ...] = ()  # besides the two etc directories
    rehearsal: bool = True
    timing: Timing = Field(default_factory=Timing)
    retention: Retention = Field(default_factory=Retention)
    simulator: SimulatorSettings | None = None  # present: the cluster is simulated

    @property
    def allowed_roots(self) -> tuple[Path, ...]:
        return (self.slurm.etc_dir, self.parallelcluster.etc_dir, *self.write_roots)

    @property
    def heartbeat_file(self) -> Path:
        return self.slurm.etc_dir / "pcluster/.slurm_plugin/clustermgtd_heartbeat"
