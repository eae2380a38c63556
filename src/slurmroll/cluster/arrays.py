"""Software RAID. Superblocks are never zeroed, so a detached array can come back."""

import re
import secrets
from collections.abc import Sequence

from slurmroll.cluster.commands import Result, Runner
from slurmroll.cluster.devices import Devices, Layer, describe
from slurmroll.cluster.interface import Files
from slurmroll.cluster.tables import Table
from slurmroll.errors import Fault, PassingFault
from slurmroll.site.model import Site

_MEMBER = "linux_raid_member"
_WITH_INDENTED_LINES = r".*(?:\n[ \t].*)*\n?"


class Arrays:
    def __init__(self, site: Site, runner: Runner, files: Files) -> None:
        self._runner = runner
        self._devices = Devices(runner)
        self._conf = Table(site.storage.mdadm_conf, files, _WITH_INDENTED_LINES)

    def running(self, members: Sequence[str]) -> str | None:
        """Found by its members, since udev or ParallelCluster may have given it any name."""
        arrays = sorted(layer.device for layer in self._upon(members) if layer.size)
        if len(arrays) > 1:
            message = f"{', '.join(members)} belong to several arrays: {', '.join(arrays)}"
            raise Fault("volume_not_blank", message)
        return arrays[0] if arrays else None

    def start(self, name: str, level: int, members: Sequence[str]) -> None:
        device = f"/dev/md/{name}"
        signatures = [self._devices.signature(member) for member in members]
        if not any(signatures):
            uuid = ":".join(secrets.token_hex(4) for _ in range(4))
            self._list(device, uuid)
            shape = ("--metadata=1.2", f"--level={level}", f"--raid-devices={len(members)}")
            self._mdadm("--create", device, "--run", *shape, f"--uuid={uuid}", *members)
            return
        if {(s.get("TYPE"), s.get("UUID")) for s in signatures} != {
            (_MEMBER, signatures[0].get("UUID"))
        }:
            found = (f"{m} holds {describe(s)}" for m, s in zip(members, signatures, strict=True))
            message = f"the volumes are neither all blank nor one array: {', '.join(found)}"
            raise Fault("volume_not_blank", message)
        self._list(device, self._uuid(members[0]))
        if not self.running(members):
            self._stop(members)  # udev may hold some of them in an array that it has not started
            self._mdadm("--assemble", device, *members)

    def stop(self, members: Sequence[str]) -> None:
        self._stop(members)
        for member in members:
            if self._devices.signature(member).get("TYPE") == _MEMBER:
                self._unlist(self._uuid(member))

    def _stop(self, members: Sequence[str]) -> None:
        for layer in self._upon(members):
            self._mdadm("--stop", layer.device)

    def _upon(self, members: Sequence[str]) -> set[Layer]:
        layers = (layer for member in members for layer in self._devices.layers(member))
        return {layer for layer in layers if re.fullmatch(r"/dev/md\d+", layer.device)}

    def _list(self, device: str, uuid: str) -> None:
        """Before the array starts, so that no crash leaves it running and unlisted."""
        if not any(_names(entry, f"UUID={uuid}") for entry in self._conf.entries()):
            self._conf.replace(lambda e: _names(e, device), [f"ARRAY {device} UUID={uuid}"])

    def _unlist(self, uuid: str) -> None:
        self._conf.replace(lambda entry: _names(entry, f"UUID={uuid}"))

    def _uuid(self, member: str) -> str:
        result = self._mdadm("--examine", "--export", member)
        if match := re.search(r"(?m)^MD_UUID=(\S+)$", result.stdout):
            return match[1]
        raise result.fault(Fault, "array_failed", f"mdadm gives no UUID for {member}")

    def _mdadm(self, *args: str) -> Result:
        result = self._runner.run(["mdadm", *args])
        if not result.ok:
            # udev opens each new device for a moment.
            is_busy = re.search(r"busy|exclusive access", result.output)
            raise result.fault(PassingFault if is_busy else Fault, "array_failed")
        return result


def _names(entry: str, word: str) -> bool:
    return entry.startswith("ARRAY") and word.lower() in entry.lower().split()
