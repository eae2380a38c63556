"""What it takes to carry a change out: files and mounts alone, or cloud resources too."""

from slurmroll.dialects.parallelcluster.changes import Change
from slurmroll.dialects.parallelcluster.policies import QUEUE, RESOURCE, SETTINGS
from slurmroll.dialects.parallelcluster.release import Release
from slurmroll.dialects.parallelcluster.schema.cluster import Config
from slurmroll.dialects.parallelcluster.storage_changes import MOUNT_SHAPES

_SCALING = "Scheduling.ScalingStrategy"
_ON_THE_HEAD_NODE = (
    _SCALING,
    f"{SETTINGS}.ScaledownIdletime",
    f"{SETTINGS}.EnableMemoryBasedScheduling",
    f"{SETTINGS}.CustomSlurmSettings",
    f"{SETTINGS}.CustomSlurmSettingsIncludeFile",
    f"{SETTINGS}.Database",
    f"{SETTINGS}.ExternalSlurmdbd",
    f"{SETTINGS}.MungeKeySecretArn",
    f"{QUEUE}.AllocationStrategy",
    f"{QUEUE}.JobExclusiveAllocation",
    f"{QUEUE}.CustomSlurmSettings",
    f"{RESOURCE}.MinCount",
    f"{RESOURCE}.MaxCount",
    f"{RESOURCE}.Instances",
    f"{RESOURCE}.SchedulableMemory",
    f"{RESOURCE}.StaticNodePriority",
    f"{RESOURCE}.DynamicNodePriority",
    f"{RESOURCE}.CustomSlurmSettings",
    "DevSettings.Timeouts.ComputeNodeBootstrapTimeout",
    "DevSettings.InstanceTypesData",
    *MOUNT_SHAPES,
)
_IN_OTHER_FILES = (
    f"{QUEUE}.HealthChecks",
    f"{RESOURCE}.HealthChecks",
    "DevSettings.Timeouts.ComputeInstanceInfoTimeout",
)
_WITH_LAUNCH_TEMPLATES = ("SlurmQueues", "ComputeResources")


def why_no_effect(change: Change, release: Release) -> str | None:
    if change.within(_SCALING) and not release.has_scaling_strategy:
        return "the site file's parallelcluster.version is older than this setting"
    if change.within(*_IN_OTHER_FILES):
        return "ParallelCluster reads this from a file that slurmroll does not write"
    return None


def needed_resource(change: Change, new: Config) -> str | None:
    """What must be created or changed in AWS first, if anything."""
    if change.within(*_ON_THE_HEAD_NODE, *_IN_OTHER_FILES):
        return None
    if change.key in _WITH_LAUNCH_TEMPLATES:
        return "a new launch template" if change.adds_item else None
    if not change.within(QUEUE):
        return "an update of the cluster's stack"
    # With Instances, these two reach EC2 through fleet-config.json.
    queue = new.queue(change.name_in("SlurmQueues"))
    if queue and change.key in ("SubnetIds", "SpotPrice"):
        name = change.name_in("ComputeResources")
        if all(item.instances for item in queue.compute_resources if name in (None, item.name)):
            return None
    return "a new version of the launch template"


def freed_resource(change: Change) -> str | None:
    """What is left over in AWS, and does no harm there."""
    removed = change.key in _WITH_LAUNCH_TEMPLATES and not change.adds_item
    return "a launch template that is no longer used" if removed else None
