"""The items of `SharedStorage`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from slurmroll.dialects.parallelcluster.schema.base import Count, Section, Texts, matching
from slurmroll.dialects.parallelcluster.schema.machines import Volume

AwsId = Annotated[str, matching(r"[a-z]+-[0-9A-Za-z]+", "an AWS id, such as fs-0123abcd")]
ChunkSize = Annotated[int, Field(ge=1, le=512_000)]


def _deleted_unless(given: dict[str, Any], id_key: str) -> dict[str, Any]:
    return {} if id_key in given else {"DeletionPolicy": "Delete"}


class Raid(Section):
    required = ("type",)
    type: Annotated[int, Field(ge=0, le=1)] = 0
    number_of_volumes: Annotated[int, Field(ge=2, le=5)] = 2

    @property
    def level(self) -> Literal[0, 1]:
        return 1 if self.type else 0


class EbsSettings(Volume):
    size: Count = 40
    kms_key_id: str | None = None
    snapshot_id: str | None = None
    volume_id: AwsId | None = None
    raid: Raid | None = None
    deletion_policy: Literal["Delete", "Retain", "Snapshot"] | None = None

    @classmethod
    def implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        return super().implied(given) | _deleted_unless(given, "VolumeId")


class EfsSettings(Section):
    file_system_id: AwsId | None = None
    access_point_id: AwsId | None = None
    encryption_in_transit: bool = False
    iam_authorization: bool = False
    encrypted: bool = False
    kms_key_id: str | None = None
    performance_mode: Literal["generalPurpose", "maxIO"] = "generalPurpose"
    throughput_mode: Literal["provisioned", "bursting", "elastic"] = "bursting"
    provisioned_throughput: Annotated[int, Field(ge=1, le=1024)] | None = None
    deletion_policy: Literal["Delete", "Retain"] | None = None

    @classmethod
    def implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        return _deleted_unless(given, "FileSystemId")


class Association(Section):
    required = ("name", "data_repository_path", "file_system_path")
    name: str = ""
    data_repository_path: str = ""
    file_system_path: str = ""
    batch_import_meta_data_on_create: bool = False
    imported_file_chunk_size: ChunkSize = 1024
    auto_export_policy: Texts = ()
    auto_import_policy: Texts = ()


class LustreSettings(Section):
    file_system_id: AwsId | None = None
    storage_capacity: Count | None = None
    deployment_type: Literal["SCRATCH_1", "SCRATCH_2", "PERSISTENT_1", "PERSISTENT_2"] | None = None
    imported_file_chunk_size: ChunkSize | None = None
    export_path: str | None = None
    import_path: str | None = None
    weekly_maintenance_start_time: str | None = None
    automatic_backup_retention_days: Annotated[int, Field(ge=0, le=90)] | None = None
    daily_automatic_backup_start_time: str | None = None
    copy_tags_to_backups: bool | None = None
    per_unit_storage_throughput: Count | None = None
    backup_id: str | None = None
    kms_key_id: str | None = None
    auto_import_policy: Literal["NEW", "NEW_CHANGED", "NEW_CHANGED_DELETED"] | None = None
    drive_cache_type: Literal["READ"] | None = None
    data_compression_type: Literal["LZ4"] | None = None
    storage_type: Literal["HDD", "SSD"] | None = None
    deletion_policy: Literal["Delete", "Retain"] | None = None
    data_repository_associations: tuple[Association, ...] = ()

    @classmethod
    def implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        fresh = not given.keys() & {"FileSystemId", "BackupId"}
        deployment = {"DeploymentType": "SCRATCH_2"} if fresh else {}
        return deployment | _deleted_unless(given, "FileSystemId")


class FsxVolumeSettings(Section):
    required = ("volume_id",)
    volume_id: AwsId | None = None


class FileCacheSettings(Section):
    required = ("file_cache_id",)
    file_cache_id: AwsId | None = None


class Storage(Section):
    required = ("name", "mount_dir", "storage_type")
    name: str = ""
    mount_dir: str = ""
    storage_type: (
        Literal["Ebs", "Efs", "FsxLustre", "FsxOntap", "FsxOpenZfs", "FileCache"] | None
    ) = None
    ebs_settings: EbsSettings | None = None
    efs_settings: EfsSettings | None = None
    fsx_lustre_settings: LustreSettings | None = None
    fsx_ontap_settings: FsxVolumeSettings | None = None
    fsx_open_zfs_settings: FsxVolumeSettings | None = None
    file_cache_settings: FileCacheSettings | None = None

    @classmethod
    def implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        kind = given.get("StorageType")
        known = kind in ("Ebs", "Efs", "FsxLustre", "FsxOntap", "FsxOpenZfs", "FileCache")
        return {f"{kind}Settings": {}} if known else {}

    @property
    def directory(self) -> str:
        return directory(self.mount_dir)

    @property
    def raid(self) -> Raid | None:
        return self.ebs_settings.raid if self.ebs_settings else None

    @property
    def is_created_by_cluster(self) -> bool:
        return self.storage_type in ("Ebs", "Efs", "FsxLustre") and not self.existing_id

    @property
    def existing_id(self) -> str | None:
        """The id of storage that was there before the cluster."""
        if file_system := self.efs_settings or self.fsx_lustre_settings:
            return file_system.file_system_id
        if volume := self.ebs_settings or self.fsx_ontap_settings or self.fsx_open_zfs_settings:
            return volume.volume_id
        return self.file_cache_settings.file_cache_id if self.file_cache_settings else None


def directory(mount_dir: str) -> str:
    return "/" + mount_dir.removeprefix("/")
