"""The top level, and the sections that only the cloud stack reads."""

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
from slurmroll.dialects.parallelcluster.schema.scheduling import Queue, Scheduling, SlurmSettings
from slurmroll.dialects.parallelcluster.schema.storage import Storage

# The lists whose order means nothing, and the key that tells their items apart.
ITEM_KEYS = {
    "SlurmQueues": "Name",
    "ComputeResources": "Name",
    "SharedStorage": "Name",
    "Pools": "Name",
    "DataRepositoryAssociations": "Name",
    "Instances": "InstanceType",
    "Tags": "Key",
    "AdditionalIamPolicies": "Policy",
    "S3Access": "BucketName",
}


class Image(machines.Image):
    required = ("os",)
    os: str = ""  # each release has its own list


class Switch(Section):
    enabled: bool = True


class CloudWatchLogs(Switch):
    retention_in_days: Count = 180
    deletion_policy: Literal["Delete", "Retain"] = "Retain"


class Logs(Section):
    cloud_watch: CloudWatchLogs = CloudWatchLogs()
    rotation: Switch = Switch()


class Dashboards(Section):
    cloud_watch: Switch = Switch()


class Monitoring(Section):
    detailed_monitoring: bool = False
    logs: Logs = Logs()
    dashboards: Dashboards = Dashboards()
    alarms: Switch = Switch()


class IntelSoftware(Section):
    intel_hpc_platform: bool = False


class AdditionalPackages(Section):
    intel_software: IntelSoftware = IntelSoftware()


class Roles(Section):
    lambda_functions_role: str | None = None


class Iam(Section):
    roles: Roles = Roles()
    permissions_boundary: str | None = None
    resource_prefix: str | None = None


class DirectoryService(Section):
    required = ("domain_name", "domain_addr", "password_secret_arn", "domain_read_only_user")
    domain_name: str = ""
    domain_addr: str = ""
    password_secret_arn: str = ""
    domain_read_only_user: str = ""
    ldap_tls_ca_cert: str | None = None
    ldap_tls_req_cert: Literal["never", "allow", "try", "demand", "hard"] = "hard"
    ldap_access_filter: str | None = None
    generate_ssh_keys_for_users: bool = True
    additional_sssd_configs: dict[str, str] = Field(default_factory=dict)


class Imds(Section):
    imds_support: Literal["v1.0", "v2.0"] = "v2.0"


class Timeouts(Section):
    # The first two defaults depend on the release.
    head_node_bootstrap_timeout: Positive | None = None
    compute_node_bootstrap_timeout: Positive | None = None
    compute_instance_info_timeout: Positive = 90


class Cookbook(Section):
    chef_cookbook: str | None = None
    extra_chef_attributes: str | None = None


class AmiSearchFilters(Section):
    tags: tuple[machines.Tag, ...] = ()
    owner: str | None = None
    name_prefix: str | None = None


class DevSettings(Section):
    timeouts: Timeouts = Timeouts()
    cookbook: Cookbook = Cookbook()
    node_package: str | None = None
    aws_batch_cli_package: str | None = None
    cluster_template: str | None = None
    ami_search_filters: AmiSearchFilters = AmiSearchFilters()
    instance_types_data: str | None = None
    compute_startup_time_metric_enabled: bool = False
    efa_interface_type: str | None = None


class LambdaNetwork(Section):
    required = ("security_group_ids", "subnet_ids")
    security_group_ids: Texts = ()
    subnet_ids: Texts = ()


class DeploymentSettings(Section):
    lambda_functions_vpc_config: LambdaNetwork | None = None
    disable_sudo_access_for_default_user: bool = False
    default_user_home: Literal["Shared", "Local"] = "Shared"


class Config(Section):
    required = ("image", "head_node", "scheduling")
    region: Annotated[str, matching(r"[a-z0-9-]+", "a region, such as eu-west-1")] | None = None
    image: Image = Image()
    head_node: machines.HeadNode = machines.HeadNode()
    scheduling: Scheduling = Scheduling()
    shared_storage: Annotated[tuple[Storage, ...], BOUNDED] = ()
    login_nodes: machines.LoginNodes | None = None
    monitoring: Monitoring = Monitoring()
    additional_packages: AdditionalPackages = AdditionalPackages()
    tags: tuple[machines.Tag, ...] = ()
    iam: Iam = Iam()
    directory_service: DirectoryService | None = None
    imds: Imds = Imds()
    custom_s3_bucket: str | None = None
    additional_resources: str | None = None
    dev_settings: DevSettings = DevSettings()
    deployment_settings: DeploymentSettings = DeploymentSettings()

    @property
    def settings(self) -> SlurmSettings:
        return self.scheduling.slurm_settings

    @property
    def queues(self) -> tuple[Queue, ...]:
        return self.scheduling.slurm_queues

    def queue(self, name: str | None) -> Queue | None:
        return next((queue for queue in self.queues if queue.name == name), None)

    def storage(self, name: str | None) -> Storage | None:
        return next((item for item in self.shared_storage if item.name == name), None)
