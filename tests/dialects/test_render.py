import json
import subprocess

import pytest

from slurmroll import dialects
from slurmroll.errors import Refused
from slurmroll.planner.files import wanted_content
from slurmroll.revision import Database, Document, Endpoint, Inputs, Mount, Volume
from slurmroll.slurm import hostlist, syntax
from tests.dialects.configs import (
    CPU,
    DATABASE,
    EBS,
    EFS,
    EXAMPLE,
    GONE,
    GPU,
    HEAD_NODE_FORM,
    INSTANCE_TYPES,
    LUSTRE,
    QUEUES,
    SETTINGS,
    SMALL,
    T4,
    config,
    file,
    flexible,
    line_of,
    lines,
    queue,
    render,
    site,
)

MAIN, DBD, CUSTOM_FILE = "parallelcluster.conf", "_slurmdbd.conf", "include_file_slurm.conf"
CPU_FILE, GPU_FILE = "cpu_partition.conf", "gpu_partition.conf"
CUSTOM = f"{SETTINGS}.CustomSlurmSettings"
BY_MEMORY = {f"{SETTINGS}.EnableMemoryBasedScheduling": True}
WITH_DATABASE = {f"{SETTINGS}.Database": DATABASE}
EXTERNAL = {f"{SETTINGS}.ExternalSlurmdbd": {"Host": "dbd"}, f"{SETTINGS}.MungeKeySecretArn": "a"}


def test_the_example_gives_these_slurm_files():
    example = Inputs(config=EXAMPLE, instance_types=INSTANCE_TYPES)
    revision = dialects.render(example, site(head_hostname="head", head_ip="10.0.0.5"))

    assert {item.host for item in revision.files} == {"head"}
    assert lines(file(revision, MAIN).content) == [
        "SlurmctldHost=head(10.0.0.5)",
        "SuspendTime=600",
        "ResumeTimeout=1800",
        "SelectTypeParameters=CR_CPU",
        "include /opt/slurm/etc/pcluster/slurm_parallelcluster_cpu_partition.conf",
        "include /opt/slurm/etc/pcluster/slurm_parallelcluster_gpu_partition.conf",
        "SuspendExcNodes=cpu-st-small-[1-2]",
    ]
    shape = "CPUs=4 RealMemory=7782 State=CLOUD"
    assert lines(file(revision, CPU_FILE).content) == [
        f"NodeName=cpu-st-small-[1-2] {shape} Feature=static,c5.xlarge,small Weight=1",
        f"NodeName=cpu-dy-small-[1-6] {shape} Feature=dynamic,c5.xlarge,small Weight=1000",
        "NodeSet=cpu_nodes Nodes=cpu-st-small-[1-2],cpu-dy-small-[1-6]",
        "PartitionName=cpu Nodes=cpu_nodes MaxTime=INFINITE State=UP Default=YES MaxTime=12:00:00",
    ]
    assert lines(file(revision, "gpu_gres.conf").content) == [
        "NodeName=gpu-dy-t4-[1-4] Name=gpu Type=t4 File=/dev/nvidia[0-0]"
    ]
    assert json.loads(file(revision, "mapping.json").content) == {
        "cpu": "cpu-st-small-[1-2],cpu-dy-small-[1-6]",
        "gpu": "gpu-dy-t4-[1-4]",
    }


