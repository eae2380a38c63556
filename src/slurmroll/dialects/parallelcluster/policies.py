"""Which update policy governs each parameter."""

from enum import StrEnum

from slurmroll.dialects.parallelcluster.release import Release


class Policy(StrEnum):
    IGNORED = "IGNORED"
    SUPPORTED = "SUPPORTED"
    UNSUPPORTED = "UNSUPPORTED"
    FLEET_STOP = "COMPUTE_FLEET_STOP"
    FLEET_STOP_ON_REMOVE = "COMPUTE_FLEET_STOP_ON_REMOVE"
    QUEUE_STRATEGY = "QUEUE_UPDATE_STRATEGY"
    RESIZE = "RESIZE_UPDATE_STRATEGY_ON_REMOVE"
    MAX_COUNT = "MAX_COUNT"  # RESIZE's forerunner, in change sets made before 3.9
    PLACEMENT_GROUP = "MANAGED_PLACEMENT_GROUP"
    MANAGED_FSX = "MANAGED_FSX"
    STORAGE = "SHARED_STORAGE_UPDATE_POLICY"
    FLEET_AND_LOGIN_STOP = "COMPUTE_AND_LOGIN_NODES_STOP"
    LOGIN_STOP = "LOGIN_NODES_STOP"
    POOL_STOP = "LOGIN_NODES_POOL_STOP"
    POOLS = "LOGIN_NODES_POOLS_UPDATE_POLICY"
    READ_ONLY_BUCKET = "READ_ONLY_RESOURCE_BUCKET"
    CHEF_ATTRIBUTES = "EXTRA_CHEF_ATTRIBUTES"
    UNLESS_ISOLATED = "SUPPORTED_UNLESS_ADC"


SETTINGS = "Scheduling.SlurmSettings"
QUEUE = "Scheduling.SlurmQueues[]"
RESOURCE = f"{QUEUE}.ComputeResources[]"
_POOL = "LoginNodes.Pools[]"
_STORAGE = "SharedStorage[]"
_LUSTRE = f"{_STORAGE}.FsxLustreSettings"

