#!/usr/bin/env python3
"""A provision hook that ships a queue's image, and refuses any other change to the cloud.

ParallelCluster launches a compute resource from the latest version of the launch template
CLUSTER-QUEUE-RESOURCE, so a version with another ImageId is all that it takes. In the site file:

    hooks:
      provision: [/usr/bin/python3, /etc/slurmroll/provision_image.py]

It needs boto3, and permission for ec2:DescribeImages, ec2:DescribeLaunchTemplateVersions and
ec2:CreateLaunchTemplateVersion.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import boto3
from botocore import exceptions

Json = dict[str, Any]

TRY_AGAIN = 75
OUR_VERSION = "slurmroll image"
# A configuration never names the official image, so the version that leaves it notes its id.
LEAVES_OFFICIAL = f"{OUR_VERSION}, in place of the official "

NAMED_LISTS = {"SlurmQueues", "ComputeResources"}
# Within Scheduling, these reach the cluster through the head node's files alone.
NEEDS_NO_CLOUD = {
    "AllocationStrategy",
    "CustomSlurmSettings",
    "CustomSlurmSettingsIncludeFile",
    "DynamicNodePriority",
    "EnableMemoryBasedScheduling",
    "JobExclusiveAllocation",
    "MaxCount",
    "MinCount",
    "QueueUpdateStrategy",
    "ScaledownIdletime",
    "SchedulableMemory",
    "StaticNodePriority",
}


class CannotProvision(Exception):
    pass


class NotYet(Exception):
    pass


@dataclass(frozen=True)
class ImageChange:
    """None stands for ParallelCluster's official image."""

    template: str
    old: str | None
    new: str | None


def by_name(items: list[Json] | None) -> dict[str, Json]:
    return {item["Name"]: item for item in items or []}


def other_changes(old: Any, new: Any, path: tuple[str, ...] = ()) -> Iterator[str]:
    """The paths of the differences that may need something in the cloud other than an image."""
    if old == new:
        return
    match path:
        case ("Scheduling", "SlurmQueues", _, "Image"):
            return
        case ("Scheduling", *_, parent, _) if parent in NAMED_LISTS:
            if new is None:
                return  # a launch template that is left over does no harm
            if old is None:
                yield ".".join(path)
                return
        case ("Scheduling", *_, key) if key in NEEDS_NO_CLOUD:
            return
        case ("Scheduling", *_, key) if key in NAMED_LISTS:
            old, new = by_name(old), by_name(new)
    if not all(isinstance(value, dict | None) for value in (old, new)):
        yield ".".join(path)
        return
    old, new = old or {}, new or {}
    for key in sorted(old.keys() | new.keys()):
        yield from other_changes(old.get(key), new.get(key), (*path, key))


def image_of(config: Json, queue: Json) -> str | None:
    images = ((section.get("Image") or {}).get("CustomAmi") for section in (queue, config))
    return next(filter(None, images), None)


def image_changes(cluster: str, old: Json, new: Json) -> Iterator[ImageChange]:
    before, after = (by_name(config["Scheduling"]["SlurmQueues"]) for config in (old, new))
    for name in sorted(before.keys() & after.keys()):
        was, wanted = image_of(old, before[name]), image_of(new, after[name])
        if was != wanted:
            had, has = (by_name(queues[name]["ComputeResources"]) for queues in (before, after))
            for resource in sorted(had.keys() & has.keys()):
                yield ImageChange(f"{cluster}-{name}-{resource}", was, wanted)


def versions_of(ec2: Any, template: str) -> list[Json]:
    """Newest first."""
    pages = ec2.get_paginator("describe_launch_template_versions")
    try:
        found = list(pages.paginate(LaunchTemplateName=template).search("LaunchTemplateVersions"))
    except exceptions.ClientError as error:
        if "NotFound" not in error.response["Error"]["Code"]:
            raise
        return []
    return sorted(found, key=lambda version: -version["VersionNumber"])


def official_image(versions: list[Json]) -> str | None:
    notes = (version.get("VersionDescription", "") for version in versions)
    ids = (note.removeprefix(LEAVES_OFFICIAL) for note in notes if note.startswith(LEAVES_OFFICIAL))
    return next(ids, None)


def check_available(ec2: Any, image: str) -> None:
    found = ec2.describe_images(ImageIds=[image])["Images"]
    state = found[0]["State"] if found else "unknown"
    if state != "available":
        raise (NotYet if state == "pending" else CannotProvision)(f"the image {image} is {state}")


def version_owed(ec2: Any, change: ImageChange, *, undoing: bool) -> Json | None:
    """The arguments of CreateLaunchTemplateVersion, unless the template is as it should be."""
    versions = versions_of(ec2, change.template)
    if not versions:
        if undoing:
            return None
        raise CannotProvision(f"there is no launch template {change.template}")
    latest = versions[0]
    current = latest["LaunchTemplateData"].get("ImageId")
    wanted = change.new or official_image(versions)
    if wanted is None:
        if undoing:
            return None  # it never left the official image
        raise CannotProvision(
            f"{change.template} has no record of the official image; give its id as CustomAmi"
        )
    if wanted == current:
        return None
    if not undoing:
        check_available(ec2, wanted)
    is_ours = latest.get("VersionDescription", "").startswith(OUR_VERSION)
    leaves_official = change.old is None and not is_ours
    return {
        "LaunchTemplateName": change.template,
        "SourceVersion": str(latest["VersionNumber"]),
        "VersionDescription": f"{LEAVES_OFFICIAL}{current}" if leaves_official else OUR_VERSION,
        "LaunchTemplateData": latest["LaunchTemplateData"] | {"ImageId": wanted},
    }


def provision(call: Json) -> None:
    old, new, undoing = call["old"], call["new"], call["action"] == "undo"
    # What is refused here was never begun, so an undo has nothing to do for it.
    if old is None or new is None:
        if undoing:
            return
        raise CannotProvision("without both configurations, what has changed is not known")
    if not undoing and (others := list(other_changes(old, new))):
        raise CannotProvision(f"only a queue's image can be provisioned, not {', '.join(others)}")

    ec2 = boto3.client("ec2", region_name=new.get("Region"))
    changes = image_changes(call["cluster"], old, new)
    # Every template is checked before the first is changed.
    owed = [version_owed(ec2, change, undoing=undoing) for change in changes]
    for version in filter(None, owed):
        ec2.create_launch_template_version(**version)
        print(
            f"{version['LaunchTemplateName']} launches {version['LaunchTemplateData']['ImageId']}"
        )


def may_pass(error: Exception) -> bool:
    if isinstance(error, exceptions.ClientError):
        throttled = error.response["Error"]["Code"] == "RequestLimitExceeded"
        return throttled or error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500
    return isinstance(error, NotYet | exceptions.ConnectionError | exceptions.HTTPClientError)


def main() -> int:
    try:
        provision(json.load(sys.stdin))
    except (CannotProvision, NotYet, exceptions.BotoCoreError, exceptions.ClientError) as error:
        print(error, file=sys.stderr)
        return TRY_AGAIN if may_pass(error) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
