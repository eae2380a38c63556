"""EBS volumes on this machine."""

import re

from slurmroll import aws
from slurmroll.cluster.arrays import Arrays
from slurmroll.cluster.commands import Runner
from slurmroll.cluster.devices import Devices, describe
from slurmroll.cluster.interface import Files
from slurmroll.cluster.private_mounts import privately
from slurmroll.errors import Fault
from slurmroll.revision import Volume
from slurmroll.site.model import Site

# One program, which goes on if the worker dies: nothing may open up the root later.
_FORMAT = """
type=$1 device=$2
shift 2
"mkfs.$type" "$@" "$device"
mount --types "$type" --source "$device" --target /mnt
chmod 1777 /mnt
umount /mnt
"""


class RealVolumes:
    def __init__(self, site: Site, runner: Runner, files: Files) -> None:
        self._site = site
        self._runner = runner
        self._devices = Devices(runner)
        self._arrays = Arrays(site, runner, files)

    def device(self, volume: Volume) -> str | None:
        disks = list(self._disks(volume).values())
        if len(disks) < len(volume.ids):
            return None
        if volume.raid_level is not None:
            return self._arrays.running(disks)
        partitions = [p.device for p in self._devices.layers(disks[0]) if p.kind == "part"]
        return min(partitions, key=lambda name: (len(name), name), default=disks[0])

    def attach(self, volume: Volume) -> None:
        disks = self._disks(volume)
        for volume_id in volume.ids:
            if volume_id not in disks:
                aws.attach_volume(self._site, volume_id)
        if volume.raid_level is not None and len(disks) == len(volume.ids):
            self._arrays.start(min(volume.ids), volume.raid_level, list(disks.values()))

    def file_system(self, device: str) -> tuple[str, str] | None:
        signature = self._devices.signature(device)
        if not signature:
            return None
        if signature.get("USAGE") != "filesystem" or "UUID" not in signature:
            message = f"{device} holds {describe(signature)}, not a file system"
            raise Fault("volume_not_mountable", message)
        if twins := set(self._devices.with_uuid(signature["UUID"])) - {device}:
            raise Fault(
                "volume_not_mountable",
                f"{device} has the UUID of {', '.join(sorted(twins))}, as copies of one snapshot "
                "do, so either might be mounted; give it its own with tune2fs or xfs_admin",
            )
        return f"UUID={signature['UUID']}", signature["TYPE"]

    def format(self, device: str, fstype: str) -> None:
        if signature := self._devices.signature(device):
            message = (
                f"{device} is not blank, so it is not formatted: it holds {describe(signature)}"
            )
            raise Fault("volume_not_blank", message)
        # Older versions would ask whether a whole disk is meant.
        options = ["-F"] if re.fullmatch(r"ext\d", fstype) else []
        command = privately(_FORMAT, fstype, device, *options)
        result = self._runner.run(command, timeout=self._site.timing.storage)
        if not result.ok:
            raise result.fault(Fault, "format_failed", f"cannot format {device}: {result.stderr}")

    def is_attached(self, volume: Volume) -> bool:
        return bool(self._disks(volume)) or any(
            aws.volume_is_attached(self._site, volume_id) for volume_id in volume.ids
        )

    def detach(self, volume: Volume) -> None:
        # Those that EC2 has let go of may vanish under us.
        held = [i for i in volume.ids if aws.volume_is_attached(self._site, i)]
        disks = [disk for volume_id, disk in self._disks(volume).items() if volume_id in held]
        for layer in (layer for disk in disks for layer in self._devices.layers(disk)):
            if layer.mounted_at:
                raise Fault(
                    "volume_in_use", f"{layer.device} is still mounted at {layer.mounted_at}"
                )
        if volume.raid_level is not None:
            self._arrays.stop(disks)
        for volume_id in held:
            aws.detach_volume(self._site, volume_id)

    def _disks(self, volume: Volume) -> dict[str, str]:
        """By id, those that have appeared."""
        links = (self._site.storage.volume_dir / volume_id for volume_id in volume.ids)
        return {link.name: str(link.resolve()) for link in links if link.exists()}
