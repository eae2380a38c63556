import json
import sys
from contextlib import nullcontext

import pytest
from botocore.stub import Stubber

from slurmroll import dialects
from slurmroll.aws.session import calling
from slurmroll.errors import Refused
from tests.dialects.configs import EBS, EFS, GONE, LUSTRE, SETTINGS, inputs, site, storage
from tests.support.aws import ZONE

CUSTOM = f"{SETTINGS}.CustomSlurmSettings"
ARRAY = EBS | {"Name": "array", "MountDir": "/r", "EbsSettings": {"Raid": {"Type": 0}}}
APPS_DATA = {"ebs": [{"volume_id": "vol-1", "mount_dir": "/apps"}]}


@pytest.fixture
def no_boto3(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)


def sources(given, earlier=None):
    resolved = dialects.resolve(given, site(), earlier)
    assert dialects.resolve(resolved, site(), resolved) == resolved
    return {mount.directory: mount.source for mount in dialects.render(resolved, site()).mounts}


def test_the_settings_file_is_fetched_every_time_and_dropped_with_its_key(moto):
    url = moto.upload("A=1", key="a;$(b)`c`.conf")
    given = inputs({CUSTOM: GONE, f"{CUSTOM}IncludeFile": url})
    first = dialects.resolve(given, site(), None)
    moto.upload("A=2", key="a;$(b)`c`.conf")

    second = dialects.resolve(first, site(), first)

    assert (first.include_file.text, second.include_file.text) == ("A=1", "A=2")
    without = second.model_copy(update={"config": inputs().config})
    assert dialects.resolve(without, site(), second).include_file is None


def test_ids_in_the_configuration_or_the_data_need_no_aws(no_boto3):
    volume = EBS | {"Name": "v", "MountDir": "/v", "EbsSettings": {"VolumeId": "vol-2"}}
    given = inputs(storage(EFS, EBS, volume), storage_data=APPS_DATA)
    assert dialects.resolve(given, site(), inputs()) == given


def test_storage_that_the_cluster_created_is_found_in_its_stack(moto):
    names = ["EBS8025087a9e2e8d0e", "RAID19edc1210777ba4dVolume0", "RAID19edc1210777ba4dVolume1"]
    volume = {"Type": "AWS::EC2::Volume", "Properties": {"Size": 1, "AvailabilityZone": ZONE}}
    stacks = moto.client("cloudformation")
    template = json.dumps({"Resources": dict.fromkeys(names, volume)})
    stacks.create_stack(StackName="my-lab", TemplateBody=template)
    ids = {
        item["LogicalResourceId"]: item["PhysicalResourceId"]
        for item in stacks.describe_stack_resources(StackName="my-lab")["StackResources"]
    }
    absent = EBS | {"Name": "absent", "MountDir": "/absent"}

    assert sources(inputs(storage(EBS, ARRAY, absent)), inputs()) == {
        "/apps": ids[names[0]],
        "/r": f"{ids[names[1]]},{ids[names[2]]}",
    }


def test_carried_over_data_follows_an_item_to_its_new_directory(no_boto3):
    earlier = inputs(storage(EBS), storage_data=APPS_DATA)
    moved = inputs(storage(EBS | {"MountDir": "/b"}), storage_data=APPS_DATA)
    assert sources(moved, earlier) == {"/b": "vol-1"}


@pytest.mark.parametrize("data", [APPS_DATA, APPS_DATA | {"efs": []}], ids=["carried", "resent"])
def test_old_data_never_gives_a_new_item_the_storage_that_was_there(moto, data):
    earlier = inputs(storage(EBS), storage_data=APPS_DATA)
    assert sources(inputs(storage(EBS | {"Name": "other"}), storage_data=data), earlier) == {}


