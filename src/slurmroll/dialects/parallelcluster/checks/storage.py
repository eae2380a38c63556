"""`SharedStorage`."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

from pydantic.alias_generators import to_pascal

from slurmroll.dialects.parallelcluster.schema.storage import Storage
from slurmroll.dialects.parallelcluster.source import Source
from slurmroll.documents.tree import KeyPath, quote
from slurmroll.findings import Finding

_RESERVED = re.compile(
    r"/(bin|boot|dev|etc|lib|lib64|media|mnt|opt|proc|root|run|sbin|srv|sys|tmp|usr|var|NONE"
    r"|opt/(slurm|intel|parallelcluster(/shared|/shared_login_nodes)?))"
)
_MAX_DIRECTORY_LENGTH = 4095
_LIMITS = {
    "EBS volumes": 5,
    "new EFS file systems": 1,
    "new FSx file systems": 1,
    "new RAID arrays": 1,
    "existing EFS file systems": 20,
    "existing FSx file systems": 20,
    "existing RAID arrays": 0,
}


def check(source: Source) -> Iterator[Finding]:
    finding = source.tree.finding
    items = source.config.shared_storage
    for kind, count in Counter(_kind(item) for item in items if item.storage_type).items():
        if count > _LIMITS[kind]:
            message = f"has {count} {kind}; a cluster may have {_LIMITS[kind]}"
            yield source.launch_fault(("SharedStorage",), "too_many", message)
    owners = {item.directory: item for item in reversed(items)}
    for path, item in source.storage():
        if item.name == "default" or not re.fullmatch(r"[A-Za-z0-9_+=.:@/-]{0,30}", item.name):
            message = (
                f"the name {quote(item.name)} must be at most 30 letters, digits and _+-=.:@/, "
                "and not 'default'"
            )
            yield finding((*path, "Name"), "bad_name", message)
        if item.mount_dir and (fault := _directory_fault(item, owners)):
            yield finding((*path, "MountDir"), "mount_dir", f"{quote(item.mount_dir)} {fault}")
        if item.storage_type:
            yield from _settings(source, path, item)


def _kind(item: Storage) -> str:
    age = "existing" if item.existing_id else "new"
    if item.ebs_settings:
        return f"{age} RAID arrays" if item.ebs_settings.raid else "EBS volumes"
    return f"{age} {'EFS' if item.efs_settings else 'FSx'} file systems"


def _directory_fault(item: Storage, owners: dict[str, Storage]) -> str | None:
    directory = item.directory
    if not directory.isprintable() or "\\" in directory:
        return "holds a backslash or a control character"
    if "," in directory and item.ebs_settings:
        return "holds a comma, at which cfnconfig's list of directories would split it"
    if len(directory) > _MAX_DIRECTORY_LENGTH:
        return "is too long for a path"
    if not re.fullmatch(r"(/[^/.][^/]*)+", directory):
        return "must not end with /, or have a part that is empty or starts with a dot"
    if _RESERVED.fullmatch(directory):
        return "is reserved"
    if owners[directory] is not item:
        return f"is also the directory of {quote(owners[directory].name)}"
    for parent in map(str, PurePosixPath(directory).parents):
        if parent in owners and owners[parent].mount_dir:
            return f"lies inside the directory of {quote(owners[parent].name)}"
    return None


def _settings(source: Source, path: KeyPath, item: Storage) -> Iterator[Finding]:
    finding = source.tree.finding
    for key in sorted(map(to_pascal, item.model_fields_set)):
        if key.endswith("Settings") and key != f"{item.storage_type}Settings":
            message = f"does not go with StorageType {item.storage_type}"
            yield finding((*path, key), "storage_settings", message)
    efs, path = item.efs_settings, (*path, "EfsSettings")
    if not efs or path in source.rejected:
        return
    for key, given, needed, present in (
        (
            "IamAuthorization",
            efs.iam_authorization,
            "EncryptionInTransit",
            efs.encryption_in_transit,
        ),
        ("AccessPointId", efs.access_point_id, "EncryptionInTransit", efs.encryption_in_transit),
        ("AccessPointId", efs.access_point_id, "FileSystemId", efs.file_system_id),
    ):
        if given and not present:
            yield finding((*path, key), "storage_settings", f"needs {needed}")
