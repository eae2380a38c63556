"""Which instance, region and stack this is, from the site file or from local files."""

import os
import re
from pathlib import Path

from slurmroll.errors import Fault
from slurmroll.site.model import Site

# Nitro instances have the first. The second outlives its instance in an image until the next boot.
INSTANCE_ID_FILES = (
    Path("/sys/devices/virtual/dmi/id/board_asset_tag"),
    Path("/var/lib/cloud/data/instance-id"),
)


def instance_id(site: Site) -> str:
    if site.aws.instance_id:
        return site.aws.instance_id
    for path in INSTANCE_ID_FILES:
        if re.fullmatch(r"i-[0-9a-f]+", text := _text(path).strip()):
            return text
    message = "this machine's EC2 instance id is not known; set aws.instance_id in the site file"
    raise Fault("aws_unconfigured", message)


def region(site: Site) -> str | None:
    """None leaves it to boto3, which reads AWS_DEFAULT_REGION and its own files."""
    return site.aws.region or _cfnconfig(site, "cfn_region") or os.environ.get("AWS_REGION")


def stack_name(site: Site) -> str:
    return site.aws.stack_name or _cfnconfig(site, "stack_name") or site.cluster


def _cfnconfig(site: Site, key: str) -> str | None:
    text = _text(site.parallelcluster.etc_dir / "cfnconfig")
    match = re.search(rf"""^{key}=["']?([\w-]+)""", text, re.MULTILINE)
    return match[1] if match else None


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