WRITTEN = {
    "never scale down": ({f"{SETTINGS}.ScaledownIdletime": -1}, {}, MAIN, "SuspendTime=-1\n"),
    "no address known": ({}, {}, MAIN, "SlurmctldHost=head-node\n"),
    "a later release's timeout": ({}, {"version": "3.13"}, MAIN, "ResumeTimeout=2100"),
    "a timeout of one's own": (
        {"DevSettings.Timeouts.ComputeNodeBootstrapTimeout": 99},
        {},
        "clustermgtd.conf",
        "node_replacement_timeout = 99\n",
    ),
    "memory is scheduled": (BY_MEMORY, {}, MAIN, "SelectTypeParameters=CR_CPU_Memory"),
    "memory is confined": (BY_MEMORY, {}, "cgroup.conf", "ConstrainRAMSpace=yes"),
    "own slurmdbd": (WITH_DATABASE, {}, MAIN, "AccountingStorageHost=head-node"),
    "database": (
        WITH_DATABASE,
        {},
        DBD,
        "StorageHost=db.test\nStoragePort=3307\nStorageLoc=my_lab",
    ),
    "external slurmdbd": (EXTERNAL, {}, MAIN, "StorageHost=dbd\nAccountingStoragePort=6819"),
    "cores only": ({f"{SMALL}.DisableSimultaneousMultithreading": True}, {}, CPU_FILE, "CPUs=2 "),
    "memory as given": ({f"{SMALL}.SchedulableMemory": 8000}, {}, CPU_FILE, "RealMemory=8000 "),
    "the site's ratio": ({}, {"memory_ratio": 0.5}, CPU_FILE, "RealMemory=4096 "),
    "the least of several types": (
        flexible("m5.xlarge", "c5.xlarge", "g4dn.xlarge"),
        {},
        CPU_FILE,
        "RealMemory=7782 State=CLOUD Feature=static,small Weight=1\n",
    ),
    "EFA": ({f"{SMALL}.Efa.Enabled": True}, {}, CPU_FILE, "Feature=static,c5.xlarge,small,efa "),
    "GPUs": ({}, {}, GPU_FILE, ",gpu Weight=1000 Gres=gpu:t4:1\n"),
    "GPUs without the driver": ({}, {"gpu_driver": False}, GPU_FILE, ",gpu Weight=1000\n"),
    "whole nodes": (
        {f"{GPU}.JobExclusiveAllocation": True},
        {},
        GPU_FILE,
        "OverSubscribe=EXCLUSIVE",
    ),
    "sorted custom keys": (
        {f"{GPU}.CustomSlurmSettings": {"Qos": "a", "LLN": "NO"}},
        {},
        GPU_FILE,
        "State=UP LLN=NO Qos=a\n",
    ),
    "the defining key first": (
        {CUSTOM: [{"CPUs": 2, "nodename": "n"}]},
        {},
        CUSTOM_FILE,
        "\nnodename=n CPUs=2\n",
    ),
    "one plain setting a line": (
        {CUSTOM: [{"KillWait": 1, "WaitTime": 2}]},
        {},
        CUSTOM_FILE,
        "\nKillWait=1\nWaitTime=2\n",
    ),
    "50,000 nodes as one range": ({f"{T4}.MaxCount": 50_000}, {}, GPU_FILE, "gpu-dy-t4-[1-50000] "),
    "records inside the file": (
        {"DevSettings.InstanceTypesData": '{"c5.xlarge": {"VCpuInfo": {"DefaultVCpus": 7}}}'},
        {},
        CPU_FILE,
        "CPUs=7 ",
    ),
}


@pytest.mark.parametrize(("edit", "facts", "name", "text"), WRITTEN.values(), ids=WRITTEN)
def test_a_setting_reaches_its_file(edit, facts, name, text):
    assert text in file(render(edit, **facts), name).content


@pytest.mark.parametrize("text", ["1:00:00", "30:00", "NO", "010", "23.10", "1e3", "2024-01-01"])
def test_a_bare_scalar_reaches_slurm_as_written(text):
    document = Document(name="c", text=EXAMPLE.text.replace("12:00:00", text))
    revision = dialects.render(Inputs(config=document, instance_types=INSTANCE_TYPES), site())
    assert file(revision, CPU_FILE).content.endswith(f" MaxTime={text}\n")


@pytest.mark.parametrize(
    "text", ["bad disk", '"a b=c"', "rack#4", "a # b", "ends\\", "\\#", "", "it's", "é"]
)
def test_a_value_stays_one_value(text):
    revision = render(
        {CUSTOM: [{"DownNodes": "n", "Reason": text, "State": "DOWN"}, {"A": text}, {"B": 1}]}
    )

    read, _ = syntax.read_lines("f", lambda path: file(revision, CUSTOM_FILE).content)

    meant = text.strip('"')
    assert [dict(line.pairs) for line in read] == [
        {"DownNodes": "n", "Reason": meant, "State": "DOWN"},
        {"A": meant},
        {"B": "1"},
    ]


