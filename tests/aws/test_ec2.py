import pytest

from slurmroll import aws
from slurmroll.errors import Fault
from slurmroll.site.model import Site


@pytest.fixture
def head(moto, site):
    return Site(**site.model_dump() | {"aws": {"instance_id": moto.instance()}})


def attachments(moto, volume):
    [found] = moto.client("ec2").describe_volumes(VolumeIds=[volume])["Volumes"]
    return [(item["InstanceId"], item["Device"]) for item in found.get("Attachments", [])]


def test_attaching_and_detaching_can_be_repeated(moto, head):
    taken, volume, instance = moto.volume(), moto.volume(), head.aws.instance_id
    moto.client("ec2").attach_volume(VolumeId=taken, InstanceId=instance, Device="/dev/xvdf")

    for _ in range(2):
        aws.attach_volume(head, volume)
    assert attachments(moto, volume) == [(instance, "/dev/sdg")]
    assert aws.volume_is_attached(head, volume)

    for _ in range(2):
        aws.detach_volume(head, volume)
    assert attachments(moto, volume) == []
    assert not aws.volume_is_attached(head, volume)


def test_a_volume_of_another_instance_is_neither_taken_nor_detached(moto, head):
    volume, other = moto.volume(), moto.instance()
    moto.client("ec2").attach_volume(VolumeId=volume, InstanceId=other, Device="/dev/sdf")

    with pytest.raises(Fault, match=f"attached to {other}"):
        aws.attach_volume(head, volume)
    aws.detach_volume(head, volume)

    assert attachments(moto, volume) == [(other, "/dev/sdf")]


def test_a_volume_in_another_zone_is_a_fault_that_names_both(moto, head):
    with pytest.raises(Fault, match=r"in us-east-1b, and the head node is in us-east-1a"):
        aws.attach_volume(head, moto.volume("us-east-1b"))


def test_a_deleted_volume_counts_as_detached_and_cannot_be_attached(head):
    assert not aws.volume_is_attached(head, "vol-0123abcd")
    with pytest.raises(Fault, match=r"cannot attach vol-0123abcd .*InvalidVolume.NotFound"):
        aws.attach_volume(head, "vol-0123abcd")


def test_every_network_of_the_vpc_is_listed(moto, head):
    [vpc] = moto.client("ec2").describe_vpcs()["Vpcs"]
    moto.client("ec2").associate_vpc_cidr_block(VpcId=vpc["VpcId"], CidrBlock="10.9.0.0/16")

    assert aws.vpc_networks(head) == [vpc["CidrBlock"], "10.9.0.0/16"]
