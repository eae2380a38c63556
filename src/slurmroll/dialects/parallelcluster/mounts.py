"""How each type of storage is mounted."""

from slurmroll.dialects.parallelcluster.schema.cluster import Config
from slurmroll.dialects.parallelcluster.schema.storage import EfsSettings, Storage, directory
from slurmroll.dialects.parallelcluster.storage_data import Address, StorageData
from slurmroll.revision import Mount, Volume

_LUSTRE = "defaults,_netdev,flock,user_xattr,noatime,noauto,x-systemd.automount"
_FSX_MOUNTS = {
    "FsxLustre": ("lustre", _LUSTRE),
    "FileCache": ("lustre", f"{_LUSTRE},x-systemd.requires=network.service"),
    "FsxOntap": ("nfs", "defaults"),
    "FsxOpenZfs": ("nfs", "nfsvers=4.2"),
}


def mounts(config: Config, storage: StorageData) -> dict[str, Mount]:
    """By the item's name. Storage whose address is not known is left out."""
    return {
        item.name: _mount(item, address)
        for item in config.shared_storage
        if item.storage_type and (address := storage.address(item, config.region))
    }


def _mount(item: Storage, address: Address) -> Mount:
    source, volume = ",".join(address.ids), None
    if item.storage_type == "Ebs":
        volume = Volume(ids=address.ids, raid_level=item.raid.level if item.raid else None)
        fstype, options = "ext4", "defaults,nofail,_netdev" if item.raid else "_netdev"
    elif item.storage_type == "Efs":
        source, fstype, options = f"{source}:/", "efs", _efs_options(item.efs_settings)
    else:
        fstype, options = _FSX_MOUNTS[str(item.storage_type)]
        network = "@tcp" if fstype == "lustre" else ""
        source = f"{address.dns_name}{network}:{directory(address.path)}"
    return Mount(
        source=source,
        directory=item.directory,
        fstype=fstype,
        options=options,
        volume=volume,
        exported=volume is not None,
    )


def _efs_options(settings: EfsSettings | None) -> str:
    options = "_netdev,noresvport"
    if settings and settings.encryption_in_transit:
        options += ",tls"
        if settings.iam_authorization:
            options += ",iam"
        if settings.access_point_id:
            options += f",accesspoint={settings.access_point_id}"
    return options
