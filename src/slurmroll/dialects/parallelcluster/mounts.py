"""The head node's record of its storage, and the mounts that follow from it."""

from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict

from slurmroll.dialects.parallelcluster.schema.base import matching
from slurmroll.dialects.parallelcluster.schema.storage import AwsId, Storage, directory
from slurmroll.documents.models import load_model
from slurmroll.documents.yaml_reader import read_yaml
from slurmroll.revision import Document, Mount

_LUSTRE = "defaults,_netdev,flock,user_xattr,noatime,noauto,x-systemd.automount"
_FSX_MOUNTS = {
    "FsxLustre": ("lustre", _LUSTRE),
    "FileCache": ("lustre", f"{_LUSTRE},x-systemd.requires=network.service"),
    "FsxOntap": ("nfs", "defaults"),
    "FsxOpenZfs": ("nfs", "nfsvers=4.2"),
}

_DnsName = Annotated[str, matching(r"([A-Za-z0-9][A-Za-z0-9.-]*)?", "a DNS name")]
_RemotePath = Annotated[
    str, matching(r"[A-Za-z0-9_./:@+=-]*", "a path of A-Z, a-z, 0-9 and _./:@+=-")
]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    mount_dir: str

    def describes(self, item: Storage, recorded_id: str | None) -> bool:
        """The id counts too, since the data may have been carried over from an earlier revision."""
        same_id = recorded_id is None or item.existing_id in (None, recorded_id)
        return same_id and directory(self.mount_dir) == item.directory


class _Ebs(_Record):
    volume_id: AwsId


class _Efs(_Record):
    efs_fs_id: AwsId


class _Fsx(_Record):
    fsx_fs_id: AwsId
    fsx_dns_name: _DnsName = ""
    fsx_mount_name: _RemotePath = ""
    fsx_volume_junction_path: _RemotePath = ""


class StorageData(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    ebs: tuple[_Ebs, ...] = ()
    raid: Any = None
    efs: tuple[_Efs, ...] = ()
    fsx: tuple[_Fsx, ...] = ()

    def volume_id(self, item: Storage) -> str | None:
        recorded = (ebs.volume_id for ebs in self.ebs if ebs.describes(item, ebs.volume_id))
        return item.existing_id or next(recorded, None)

    def mount(self, item: Storage, region: str | None) -> Mount | None:
        """None for storage that must be attached first, or whose address is not known."""
        if item.storage_type == "Efs":
            return self._efs_mount(item)
        if item.storage_type not in _FSX_MOUNTS:
            return None
        fstype, options = _FSX_MOUNTS[item.storage_type]
        lustre = fstype == "lustre"
        for fsx in self.fsx:
            # For the NFS types the configuration names a volume, and the record a file system.
            if not fsx.describes(item, fsx.fsx_fs_id if lustre else None):
                continue
            host = fsx.fsx_dns_name or _usual_dns_name(fsx.fsx_fs_id, region)
            path = fsx.fsx_mount_name if lustre else fsx.fsx_volume_junction_path
            if host and path:
                source = f"{host}{'@tcp' if lustre else ''}:{directory(path)}"
                return Mount(
                    source=source, directory=item.directory, fstype=fstype, options=options
                )
        return None

    def _efs_mount(self, item: Storage) -> Mount | None:
        recorded = (efs.efs_fs_id for efs in self.efs if efs.describes(item, efs.efs_fs_id))
        file_system = item.existing_id or next(recorded, None)
        if not file_system or not (settings := item.efs_settings):
            return None
        options = "_netdev,noresvport"
        if settings.encryption_in_transit:
            options += ",tls"
            if settings.iam_authorization:
                options += ",iam"
            if settings.access_point_id:
                options += f",accesspoint={settings.access_point_id}"
        source = f"{file_system}:/"
        return Mount(source=source, directory=item.directory, fstype="efs", options=options)


@lru_cache(maxsize=4)
def read_storage_data(document: Document | None) -> StorageData:
    """Raises `Refused`."""
    return load_model(StorageData, read_yaml(document)) if document else StorageData()


def _usual_dns_name(file_system: str, region: str | None) -> str | None:
    # The isolated regions have domains of their own.
    if not region or region.startswith("us-iso"):
        return None
    return f"{file_system}.fsx.{region}.amazonaws.com"
