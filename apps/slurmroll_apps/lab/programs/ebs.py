"""ebs.py IMAGES LINKS SIZE: gives the head node a loop device for each volume attached in moto."""

import errno
import fcntl
import http.client
import os
import stat
import struct
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

SUBJECT = Path("/run/lab/ec2")  # moto's URL, and the head node's instance id
POLL_SECONDS = 0.15
HEADERS = {
    "Content-Type": "application/x-www-form-urlencoded",
    # moto checks no signature, but takes the service and the region from it.
    "Authorization": "AWS4-HMAC-SHA256 Credential=lab/20260101/us-east-1/ec2/aws4_request",
}
LOOP_CTL_GET_FREE, LOOP_CONFIGURE = 0x4C82, 0x4C0A
AUTOCLEAR = 4
LOOP_CONFIG = struct.Struct("=I56xI240x")  # the image's descriptor, and the flags


def attached_volumes() -> set[str]:
    endpoint, instance = SUBJECT.read_text().split()
    with closing(http.client.HTTPConnection(urlsplit(endpoint).netloc, timeout=60)) as moto:
        moto.request("POST", "/", "Action=DescribeVolumes&Version=2016-11-15", HEADERS)
        answer = ElementTree.fromstring(moto.getresponse().read())
    return {
        attachment.findtext("{*}volumeId", "")
        for attachment in answer.iterfind(".//{*}attachmentSet/{*}item")
        if attachment.findtext("{*}instanceId") == instance
    }


def open_device(path: Path, kind: int, numbers: int) -> int:
    with suppress(FileExistsError):  # under systemd the lab has a /dev of its own
        os.mknod(path, kind | 0o600, numbers)
    return os.open(path, os.O_RDWR)


def plug_in(image: Path, size: int) -> Path:
    """Our descriptor alone holds the device, so the kernel frees it however the lab ends."""
    control = open_device(Path("/dev/loop-control"), stat.S_IFCHR, os.makedev(10, 237))
    backing = os.open(image, os.O_RDWR | os.O_CREAT, 0o600)
    os.ftruncate(backing, os.fstat(backing).st_size or size)
    while True:
        device = Path(f"/dev/loop{fcntl.ioctl(control, LOOP_CTL_GET_FREE)}")
        numbers = Path(f"/sys/block/{device.name}/dev").read_text().split(":")
        held = open_device(device, stat.S_IFBLK, os.makedev(*map(int, numbers)))
        try:
            fcntl.ioctl(held, LOOP_CONFIGURE, LOOP_CONFIG.pack(backing, AUTOCLEAR))
        except OSError as error:
            os.close(held)
            if error.errno != errno.EBUSY:  # another lab was quicker
                raise
        else:
            return device


def main(images: Path, links: Path, size: int) -> None:
    # Kept after a detach: a node may still have it mounted, and a second device would corrupt it.
    devices: dict[str, Path] = {}
    while True:
        time.sleep(POLL_SECONDS)
        try:
            wanted = attached_volumes()
        except (OSError, http.client.HTTPException, ElementTree.ParseError):
            continue
        shown = {link.name for link in links.iterdir()}
        for volume in shown - wanted:
            (links / volume).unlink()
        for volume in wanted - shown:
            if volume not in devices:
                devices[volume] = plug_in(images / volume, size)
            (links / volume).symlink_to(devices[volume])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