def test_a_file_system_stays_mounted_when_the_new_file_names_no_region(no_boto3):
    data = {"fsx": [{"fsx_fs_id": "fs-0b", "mount_dir": "/lustre", "fsx_mount_name": "m"}]}
    earlier = inputs(storage(LUSTRE), storage_data=data)
    given = inputs(storage(LUSTRE), {"Region": GONE}, storage_data=data)
    assert sources(given, earlier) == {"/lustre": "fs-0b.fsx.eu-west-1.amazonaws.com@tcp:/m"}


def test_a_failed_look_up_refuses_only_the_update_that_adds_the_item(no_boto3):
    given = inputs(storage(LUSTRE))
    assert dialects.resolve(given, site(), given) == given
    with pytest.raises(Refused, match=r"SharedStorage\[scratch\].*fs-0b.*slurmroll\[aws\]"):
        dialects.resolve(given, site(), inputs())


def fsx_item(kind, **settings):
    return {"Name": "f", "MountDir": "/f", "StorageType": kind, f"{kind}Settings": settings}


def test_an_ontap_volume_is_mounted_from_its_storage_machine(moto):
    fsx = moto.client("fsx")
    created = fsx.create_file_system(FileSystemType="ONTAP", SubnetIds=["subnet-0123456789abcdef0"])
    machine = fsx.create_storage_virtual_machine(
        FileSystemId=created["FileSystem"]["FileSystemId"], Name="svm"
    )["StorageVirtualMachine"]
    ontap = {"JunctionPath": "/v", "StorageVirtualMachineId": machine["StorageVirtualMachineId"]}
    volume = fsx.create_volume(VolumeType="ONTAP", Name="v", OntapConfiguration=ontap)["Volume"]

    def given(kind):
        return inputs(storage(fsx_item(kind, VolumeId=volume["VolumeId"])))

    host = machine["Endpoints"]["Nfs"]["DNSName"]
    assert sources(given("FsxOntap"), inputs()) == {"/f": f"{host}:/v"}
    with pytest.raises(Refused, match="is ONTAP, not FsxOpenZfs"):
        sources(given("FsxOpenZfs"), inputs())


FS, FSVOL, FC = "fs-0123456789abcdef0", "fsvol-0123456789abcdef0", "fc-0123456789abcdef0"
SERVED = {"DNSName": "fsx.example.test", "LustreConfiguration": {"MountName": "m"}}
ZFS = {"VolumeType": "OPENZFS", "FileSystemId": FS, "OpenZFSConfiguration": {"VolumePath": "/z"}}
# moto has no mount names and no file caches. botocore holds these answers against its own model.
FSX_ANSWERS = {
    "Lustre": (
        fsx_item("FsxLustre", FileSystemId=FS),
        {"describe_file_systems": {"FileSystems": [SERVED | {"FileSystemType": "LUSTRE"}]}},
        "fsx.example.test@tcp:/m",
    ),
    "File Cache": (
        fsx_item("FileCache", FileCacheId=FC),
        {"describe_file_caches": {"FileCaches": [SERVED]}},
        "fsx.example.test@tcp:/m",
    ),
    "OpenZFS": (
        fsx_item("FsxOpenZfs", VolumeId=FSVOL),
        {
            "describe_volumes": {"Volumes": [ZFS]},
            "describe_file_systems": {"FileSystems": [{"DNSName": "fsx.example.test"}]},
        },
        "fsx.example.test:/z",
    ),
}


@pytest.mark.parametrize(("item", "answers", "source"), FSX_ANSWERS.values(), ids=FSX_ANSWERS)
def test_fsx_gives_the_name_and_the_path(moto, monkeypatch, item, answers, source):
    with calling(site(), "fsx", "answer") as fsx, Stubber(fsx) as stubber:
        for operation, answer in answers.items():
            stubber.add_response(operation, answer)
        monkeypatch.setattr("slurmroll.aws.storage.calling", lambda *_: nullcontext(fsx))

        assert sources(inputs(storage(item)), inputs()) == {"/f": source}
