"""ParallelCluster's record of where each item of `SharedStorage` is."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from slurmroll.dialects.parallelcluster.schema.base import matching
from slurmroll.dialects.parallelcluster.schema.storage import AwsId, Storage, directory
from slurmroll.documents.models import load_model
from slurmroll.documents.yaml_reader import read_yaml
from slurmroll.revision import Document

FSX_KINDS = {
    "FsxLustre": "LUSTRE",
    "FileCache": "FILECACHE",
    "FsxOntap": "ONTAP",
    "FsxOpenZfs": "OPENZFS",
}

_DnsName = Annotated[str, matching(r"([A-Za-z0-9][A-Za-z0-9.-]*)?", "a DNS name")]
_RemotePath = Annotated[
    str, matching(r"[A-Za-z0-9_./:@+=-]*", "a path of A-Z, a-z, 0-9 and _./:@+=-")
]
_FsxKind = Annotated[
    str,
    AfterValidator(str.upper),
    matching("|".join(["", *FSX_KINDS.values()]), f"one of {', '.join(FSX_KINDS.values())}"),
]
_Ids = Annotated[
    tuple[AwsId, ...],
    BeforeValidator(lambda ids: ids.replace(" ", "").split(",") if isinstance(ids, str) else ids),
]


class Address(NamedTuple):
    """All that it takes to mount an item. Only FSx has a name and a path."""

    ids: tuple[str, ...]
    dns_name: str = ""
    path: str = ""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class _Ebs(_Record):
    volume_id: AwsId
    mount_dir: str


class _Raid(_Record):
    raid_vol_array: _Ids
    raid_shared_dir: str


class _Efs(_Record):
    efs_fs_id: AwsId
    mount_dir: str


class _Fsx(_Record):
    fsx_fs_id: AwsId
    mount_dir: str
    fsx_fs_type: _FsxKind = ""
    fsx_dns_name: _DnsName = ""
    fsx_mount_name: _RemotePath = ""
    fsx_volume_junction_path: _RemotePath = ""

    def address(self, item: Storage, region: str | None) -> Address | None:
        host = self.fsx_dns_name or _usual_dns_name(self.fsx_fs_id, region)
        path = self.fsx_volume_junction_path if _is_nfs(item) else self.fsx_mount_name
        fits = self._describes(item) and self.fsx_fs_type in ("", FSX_KINDS[str(item.storage_type)])
        return Address((self.fsx_fs_id,), host, path) if fits and host and path else None

    def _describes(self, item: Storage) -> bool:
        # A record may name a volume's file system instead, which many volumes share.
        if not item.existing_id or (_is_nfs(item) and self.fsx_fs_id.startswith("fs-")):
            return directory(self.mount_dir) == item.directory
        return self.fsx_fs_id == item.existing_id


class StorageData(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    ebs: tuple[_Ebs, ...] = ()
    raid: tuple[_Raid, ...] = ()
    efs: tuple[_Efs, ...] = ()
    fsx: tuple[_Fsx, ...] = ()

    def address(self, item: Storage, region: str | None) -> Address | None:
        """An id in the configuration counts for more than any record."""
        if item.storage_type in FSX_KINDS:
            return next(filter(None, (fsx.address(item, region) for fsx in self.fsx)), None)
        if item.raid:
            recorded = {
                directory(raid.raid_shared_dir): raid.raid_vol_array
                for raid in self.raid
                if len(raid.raid_vol_array) == item.raid.number_of_volumes
            }
        elif item.existing_id:
            return Address((item.existing_id,))
        elif item.storage_type == "Ebs":
            recorded = {directory(ebs.mount_dir): (ebs.volume_id,) for ebs in self.ebs}
        else:
            recorded = {directory(efs.mount_dir): (efs.efs_fs_id,) for efs in self.efs}
        return Address(recorded[item.directory]) if item.directory in recorded else None


@lru_cache(maxsize=4)
def read_storage_data(document: Document | None) -> StorageData:
    """Raises `Refused`."""
    return load_model(StorageData, read_yaml(document)) if document else StorageData()


def write_storage_data(addresses: Mapping[Storage, Address | None]) -> Document:
    lists: dict[str, list[dict[str, Any]]] = {name: [] for name in StorageData.model_fields}
    for item, address in addresses.items():
        if address:
            name, record = _record(item, address)
            lists[name].append(record)
    return Document(name="resolved storage data", text=yaml.safe_dump(lists))


def _record(item: Storage, address: Address) -> tuple[str, dict[str, Any]]:
    ids = ",".join(address.ids)
    if item.raid:
        level = item.raid.type
        return "raid", {
            "raid_shared_dir": item.directory,
            "raid_type": level,
            "raid_vol_array": ids,
        }
    if item.storage_type == "Ebs":
        return "ebs", {"mount_dir": item.directory, "volume_id": ids}
    if item.storage_type == "Efs":
        return "efs", {"mount_dir": item.directory, "efs_fs_id": ids}
    return "fsx", {
        "mount_dir": item.directory,
        "fsx_fs_id": ids,
        "fsx_fs_type": FSX_KINDS[str(item.storage_type)],
        "fsx_dns_name": address.dns_name,
        "fsx_volume_junction_path" if _is_nfs(item) else "fsx_mount_name": address.path,
    }


def _is_nfs(item: Storage) -> bool:
    return item.storage_type in ("FsxOntap", "FsxOpenZfs")


def _usual_dns_name(storage_id: str, region: str | None) -> str | None:
    # The isolated regions have domains of their own.
    if not region or region.startswith("us-iso") or not storage_id.startswith("fs-"):
        return None
    return f"{storage_id}.fsx.{region}.amazonaws.com"
