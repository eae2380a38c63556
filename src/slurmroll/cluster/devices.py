"""What is on a block device, and what is built upon it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from slurmroll.cluster.commands import Runner
from slurmroll.errors import Fault, PassingFault

_NOTHING_FOUND = 2


@dataclass(frozen=True, slots=True)
class Layer:
    device: str
    kind: str  # disk, part, raid0, lvm...
    size: int
    mounted_at: str | None


class Devices:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def layers(self, device: str) -> list[Layer]:
        """The device first, then its partitions, arrays and whatever else uses it."""
        options = ("--json", "--all", "--bytes", "--paths", "--output=NAME,TYPE,SIZE,MOUNTPOINT")
        result = self._runner.run(["lsblk", *options, "--", device])
        if not result.ok:
            raise result.fault(PassingFault, "volume_unreadable")
        return list(_flattened(json.loads(result.stdout)["blockdevices"]))

    def signature(self, device: str) -> dict[str, str]:
        """blkid's tags, read from the device and not from a cache. Empty only if it is blank."""
        result = self._runner.run(["blkid", "-p", "-o", "export", "--", device])
        tags = dict(re.findall(r"(?m)^(?!DEVNAME)(\w+)=(.*)$", result.stdout))
        if result.ok and tags:
            return tags
        # blkid says the same of a device that it cannot read, and overlooks a damaged table.
        remains = self._runner.run(["wipefs", "--no-act", "--parsable", "--", device])
        if not remains.ok:
            raise remains.fault(Fault, "volume_unreadable")
        if kinds := re.findall(r"(?m)^0x.*,(.+)$", remains.stdout):
            return {"TYPE": f"traces of {' and '.join(sorted(set(kinds)))}"}
        if result.status != _NOTHING_FOUND or result.stderr:
            raise result.fault(Fault, "volume_unreadable")
        return {}

    def with_uuid(self, uuid: str) -> list[str]:
        search = ["blkid", "-c", "/dev/null", "-o", "device", "-t", f"UUID={uuid}"]
        return self._runner.run(search).stdout.split()


def describe(signature: dict[str, str]) -> str:
    if "PTTYPE" in signature:
        return "a partition table"
    return signature.get("TYPE") or ("an unknown partition" if signature else "nothing")


def _flattened(rows: list[dict[str, Any]]) -> Iterator[Layer]:
    for row in rows:
        yield Layer(row["name"], row["type"] or "", int(row["size"] or 0), row["mountpoint"])
        yield from _flattened(row.get("children", []))
