"""Configurations that differ from `cluster_config()` in one way each."""

import yaml

from tests.support.lab import cluster_config, queue

START = cluster_config()
GROWN = cluster_config(queue(dynamic=4))
SHRUNK = cluster_config(queue(static=1, dynamic=1))
DRAINING = cluster_config(QueueUpdateStrategy="DRAIN")
TWO_QUEUES = cluster_config(queue(), queue("extra", static=0))


def with_setting(*queues, **settings):
    items = [{key: value} for key, value in settings.items()]
    return cluster_config(*queues, CustomSlurmSettings=items)


def with_image(strategy, *others, image="ami-0123456789abcdef0", **sizes):
    changed = queue(Image={"CustomAmi": image}, **sizes)
    return cluster_config(changed, *others, QueueUpdateStrategy=strategy)


def with_efs(config, *directories):
    storage = [
        {
            "Name": f"efs{directory.replace('/', '-')}"[-30:],
            "MountDir": directory,
            "StorageType": "Efs",
            "EfsSettings": {"FileSystemId": f"fs-{sum(directory.encode()):08x}"},
        }
        for directory in directories
    ]
    return with_storage(config, *storage)


def ebs(directory, volume_id, name="data"):
    settings = {"VolumeId": volume_id}
    return {"Name": name, "MountDir": str(directory), "StorageType": "Ebs", "EbsSettings": settings}


def with_storage(config, *items):
    loaded = yaml.safe_load(config)
    return yaml.safe_dump(loaded | {"SharedStorage": [*loaded.get("SharedStorage", ()), *items]})


def states(status):
    return {step.name.value: step.state.value for step in status.steps}


def ended(status):
    return status.state, status.outcome
