"""`Scheduling`: Slurm's settings, the queues and their compute resources."""

from typing import Annotated, Literal

from pydantic import Field

from slurmroll.dialects.parallelcluster.schema import machines
from slurmroll.dialects.parallelcluster.schema.base import (
    BOUNDED,
    Count,
    Positive,
    Section,
    Texts,
    matching,
)
from slurmroll.revision import Strategy

InstanceType = Annotated[str, matching(r"[A-Za-z0-9][A-Za-z0-9_.-]*", "an instance type")]
Host = Annotated[str, matching(r"[A-Za-z0-9:][A-Za-z0-9_.:-]*", "a host name or an address")]
DatabaseName = Annotated[str, matching(r"[0-9a-z_]{1,64}", "1 to 64 of a-z, 0-9 and _")]
RemoteFile = Annotated[str, matching(r"(https|s3)://\S+", "an https:// or s3:// URL")]
AllocationStrategy = Literal[
    "lowest-price",
    "capacity-optimized",
    "price-capacity-optimized",
    "prioritized",
    "capacity-optimized-prioritized",
]


class Dns(Section):
    disable_managed_dns: bool = False
    hosted_zone_id: str | None = None
    use_ec2_hostnames: bool = False


class Database(Section):
    required = ("uri", "user_name", "password_secret_arn")
    uri: str = ""
    user_name: str = ""
    password_secret_arn: str = ""
    database_name: DatabaseName | None = None


class ExternalSlurmdbd(Section):
    required = ("host",)
    host: Host = ""
    port: Annotated[int, Field(ge=1, le=65535)] = 6819


class SlurmSettings(Section):
    scaledown_idletime: Annotated[int, Field(ge=-1, le=(2**31 - 1) // 60)] = 10
    queue_update_strategy: Strategy = Strategy.COMPUTE_FLEET_STOP
    enable_memory_based_scheduling: bool = False
    dns: Dns = Dns()
    database: Database | None = None
    external_slurmdbd: ExternalSlurmdbd | None = None
    custom_slurm_settings: tuple[dict[str, str], ...] = ()
    custom_slurm_settings_include_file: RemoteFile | None = None
    munge_key_secret_arn: str | None = None


class PlacementGroup(Section):
    enabled: bool | None = None
    id: str | None = None
    name: str | None = None


class ReservationTarget(Section):
    capacity_reservation_id: str | None = None
    capacity_reservation_resource_group_arn: str | None = None


class GpuHealthCheck(Section):
    enabled: bool | None = None


class HealthChecks(Section):
    gpu: GpuHealthCheck = GpuHealthCheck()


class Instance(Section):
    required = ("instance_type",)
    instance_type: InstanceType = ""


class Efa(Section):
    enabled: bool = False
    gdr_support: bool = False


class ResourceNetworking(Section):
    placement_group: PlacementGroup = PlacementGroup()


class LaunchTemplateOverrides(Section):
    required = ("launch_template_id", "version")
    launch_template_id: str = ""
    version: Positive = 1


class ComputeResource(Section):
    required = ("name",)
    name: str = ""
    instance_type: InstanceType | None = None
    instances: tuple[Instance, ...] = ()
    min_count: Count = 0
    max_count: Positive = 10
    spot_price: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    efa: Efa = Efa()
    disable_simultaneous_multithreading: bool = False
    schedulable_memory: Positive | None = None
    static_node_priority: Positive = 1
    dynamic_node_priority: Positive = 1000
    custom_slurm_settings: dict[str, str] = Field(default_factory=dict)
    capacity_reservation_target: ReservationTarget = ReservationTarget()
    networking: ResourceNetworking = ResourceNetworking()
    health_checks: HealthChecks = HealthChecks()
    tags: tuple[machines.Tag, ...] = ()
    launch_template_overrides: LaunchTemplateOverrides | None = None

    @property
    def instance_types(self) -> Texts:
        listed = tuple(item.instance_type for item in self.instances if item.instance_type)
        return (self.instance_type,) if self.instance_type else listed


class QueueNetworking(machines.Networking):
    required = ("subnet_ids",)
    subnet_ids: Texts = ()
    assign_public_ip: bool | None = None
    placement_group: PlacementGroup = PlacementGroup()


class ComputeSettings(Section):
    local_storage: machines.LocalStorage = machines.LocalStorage()


class Queue(Section):
    required = ("name", "networking", "compute_resources")
    name: str = ""
    networking: QueueNetworking = QueueNetworking()
    compute_resources: Annotated[tuple[ComputeResource, ...], BOUNDED] = ()
    capacity_type: Literal["ONDEMAND", "SPOT", "CAPACITY_BLOCK"] = "ONDEMAND"
    allocation_strategy: AllocationStrategy = "lowest-price"
    capacity_reservation_target: ReservationTarget = ReservationTarget()
    job_exclusive_allocation: bool = False
    custom_slurm_settings: dict[str, str] = Field(default_factory=dict)
    compute_settings: ComputeSettings = ComputeSettings()
    custom_actions: machines.BootActions = machines.BootActions()
    iam: machines.Iam = machines.Iam()
    image: machines.Image = machines.Image()
    health_checks: HealthChecks = HealthChecks()
    tags: tuple[machines.Tag, ...] = ()

    def resource(self, name: str | None) -> ComputeResource | None:
        return next((item for item in self.compute_resources if item.name == name), None)


class Scheduling(Section):
    required = ("scheduler", "slurm_queues")
    scheduler: Literal["slurm"] = "slurm"
    scaling_strategy: Literal["all-or-nothing", "best-effort", "greedy-all-or-nothing"] = (
        "all-or-nothing"
    )
    slurm_settings: SlurmSettings = SlurmSettings()
    slurm_queues: Annotated[tuple[Queue, ...], BOUNDED] = ()