RESERVATION = "CapacityReservationTarget.CapacityReservationId"
SINGLE = {
    "CapacityType": "on-demand",
    "Api": "run-instances",
    "Instances": [{"InstanceType": "c5.xlarge"}],
}
FLEET = SINGLE | {"Api": "create-fleet", "Networking": {"SubnetIds": ["subnet-0a1b2c3d4e5f60002"]}}
SPOT = {f"{CPU}.CapacityType": "SPOT", f"{SMALL}.SpotPrice": 0.5}
LAUNCHES = {
    "one type": ({}, SINGLE),
    "one type on spot has no price": (SPOT, SINGLE | {"CapacityType": "spot"}),
    "a list on spot": (
        SPOT | flexible("c5.xlarge"),
        FLEET | {"CapacityType": "spot", "AllocationStrategy": "lowest-price", "MaxPrice": 0.5},
    ),
    "a capacity block has no strategy": (
        flexible("c5.xlarge")
        | {
            f"{CPU}.CapacityType": "CAPACITY_BLOCK",
            f"{SMALL}.MaxCount": 2,
            f"{CPU}.{RESERVATION}": "cr-1",
        },
        FLEET | {"CapacityType": "capacity-block", "CapacityReservationId": "cr-1"},
    ),
    "a resource's group hides its queue's id": (
        {
            f"{CPU}.{RESERVATION}": "cr-1",
            f"{SMALL}.CapacityReservationTarget.CapacityReservationResourceGroupArn": "arn",
        },
        SINGLE,
    ),
}


@pytest.mark.parametrize(("edit", "expected"), LAUNCHES.values(), ids=LAUNCHES)
def test_the_fleet_file_says_how_to_launch(edit, expected):
    assert json.loads(file(render(edit), "fleet-config.json").content)["cpu"]["small"] == expected


def test_the_database_password_is_a_placeholder_in_a_private_file():
    dbd = file(render(WITH_DATABASE, slurmdbd_user="acct"), DBD)
    assert (dbd.owner, dbd.mode, dbd.secret_keys) == ("acct", 0o600, ("StoragePass",))
    assert "StoragePass=dummy" in lines(dbd.content)


def test_accounting_and_the_munge_key_are_described_for_the_steps():
    revision = render(WITH_DATABASE)
    assert revision.database == Database(
        host="db.test",
        port=3307,
        user="acct",
        name="my_lab",
        password_secret="arn:secret",
        password_file=file(revision, DBD).path,
    )
    external = render(EXTERNAL)
    assert (external.database, external.munge_key_secret) == (None, "a")
    assert external.external_slurmdbd == Endpoint(host="dbd", port=6819)


def test_slurmdbd_conf_is_made_once_and_includes_the_generated_file():
    revision = render(WITH_DATABASE, slurmdbd_user="acct")
    main = file(revision, "/slurmdbd.conf")
    assert (main.owner, main.mode, main.create_only) == ("acct", 0o600, True)
    assert {"SlurmUser=acct", f"include {file(revision, DBD).path}"} <= set(lines(main.content))
    assert main.path not in [item.path for item in render(EXTERNAL).files]


def test_the_scaling_strategy_reaches_the_resume_programs_file():
    edit, name = {"Scheduling.ScalingStrategy": "best-effort"}, "parallelcluster_slurm_resume.conf"
    on_disk = "[slurm_resume]\nscaling_strategy = all-or-nothing\nregion = x\n"

    written = wanted_content(file(render(edit, version="3.8"), name), on_disk)

    assert written == on_disk.replace("all-or-nothing", "best-effort")
    assert not [item for item in render(edit, version="3.7").files if item.path.endswith(name)]


def test_a_removed_queue_leaves_no_file_in_the_revision():
    before, after = ({item.path for item in render(edit).files} for edit in ({}, {GPU: GONE}))
    stem = "/opt/slurm/etc/pcluster/slurm_parallelcluster_gpu"
    assert before - after == {f"{stem}_partition.conf", f"{stem}_gres.conf"}
    assert not any(stem in item.content for item in render({GPU: GONE}).files)


def test_node_lists_come_from_the_configuration_whatever_the_lines_hold():
    revision = render({f"{CPU}.CustomSlurmSettings.AllocNodes": "log_in[1,3-5]"})
    mapping = json.loads(file(revision, "mapping.json").content)
    assert list(hostlist.expand(revision.static_nodes)) == ["cpu-st-small-1", "cpu-st-small-2"]
    assert mapping["cpu"] == "cpu-st-small-[1-2],cpu-dy-small-[1-6]"


