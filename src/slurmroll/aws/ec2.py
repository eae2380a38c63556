"""The head node's EBS volumes and its VPC."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slurmroll.aws import identity
from slurmroll.aws.session import NOT_FOUND, calling
from slurmroll.errors import Fault, PassingFault
from slurmroll.site.model import Site

if TYPE_CHECKING:
    from types_boto3_ec2 import EC2Client
    from types_boto3_ec2.type_defs import InstanceTypeDef, VolumeTypeDef

# Instance storage may take the letters before f.
_DEVICE_LETTERS = "fghijklmnopqrstuvwxyz"


def attach_volume(site: Site, volume_id: str) -> None:
    """Asks without waiting. Harmless if it is attached here, or on its way."""
    head = identity.instance_id(site)
    with calling(site, "ec2", f"attach {volume_id} to {head}") as ec2:
        volume = _volume(ec2, volume_id)
        holders = _holders(volume)
        if volume["State"] == "creating" or "detaching" in holders.values():
            raise PassingFault("volume_busy", f"{volume_id} is still being created or detached")
        if head in holders:
            return
        if holders:
            message = f"{volume_id} is attached to {', '.join(holders)}; detach it there first"
            raise Fault("volume_in_use", message)
        instance = _instance(ec2, head)
        there, here = volume["AvailabilityZone"], instance["Placement"]["AvailabilityZone"]
        if there != here:
            message = f"{volume_id} is in {there}, and the head node is in {here}"
            raise Fault("volume_in_other_zone", message)
        ec2.attach_volume(VolumeId=volume_id, InstanceId=head, Device=_free_device(instance))


def detach_volume(site: Site, volume_id: str) -> None:
    """Asks without waiting, and never forces. Harmless unless it is attached here."""
    if _attachment(site, volume_id) in (None, "detaching"):
        return
    head = identity.instance_id(site)
    with calling(site, "ec2", f"detach {volume_id} from {head}") as ec2:
        ec2.detach_volume(VolumeId=volume_id, InstanceId=head)


def volume_is_attached(site: Site, volume_id: str) -> bool:
    """Whether the head node holds it, which includes while it attaches or detaches."""
    return _attachment(site, volume_id) is not None


def vpc_networks(site: Site) -> list[str]:
    """The IPv4 networks of the head node's VPC."""
    purpose = "list the VPC's networks (storage.export_networks in the site file can name them)"
    with calling(site, "ec2", purpose) as ec2:
        vpc_id = _instance(ec2, identity.instance_id(site))["VpcId"]
        [vpc] = ec2.describe_vpcs(VpcIds=[vpc_id])["Vpcs"]
    return [
        block["CidrBlock"]
        for block in vpc["CidrBlockAssociationSet"]
        if block["CidrBlockState"]["State"] == "associated"
    ]


def _attachment(site: Site, volume_id: str) -> str | None:
    head = identity.instance_id(site)
    try:
        with calling(site, "ec2", f"look up {volume_id}") as ec2:
            return _holders(_volume(ec2, volume_id)).get(head)
    except Fault as fault:
        if fault.code == NOT_FOUND:
            return None
        raise


def _volume(ec2: EC2Client, volume_id: str) -> VolumeTypeDef:
    return ec2.describe_volumes(VolumeIds=[volume_id])["Volumes"][0]


def _instance(ec2: EC2Client, instance_id: str) -> InstanceTypeDef:
    return ec2.describe_instances(InstanceIds=[instance_id])["Reservations"][0]["Instances"][0]


def _holders(volume: VolumeTypeDef) -> dict[str, str]:
    return {
        attachment.get("InstanceId", "an AWS service"): attachment["State"]
        for attachment in volume.get("Attachments", ())
        if attachment["State"] != "detached"
    }


def _free_device(instance: InstanceTypeDef) -> str:
    # To EC2, sdf, xvdf and sdf1 are one slot.
    taken = {
        mapping["DeviceName"].removeprefix("/dev/").removeprefix("sd").removeprefix("xvd")[:1]
        for mapping in instance.get("BlockDeviceMappings", ())
    }
    for letter in _DEVICE_LETTERS:
        if letter not in taken:
            return f"/dev/sd{letter}"
    raise Fault("no_free_device", "the head node has a volume at every name from sdf to sdz")