# Under each place, the keys that have each policy. A key that is not listed has the policy of
# the section around it. A list's name stands for adding or removing an item, and `[]` for what
# is inside one.
_TABLE: dict[str, dict[Policy, str]] = {
    "": {
        Policy.SUPPORTED: "HeadNode AdditionalResources DevSettings",
        Policy.IGNORED: "Monitoring Iam",
        Policy.STORAGE: "SharedStorage SharedStorage[].MountDir",
        Policy.LOGIN_STOP: "LoginNodes",
        Policy.FLEET_AND_LOGIN_STOP: (
            "DirectoryService DeploymentSettings.DisableSudoAccessForDefaultUser"
        ),
        Policy.UNLESS_ISOLATED: "Tags Tags[]",
        Policy.READ_ONLY_BUCKET: "CustomS3Bucket",
    },
    "Scheduling": {
        Policy.SUPPORTED: "ScalingStrategy",
        Policy.IGNORED: "SlurmSettings",
        Policy.RESIZE: "SlurmQueues",
        Policy.QUEUE_STRATEGY: "SlurmQueues[]",
    },
    SETTINGS: {
        Policy.SUPPORTED: (
            "CustomSlurmSettings CustomSlurmSettingsIncludeFile ExternalSlurmdbd"
            " Database.DatabaseName"
        ),
        Policy.FLEET_STOP: "ScaledownIdletime EnableMemoryBasedScheduling Database",
        Policy.FLEET_AND_LOGIN_STOP: "MungeKeySecretArn",
        Policy.UNSUPPORTED: "Dns",
    },
    QUEUE: {
        Policy.SUPPORTED: (
            "CustomSlurmSettings JobExclusiveAllocation HealthChecks Iam"
            " Networking.SecurityGroups Networking.AdditionalSecurityGroups"
        ),
        Policy.MANAGED_FSX: "Networking.SubnetIds",
        Policy.PLACEMENT_GROUP: "Networking.PlacementGroup",
        Policy.FLEET_STOP: "Iam.InstanceProfile",
        Policy.UNSUPPORTED: "Networking.AssignPublicIp",
        Policy.RESIZE: "ComputeResources",
    },
    RESOURCE: {
        Policy.SUPPORTED: "CustomSlurmSettings StaticNodePriority DynamicNodePriority HealthChecks",
        Policy.PLACEMENT_GROUP: "Networking",
        Policy.RESIZE: "MinCount MaxCount",
        Policy.FLEET_STOP: "InstanceType DisableSimultaneousMultithreading",
        Policy.FLEET_STOP_ON_REMOVE: "Instances",
    },
    _STORAGE: {
        Policy.IGNORED: "EbsSettings EfsSettings FsxLustreSettings",
        Policy.SUPPORTED: (
            "EbsSettings.Iops EbsSettings.Throughput EbsSettings.DeletionPolicy"
            " EfsSettings.ThroughputMode EfsSettings.ProvisionedThroughput"
            " EfsSettings.DeletionPolicy"
        ),
    },
    _LUSTRE: {
        Policy.SUPPORTED: (
            "WeeklyMaintenanceStartTime AutomaticBackupRetentionDays DailyAutomaticBackupStartTime"
            " DataCompressionType DeletionPolicy DataRepositoryAssociations"
        ),
    },
    f"{_LUSTRE}.DataRepositoryAssociations[]": {
        Policy.SUPPORTED: "ImportedFileChunkSize AutoExportPolicy AutoImportPolicy",
    },
    "HeadNode": {
        Policy.SUPPORTED: (
            "Networking.SecurityGroups Networking.AdditionalSecurityGroups Ssh Dcv.AllowedIps Iam"
            " CustomActions.OnNodeUpdated"
        ),
        Policy.IGNORED: "CustomActions",
        Policy.UNSUPPORTED: (
            "InstanceType DisableSimultaneousMultithreading Networking Ssh.KeyName LocalStorage"
            " SharedStorageType SharedStorageEfsSettings Dcv Iam.InstanceProfile Imds Image"
        ),
    },
    "LoginNodes": {Policy.POOLS: "Pools", Policy.POOL_STOP: "Pools[]"},
    _POOL: {
        Policy.SUPPORTED: (
            "Count GracetimePeriod CustomActions.OnNodeUpdated Dcv.AllowedIps"
            " Networking.Proxy.HttpProxyAddress"
        ),
        Policy.IGNORED: "CustomActions",
        Policy.UNSUPPORTED: "Dcv",
    },
    "Monitoring": {
        Policy.FLEET_STOP: "DetailedMonitoring",
        Policy.SUPPORTED: (
            "Dashboards Alarms Logs.CloudWatch.RetentionInDays Logs.CloudWatch.DeletionPolicy"
        ),
    },
    "Iam": {Policy.SUPPORTED: "Roles PermissionsBoundary"},
    "DevSettings": {
        Policy.IGNORED: "Cookbook",
        Policy.CHEF_ATTRIBUTES: "Cookbook.ExtraChefAttributes",
        Policy.QUEUE_STRATEGY: "EfaInterfaceType",
        Policy.UNSUPPORTED: (
            "Timeouts.HeadNodeBootstrapTimeout NodePackage AwsBatchCliPackage AmiSearchFilters"
        ),
    },
}
POLICIES = {
    f"{place}.{key}".removeprefix("."): policy
    for place, policies in _TABLE.items()
    for policy, keys in policies.items()
    for key in keys.split()
} | {f"{SETTINGS}.QueueUpdateStrategy": Policy.IGNORED}


def policy_of(shape: str, release: Release) -> Policy:
    """`shape` is a parameter without the names in its brackets."""
    policy = POLICIES.get(shape)
    while policy is None and shape:
        shape = shape.rpartition(".")[0]
        policy = POLICIES.get(shape)
        # IGNORED on a section means "look at its members", and is not handed down to them.
        if policy is Policy.IGNORED:
            return Policy.UNSUPPORTED
    if (
        policy is None
        or (policy is Policy.UNLESS_ISOLATED and not release.updates_tags)
        or (policy is Policy.CHEF_ATTRIBUTES and not release.updates_chef_attributes)
    ):
        return Policy.UNSUPPORTED
    return policy