def test_a_settings_file_that_was_not_fetched_is_not_overwritten():
    assert file(render({CUSTOM: GONE, f"{CUSTOM}IncludeFile": "s3://b/k"}), CUSTOM_FILE).create_only
    assert not file(render({CUSTOM: GONE}), CUSTOM_FILE).create_only


def test_static_nodes_are_not_guessed_from_names():
    static = queue("a-dy-x", "y")
    static["ComputeResources"][0] |= {"MinCount": 1}
    assert render({QUEUES: [static, queue("b-st-x")]}).static_nodes == "a-dy-x-st-y-[1-1]"


def test_generated_lines_and_keys_lead_back_to_the_users_line():
    revision = dialects.render(Inputs(config=EXAMPLE, instance_types=INSTANCE_TYPES), site())
    contents = {item.path: item.content.splitlines() for item in revision.files}

    ties = {
        (contents[origin.path][origin.line - 1].split()[0], origin.key): line_of(
            EXAMPLE, origin.location
        )
        for origin in revision.origins
    }

    assert ties["PartitionName=cpu", "MaxTime"] == "MaxTime: 12:00:00"
    assert ties["PartitionName=cpu", None] == "- Name: cpu"
    assert ties["NodeName=cpu-dy-small-[1-6]", None] == "- Name: small"
    assert ties["MaxJobCount=20000", "MaxJobCount"] == "- MaxJobCount: 20000"


def test_both_forms_give_the_same_files():
    adopted = dialects.render(Inputs(config=HEAD_NODE_FORM, instance_types=INSTANCE_TYPES), site())
    written = render({f"{CPU}.CustomSlurmSettings.MaxTime": 43200, "Region": GONE})
    assert adopted.files == written.files


def test_rendering_names_the_instance_records_that_it_lacks():
    with pytest.raises(Refused, match=r"c5\.xlarge, g4dn\.xlarge.*--instance-types"):
        dialects.render(Inputs(config=EXAMPLE), site())


def test_the_aws_clis_listing_serves_as_instance_data():
    listing = json.dumps({"InstanceTypes": list(json.loads(INSTANCE_TYPES.text).values())})
    given = Inputs(config=config(), instance_types=Document(name="t", text=listing))
    assert dialects.render(given, site()) == render()


def test_a_gpu_name_cannot_add_a_setting():
    records = Document(name="t", text=INSTANCE_TYPES.text.replace('"T4"', '"T4\\nProlog=/x"'))
    with pytest.raises(Refused, match=r"g4dn\.xlarge\.GpuInfo\.Gpus"):
        dialects.render(Inputs(config=EXAMPLE, instance_types=records), site())


def fsx(**record):
    return {"ebs": None, "fsx": [{"fsx_fs_id": "fs-0b", "mount_dir": "lustre"} | record]}


def volume(kind):
    return {
        "Name": "v",
        "MountDir": "/lustre",
        "StorageType": kind,
        f"{kind}Settings": {"VolumeId": "fsvol-1"},
    }


SECURE = {
    "FileSystemId": "fs-0a",
    "EncryptionInTransit": True,
    "IamAuthorization": True,
    "AccessPointId": "fsap-1",
}
LUSTRE_OPTIONS = "defaults,_netdev,flock,user_xattr,noatime,noauto,x-systemd.automount"
NFS = fsx(fsx_dns_name="svm", fsx_volume_junction_path="vol")
MOUNTS = {
    "EFS": (EFS, None, "fs-0a:/ /data efs _netdev,noresvport"),
    "encrypted EFS": (
        EFS | {"EfsSettings": SECURE},
        None,
        "fs-0a:/ /data efs _netdev,noresvport,tls,iam,accesspoint=fsap-1",
    ),
    "the cluster's own EFS": (
        EFS | {"EfsSettings": {}},
        {"efs": [{"efs_fs_id": "fs-9", "mount_dir": "/data"}]},
        "fs-9:/ /data efs _netdev,noresvport",
    ),
    "Lustre": (
        LUSTRE,
        fsx(fsx_dns_name="h", fsx_mount_name="m"),
        f"h@tcp:/m /lustre lustre {LUSTRE_OPTIONS}",
    ),
    "Lustre by region": (
        LUSTRE,
        fsx(fsx_mount_name="m"),
        f"fs-0b.fsx.eu-west-1.amazonaws.com@tcp:/m /lustre lustre {LUSTRE_OPTIONS}",
    ),
    "ONTAP": (volume("FsxOntap"), NFS, "svm:/vol /lustre nfs defaults"),
    "OpenZFS": (volume("FsxOpenZfs"), NFS, "svm:/vol /lustre nfs nfsvers=4.2"),
    "Lustre without data": (LUSTRE, None, None),
    "data of another file system": (LUSTRE, fsx(fsx_fs_id="fs-old", fsx_mount_name="m"), None),
    "File Cache": (
        volume("FileCache") | {"FileCacheSettings": {"FileCacheId": "fc-1"}},
        fsx(fsx_fs_id="fc-1", fsx_dns_name="h", fsx_mount_name="m"),
        f"h@tcp:/m /lustre lustre {LUSTRE_OPTIONS},x-systemd.requires=network.service",
    ),
    "data of another volume": (
        volume("FsxOntap"),
        fsx(fsx_fs_id="fsvol-2", fsx_dns_name="svm", fsx_volume_junction_path="vol"),
        None,
    ),
    "EBS without data": (EBS, None, None),
}


