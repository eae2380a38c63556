"""Everything that talks to AWS. A failure is a `Fault`, or a `PassingFault` if it may pass."""

from slurmroll.aws.downloads import download, shown_url
from slurmroll.aws.ec2 import attach_volume, detach_volume, volume_is_attached, vpc_networks
from slurmroll.aws.secrets import secret
from slurmroll.aws.storage import FsxAddress, fsx_address, stack_resource

__all__ = [
    "FsxAddress",
    "attach_volume",
    "detach_volume",
    "download",
    "fsx_address",
    "secret",
    "shown_url",
    "stack_resource",
    "volume_is_attached",
    "vpc_networks",
]
