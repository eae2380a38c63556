"""What it takes to carry a change out: files alone, cloud resources, or more than there is."""

from slurmroll.dialects.parallelcluster.changes import Change
from slurmroll.dialects.parallelcluster.mounts import StorageData
from slurmroll.dialects.parallelcluster.policies import QUEUE, RESOURCE, SETTINGS
from slurmroll.dialects.parallelcluster.schema.cluster import Config

_IN_GENERATED_FILES = (
    f"{SETTINGS}.ScaledownIdletime",
    f"{SETTINGS}.EnableMemoryBasedScheduling",
    f"{SETTINGS}.CustomSlurmSettings",
    f"{SETTINGS}.CustomSlurmSettingsIncludeFile",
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
    "SharedStorage",
)
_IN_OTHER_FILES = (
    "Scheduling.ScalingStrategy",
    f"{QUEUE}.HealthChecks",
    f"{RESOURCE}.HealthChecks",
    "DevSettings.Timeouts.ComputeInstanceInfoTimeout",
)
_NOT_SUPPORTED = {
    f"{SETTINGS}.Database": "changing the accounting database",
    f"{SETTINGS}.ExternalSlurmdbd": "changing the external slurmdbd",
    f"{SETTINGS}.MungeKeySecretArn": "changing the munge key",
}


def unsupported(change: Change, new: Config, storage: StorageData) -> str | None:
    """Why slurmroll cannot carry the change out, if it cannot."""
    for shape, what in _NOT_SUPPORTED.items():
        if change.within(shape):
            return f"{what} is not supported"
    if change.within(f"{SETTINGS}.CustomSlurmSettingsIncludeFile") and change.new:
        return "fetching a settings file is not supported; use CustomSlurmSettings"
    if not change.within("SharedStorage", "SharedStorage[]"):
        return None
    item = new.storage(change.name_in("SharedStorage"))
    if not (change.adds_item and item) or item.storage_type == "Ebs":
        return "the only storage change that is supported is adding an existing EFS or FSx"
    if storage.mount(item, new.region):
        return None
    if item.existing_id:
        return "its DNS name and mount path are not known; pass them with --storage-data"
    return "creating a file system is not supported; create it, then give its FileSystemId"


def has_no_effect(change: Change) -> bool:
    """ParallelCluster reads these from files that slurmroll does not write."""
    return change.within(*_IN_OTHER_FILES)


def cloud_resource(change: Change, new: Config) -> str | None:
    """What must be created or changed in AWS first, if anything."""
    if change.within(*_IN_GENERATED_FILES) or has_no_effect(change):
        return None
    if change.key in ("SlurmQueues", "ComputeResources"):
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
