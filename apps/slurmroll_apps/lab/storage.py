"""The lab's stand-ins for EBS, EFS and the NFS server."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from slurmroll.cluster.files import write_atomically
from slurmroll_apps.lab import headnode
from slurmroll_apps.lab.cache import run_outside
from slurmroll_apps.lab.machine import PROGRAMS

if TYPE_CHECKING:
    from slurmroll_apps.lab.lab import Lab

_VOLUME_BYTES = 32 * 2**20


class LabStorage:
    """Mounts exist only inside the lab: reach their files by `lab.run` or `lab.inside(path)`.

    Choose mount directories under `lab.directory`, since the directory itself is made on this
    machine's disk. A node sees the mounts that the head node had when the node booted.

    EFS needs no setting up: any id mounts, and keeps its files until the lab stops.

    EBS needs `lab.use_aws`. A volume that EC2 says is attached to the head node then appears in
    the site's `volume_dir`, and vanishes when it is detached. It is blank unless `create_volume`
    made it otherwise, and keeps its files for good. There is no RAID, NFS or Lustre.
    """

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._images = lab.directory / "volumes"

    def create_volume(self, volume_id: str, files: Mapping[str, str] | None = None) -> Path:
        """Its image, made before it is first attached. With `files`, even none, it holds ext4."""
        self._images.mkdir(exist_ok=True)
        image = self._images / volume_id
        with image.open("xb") as file:
            file.truncate(_VOLUME_BYTES)
        if files is not None:
            with tempfile.TemporaryDirectory() as content:
                headnode.write_files({Path(content, name): text for name, text in files.items()})
                run_outside("mkfs.ext4", "-q", "-d", content, str(image))
        return image

    def attached(self) -> set[str]:
        return {link.name for link in self._lab.inside(self._lab.site.storage.volume_dir).iterdir()}

    def exports(self) -> list[str]:
        """What the NFS server has loaded, as `DIRECTORY CLIENT(OPTIONS)`."""
        return self._lab.run("exportfs", "-s").splitlines()

    def set_efs_reachable(self, file_system_id: str, reachable: bool) -> None:
        """While it is not, mounting it fails as with a file system that is still being made."""
        mark = self._lab.inside(f"/run/lab/efs/{file_system_id}.unreachable")
        if reachable:
            mark.unlink(missing_ok=True)
        else:
            mark.touch()

    def follow(self, endpoint: str, instance_id: str) -> None:
        subject = self._lab.inside("/run/lab/ec2")
        is_followed = subject.exists()
        write_atomically(subject, f"{endpoint} {instance_id}".encode())
        if not is_followed:
            self._images.mkdir(exist_ok=True)
            places = (self._images, self._lab.site.storage.volume_dir, str(_VOLUME_BYTES))
            with (self._lab.directory / "log/ebs.out").open("ab") as log:
                program = (sys.executable, "-I", "-S", PROGRAMS / "ebs.py", *places)
                self._lab.spawn(program, stdout=log, stderr=log)
