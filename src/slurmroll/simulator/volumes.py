"""EBS volumes, and the arrays made of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from slurmroll.errors import Fault
from slurmroll.revision import Volume

if TYPE_CHECKING:
    from slurmroll.simulator.world import World


@dataclass
class Disk:
    """An array's file system is noted on each of its members."""

    fstype: str | None = None
    other_content: str | None = None  # such as LVM2_member: neither blank nor to be mounted
    array: frozenset[str] = frozenset()  # the members of the array that it belongs to
    attached_from: float | None = None
    formats: int = 0

    @property
    def is_blank(self) -> bool:
        return not (self.fstype or self.other_content or self.array)


class Volumes:
    def __init__(self, world: World) -> None:
        self._world = world
        self.disks: dict[str, Disk] = {}
        self.endangered: list[str] = []
        self._assembled: set[frozenset[str]] = set()

    def device(self, volume: Volume) -> str | None:
        if volume.raid_level is not None:
            members = frozenset(volume.ids)
            return _array_device(members) if members in self._assembled else None
        return f"/dev/{volume.ids[0]}" if self._has_arrived(volume.ids[0]) else None

    def attach(self, volume: Volume) -> None:
        for volume_id in volume.ids:
            if volume_id not in self.disks:
                raise Fault("volume_missing", f"the volume {volume_id} does not exist")
            disk = self.disks[volume_id]
            if disk.attached_from is None:
                disk.attached_from = self._world.timeline.now + self._world.delays.volume_attach
        if volume.raid_level is not None and all(map(self._has_arrived, volume.ids)):
            self._assemble(frozenset(volume.ids))

    def place(self, volume: Volume, fstype: str) -> str:
        """As if it had been attached and formatted long ago. Returns the source to mount it by."""
        array = frozenset(volume.ids if volume.raid_level is not None else ())
        for volume_id in volume.ids:
            self.disks[volume_id] = Disk(fstype, array=array, attached_from=0)
        if array:
            self._assembled.add(array)
        return _source(self.device(volume) or "")

    def file_system(self, device: str) -> tuple[str, str] | None:
        disk = self._disks_of(device)[0]
        is_member = disk.array and device != _array_device(disk.array)
        if content := "linux_raid_member" if is_member else disk.other_content:
            raise Fault("volume_not_mountable", f"{device} holds {content}, not a file system")
        return (_source(device), disk.fstype) if disk.fstype else None

    def format(self, device: str, fstype: str) -> None:
        disks = self._disks_of(device)
        is_new_array = device == _array_device(disks[0].array) and not disks[0].fstype
        if not (disks[0].is_blank or is_new_array):
            self.endangered.append(f"format {device}")
            raise Fault("volume_not_blank", f"{device} is not blank, so it is not formatted")
        for disk in disks:
            disk.fstype = fstype
            disk.formats += 1

    def is_attached(self, volume: Volume) -> bool:
        return any(disk.attached_from is not None for disk in self._known(volume))

    def detach(self, volume: Volume) -> None:
        device = self.device(volume)
        if device and (directory := self._world.storage.directory_of(device)):
            self.endangered.append(f"detach {device}")
            raise Fault("volume_in_use", f"{device} is still mounted at {directory}")
        self._assembled.discard(frozenset(volume.ids))
        for disk in self._known(volume):
            disk.attached_from = None

    def device_holding(self, source: str) -> str | None:
        holders = (device for device, disks in self._devices().items() if disks[0].fstype)
        return next((device for device in holders if source in (device, _source(device))), None)

    def _assemble(self, members: frozenset[str]) -> None:
        disks = [self.disks[volume_id] for volume_id in members]
        if all(disk.is_blank for disk in disks):
            for disk in disks:
                disk.array = members
        if any(disk.array != members for disk in disks):
            names = ", ".join(sorted(members))
            raise Fault("volume_not_blank", f"{names} are neither all blank nor one array")
        self._assembled.add(members)

    def _known(self, volume: Volume) -> list[Disk]:
        return [self.disks[volume_id] for volume_id in volume.ids if volume_id in self.disks]

    def _has_arrived(self, volume_id: str) -> bool:
        since = self.disks.get(volume_id, Disk()).attached_from
        return since is not None and since <= self._world.timeline.now

    def _devices(self) -> dict[str, list[Disk]]:
        single = {f"/dev/{i}": [disk] for i, disk in self.disks.items() if self._has_arrived(i)}
        return single | {
            _array_device(ids): [self.disks[i] for i in ids] for ids in self._assembled
        }

    def _disks_of(self, device: str) -> list[Disk]:
        if disks := self._devices().get(device):
            return disks
        raise Fault("volume_unreadable", f"there is no device {device}")


def _array_device(members: frozenset[str]) -> str:
    return f"/dev/md-{min(members, default='')}"


def _source(device: str) -> str:
    return f"UUID=of-{device.removeprefix('/dev/')}"
