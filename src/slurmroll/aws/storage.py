"""Where FSx storage is mounted from, and what the cluster's stack has created."""

from typing import Any, NamedTuple

from slurmroll.aws import identity
from slurmroll.aws.session import NOT_FOUND, calling
from slurmroll.errors import Fault, PassingFault
from slurmroll.site.model import Site


class FsxAddress(NamedTuple):
    kind: str  # LUSTRE, FILECACHE, ONTAP or OPENZFS
    dns_name: str
    path: str  # Lustre's mount name, or a volume's path


def fsx_address(site: Site, storage_id: str) -> FsxAddress:
    """Of a Lustre file system (fs-), a file cache (fc-), or an ONTAP or OpenZFS volume (fsvol-)."""
    look_up = {"fsvol": _volume, "fc": _cache}.get(storage_id.partition("-")[0], _lustre)
    with calling(site, "fsx", f"look up {storage_id}") as fsx:
        try:
            return look_up(fsx, storage_id)
        except IndexError:
            raise Fault(NOT_FOUND, f"FSx has no {storage_id}") from None
        except KeyError as error:
            message = f"FSx gives no {error.args[0]} for {storage_id}; it may not be ready yet"
            raise PassingFault("storage_not_ready", message) from None


def stack_resource(site: Site, logical_id: str) -> str | None:
    """The id of a resource of the cluster's stack. None unless both exist."""
    stack = identity.stack_name(site)
    try:
        # A head node's own role may describe a resource of its stack, but not list them.
        with calling(site, "cloudformation", f"look up {logical_id} in the stack {stack}") as api:
            found = api.describe_stack_resource(StackName=stack, LogicalResourceId=logical_id)
    except Fault as fault:
        if fault.code == NOT_FOUND:
            return None
        raise
    detail = found["StackResourceDetail"]
    unusable = detail["ResourceStatus"].startswith(("DELETE", "CREATE_FAILED"))
    return None if unusable else detail.get("PhysicalResourceId") or None


def _lustre(fsx: Any, file_system_id: str) -> FsxAddress:
    found = fsx.describe_file_systems(FileSystemIds=[file_system_id])["FileSystems"][0]
    if (kind := found["FileSystemType"]) != "LUSTRE":
        raise Fault("wrong_storage_type", f"{file_system_id} is FSx for {kind}, not for Lustre")
    return FsxAddress(kind, found["DNSName"], found["LustreConfiguration"]["MountName"])


def _cache(fsx: Any, cache_id: str) -> FsxAddress:
    found = fsx.describe_file_caches(FileCacheIds=[cache_id])["FileCaches"][0]
    return FsxAddress("FILECACHE", found["DNSName"], found["LustreConfiguration"]["MountName"])


def _volume(fsx: Any, volume_id: str) -> FsxAddress:
    volume = fsx.describe_volumes(VolumeIds=[volume_id])["Volumes"][0]
    if volume["VolumeType"] == "OPENZFS":
        found = fsx.describe_file_systems(FileSystemIds=[volume["FileSystemId"]])["FileSystems"][0]
        return FsxAddress("OPENZFS", found["DNSName"], volume["OpenZFSConfiguration"]["VolumePath"])
    ontap = volume["OntapConfiguration"]
    machine = fsx.describe_storage_virtual_machines(
        StorageVirtualMachineIds=[ontap["StorageVirtualMachineId"]]
    )["StorageVirtualMachines"][0]
    return FsxAddress("ONTAP", machine["Endpoints"]["Nfs"]["DNSName"], ontap["JunctionPath"])