@pytest.mark.parametrize(("item", "data", "expected"), MOUNTS.values(), ids=MOUNTS)
def test_only_storage_with_a_known_address_is_mounted(item, data, expected):
    mounts = render({"SharedStorage": [item]}, storage_data=data).mounts
    found = [f"{m.source} {m.directory} {m.fstype} {m.options}" for m in mounts]
    assert found == ([expected] if expected else [])
    assert not any(mount.volume or mount.exported for mount in mounts)


def test_volumes_and_arrays_are_attached_and_exported():
    array = {
        "Name": "r",
        "MountDir": "r",
        "StorageType": "Ebs",
        "EbsSettings": {"Raid": {"Type": 1}},
    }
    data = {
        "ebs": [{"volume_id": "vol-1", "mount_dir": "apps"}],
        "raid": [{"raid_shared_dir": "/r", "raid_type": 1, "raid_vol_array": "vol-2,vol-3"}],
    }
    common = {"fstype": "ext4", "exported": True}
    assert render({"SharedStorage": [EBS, array]}, storage_data=data).mounts == (
        Mount(
            source="vol-1",
            directory="/apps",
            options="_netdev",
            volume=Volume(ids=("vol-1",)),
            **common,
        ),
        Mount(
            source="vol-2,vol-3",
            directory="/r",
            options="defaults,nofail,_netdev",
            volume=Volume(ids=("vol-2", "vol-3"), raid_level=1),
            **common,
        ),
    )


def test_an_access_point_comes_from_the_configuration_whatever_the_data_says():
    data = {"efs": [{"efs_fs_id": "fs-0a", "mount_dir": "/data", "efs_access_point_id": "none"}]}
    [mount] = render({"SharedStorage": [EFS | {"EfsSettings": SECURE}]}, storage_data=data).mounts
    assert mount.options.endswith(",accesspoint=fsap-1")


@pytest.mark.parametrize(
    ("items", "data", "owned"),
    [
        ([], None, {"cfn_ebs_shared_dirs": "", "cfn_volume": ""}),
        ([EBS], None, {"cfn_ebs_shared_dirs": "/apps"}),
        (
            [EBS],
            {"ebs": [{"volume_id": "vol-1", "mount_dir": "/apps"}]},
            {"cfn_ebs_shared_dirs": "/apps", "cfn_volume": "vol-1"},
        ),
    ],
)
def test_cfnconfig_owns_only_what_is_known(items, data, owned):
    cfnconfig = file(render({"SharedStorage": items}, storage_data=data), "cfnconfig")
    values = dict(line.split("=", 1) for line in cfnconfig.content.splitlines())
    assert {key: values[key] for key in cfnconfig.owned_keys} == owned


def test_a_queue_name_with_shell_syntax_is_refused():
    with pytest.raises(Refused) as refused:
        render({QUEUES: [queue("a;$(b)")]})
    assert refused.value.code == "bad_name"


def test_a_directory_stays_text_when_cfnconfig_is_sourced():
    directory = "/a b$(echo x)`echo y`;'\""
    content = file(render({"SharedStorage": [EBS | {"MountDir": directory}]}), "cfnconfig").content
    script = content + 'printf %s "$cfn_ebs_shared_dirs"'
    assert subprocess.check_output(["bash", "-ec", script], text=True) == directory
