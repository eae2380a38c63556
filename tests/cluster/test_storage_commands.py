"""The exact commands and table lines, where this kernel cannot do the real thing."""

import json
import re
import subprocess

import pytest

from slurmroll import aws
from slurmroll.cluster.commands import search_path
from slurmroll.cluster.real import RealCluster
from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import Mount, Volume
from slurmroll.simulator import site_in
from tests.cluster.stand_ins import StandIns
from tests.support.lab import cluster_config, cluster_in, queue, require_lab, running_lab

LUSTRE = "defaults,_netdev,flock,user_xattr,noatime,noauto,x-systemd.automount"
UUID = "0a1b2c3d:00000000:11111111:22222222"
MIRROR = Volume(ids=("vol-a", "vol-b"), raid_level=1)
STRIPE = Volume(ids=("vol-c", "vol-d"), raid_level=0)
OTHER_ARRAYS = "MAILADDR root\nARRAY /dev/md9\n   UUID=99999999:0:0:0\n"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_lab(tmp_path_factory, cluster_config(queue(static=0)), clustermgtd=False) as lab:
        yield lab


@pytest.fixture
def stand_ins(tmp_path):
    return StandIns(tmp_path / "bin")


@pytest.fixture
def site(tmp_path):
    return site_in(tmp_path, storage={"export_networks": ["10.0.0.0/16", "10.1.0.0/16"]})


class Disks:
    """Files in place of four volumes, and the lsblk, blkid, mdadm and EC2 that go with them."""

    def __init__(self, site, stand_ins, monkeypatch):
        self._directory = site.storage.volume_dir
        self._directory.mkdir()
        self.attached = {*MIRROR.ids, *STRIPE.ids}
        for volume_id in self.attached:
            self.path(volume_id).write_bytes(bytes(2**20))
            self.put_under(volume_id, None)
        stand_ins.add("lsblk", 'for last; do :; done; cat "$last.lsblk"')
        stand_ins.add("blkid", 'for last; do :; done; cat "$last.blkid" 2>/dev/null || exit 2')
        stand_ins.add("mdadm", f'[ "$1" != --examine ] || echo MD_UUID={UUID}')
        monkeypatch.setenv("PATH", stand_ins.env["PATH"])
        monkeypatch.setattr(aws, "volume_is_attached", lambda _, name: name in self.attached)
        monkeypatch.setattr(aws, "detach_volume", lambda _, name: self.attached.remove(name))

    def path(self, volume_id):
        return self._directory / volume_id

    def paths(self, volume):
        return " ".join(str(self.path(volume_id)) for volume_id in volume.ids)

    def sign(self, volume_id, kind="linux_raid_member", uuid="one"):
        self.path(f"{volume_id}.blkid").write_text(f"TYPE={kind}\nUUID={uuid}\nUSAGE=raid\n")

    def put_under(self, volume_id, array, size=1, mountpoint=None):
        disk = {"name": str(self.path(volume_id)), "type": "disk", "size": 1, "mountpoint": None}
        if array:
            disk["children"] = [
                {"name": array, "type": "md", "size": size, "mountpoint": mountpoint}
            ]
        self.path(f"{volume_id}.lsblk").write_text(json.dumps({"blockdevices": [disk]}))

    def make_array(self, volume, array, **state):
        for volume_id in volume.ids:
            self.sign(volume_id)
            self.put_under(volume_id, array, **state)


@pytest.fixture
def disks(site, stand_ins, monkeypatch):
    require_lab()
    return Disks(site, stand_ins, monkeypatch)


@pytest.fixture
def volumes(site):
    return RealCluster(site).volumes


@pytest.mark.parametrize(
    ("source", "fstype", "options"),
    [
        ("fs-1.fsx.example@tcp:/abc", "lustre", LUSTRE),
        ("svm-1.fsx.example:/vol1", "nfs", "defaults"),
        ("fs-2.fsx.example:/fsx/a", "nfs", "nfsvers=4.2"),
        ("fs-3:/", "efs", "_netdev,noresvport,tls,iam,accesspoint=fsap-1"),
    ],
)
def test_a_network_file_system_gets_its_exact_command_and_line(
    lab, site, stand_ins, tmp_path, source, fstype, options
):
    stand_ins.add("mount")
    stand_ins.add("umount")
    mounts = cluster_in(lab, site, env=stand_ins.env).mounts
    mount = Mount(source=source, directory=f"{tmp_path}/fsx", fstype=fstype, options=options)

    mounts.probe(mount)
    mounts.mount(mount)
    mounts.persist(mount)

    command = f"mount --types {fstype} --options {options} --source {source} --target"
    assert stand_ins.calls("") == [f"{command} /mnt", "umount /mnt", f"{command} {tmp_path}/fsx"]
    assert site.fstab.read_text().endswith(f"\n{source} {tmp_path}/fsx {fstype} {options} 0 0\n")


def test_a_probe_leaves_no_daemon_of_a_helper_behind(lab, site, stand_ins):
    stand_ins.add("mount", "setsid sleep 601 &")
    stand_ins.add("umount")
    mounts = cluster_in(lab, site, env=stand_ins.env).mounts

    mounts.probe(Mount(source="fs-1:/", directory="/unused", fstype="efs"))

    assert stand_ins.calls("mount")
    assert "sleep 601" not in lab.run("ps", "-eo", "args")


def test_other_exports_stay_byte_for_byte(lab):
    theirs = b'# caf\xe9 /data\n/data2\t*(ro)\r\n/home a(rw) \\\n  /data(odd)\n\n"/data/x" b(ro)'
    lab.site.storage.exports.write_bytes(b'"/data/" \\\n  a(rw)\n' + theirs)
    mounts = cluster_in(lab).mounts

    mounts.unexport("/data")
    assert lab.site.storage.exports.read_bytes() == theirs

    mounts.export("/a b")
    ours = b"\n/a\\040b 198.18.0.0/16(rw,sync,no_root_squash)\n"
    assert lab.site.storage.exports.read_bytes() == theirs + ours
    lab.site.storage.exports.write_bytes(b"")


def test_an_unexport_that_was_cut_short_is_finished_by_the_unmount(lab, tmp_path):
    mounts = cluster_in(lab).mounts
    mounts.mount(Mount(source="fs-1:/", directory=str(tmp_path), fstype="efs"))
    mounts.export(str(tmp_path))
    lab.site.storage.exports.write_text("")

    mounts.unmount(str(tmp_path))

    assert lab.storage.exports() == []


def test_an_export_is_read_back_whatever_exportfs_says(site, stand_ins, monkeypatch):
    require_lab()
    monkeypatch.setenv("PATH", stand_ins.env["PATH"])
    mounts = RealCluster(site).mounts
    stand_ins.add("exportfs")
    with pytest.raises(Fault, match="does not export /data"):
        mounts.export("/data")
    assert not mounts.exported()

    stand_ins.add("exportfs", '[ "$1" = -s ] && echo "/data  10.0.0.0/16(rw)"')
    mounts.export("/data")

    assert mounts.exported() == {"/data"}
    assert stand_ins.calls("exportfs -r") == ["exportfs -ra"] * 2
    assert site.storage.exports.read_text() == (
        "/data 10.0.0.0/16(rw,sync,no_root_squash) 10.1.0.0/16(rw,sync,no_root_squash)\n"
    )


def test_blank_volumes_become_arrays_each_with_its_own_line(site, disks, volumes, stand_ins):
    site.storage.mdadm_conf.write_text(OTHER_ARRAYS)

    volumes.attach(MIRROR)
    volumes.attach(STRIPE)

    first, second = re.findall(r"--uuid=(\S+)", "\n".join(stand_ins.calls("mdadm")))
    assert stand_ins.calls("mdadm") == [
        f"mdadm --create /dev/md/{name} --run --metadata=1.2 --level={volume.raid_level} "
        f"--raid-devices=2 --uuid={uuid} {disks.paths(volume)}"
        for name, volume, uuid in (("vol-a", MIRROR, first), ("vol-c", STRIPE, second))
    ]
    assert site.storage.mdadm_conf.read_text() == (
        f"{OTHER_ARRAYS}ARRAY /dev/md/vol-a UUID={first}\nARRAY /dev/md/vol-c UUID={second}\n"
    )
    disks.make_array(MIRROR, "/dev/md127")
    disks.make_array(STRIPE, "/dev/md126")
    assert (volumes.device(MIRROR), volumes.device(STRIPE)) == ("/dev/md127", "/dev/md126")


def test_an_array_that_udev_left_unstarted_is_assembled(site, disks, volumes, stand_ins):
    disks.make_array(MIRROR, "/dev/md127", size=0)
    assert volumes.device(MIRROR) is None

    volumes.attach(MIRROR)

    assert stand_ins.calls("mdadm --stop", "mdadm --assemble", "mdadm --create") == [
        "mdadm --stop /dev/md127",
        f"mdadm --assemble /dev/md/vol-a {disks.paths(MIRROR)}",
    ]
    assert site.storage.mdadm_conf.read_text() == f"ARRAY /dev/md/vol-a UUID={UUID}\n"


@pytest.mark.parametrize(
    "signatures",
    [
        [("ext4", "one")],
        [("linux_raid_member", "one")],
        [("LVM2_member", "one")] * 2,
        [("linux_raid_member", "one"), ("linux_raid_member", "two")],
    ],
)
def test_no_array_is_made_over_anything(disks, volumes, stand_ins, signatures):
    for volume_id, signature in zip(reversed(MIRROR.ids), signatures, strict=False):
        disks.sign(volume_id, *signature)

    with pytest.raises(Fault, match="neither all blank nor one array"):
        volumes.attach(MIRROR)

    assert stand_ins.calls("mdadm") == []


def test_a_detached_array_is_stopped_and_unlisted_but_not_erased(site, disks, volumes, stand_ins):
    listed = f"ARRAY /dev/md0 metadata=1.2 UUID={UUID}\n   devices=/dev/a,/dev/b\n"
    site.storage.mdadm_conf.write_text(listed + OTHER_ARRAYS)
    disks.make_array(MIRROR, "/dev/md0", mountpoint="/raid")
    with pytest.raises(Fault, match="still mounted at /raid"):
        volumes.detach(MIRROR)
    assert stand_ins.calls("mdadm") == []

    disks.make_array(MIRROR, "/dev/md0")
    volumes.detach(MIRROR)

    changing = [call for call in stand_ins.calls("mdadm") if "--examine" not in call]
    assert changing == ["mdadm --stop /dev/md0"]
    assert site.storage.mdadm_conf.read_text() == OTHER_ARRAYS
    assert disks.attached == set(STRIPE.ids)


def test_an_array_that_udev_has_open_is_tried_again(disks, volumes, stand_ins):
    stand_ins.add("mdadm", "echo 'mdadm: cannot open: Device or resource busy' >&2; exit 1")

    with pytest.raises(PassingFault, match="busy"):
        volumes.attach(MIRROR)


@pytest.mark.parametrize(
    ("offset", "signature", "seen"),
    [
        (510, b"\x55\xaa", "a partition table"),
        (4096, b"\xfc\x4e\x2b\xa9\x01" + bytes(139) + b"\x08", "linux_raid_member"),
        (0, b"LUKS\xba\xbe\x00\x01", "crypto_LUKS"),
    ],
    ids=["partition table", "RAID member", "LUKS"],
)
def test_a_real_probe_finds_what_is_not_a_file_system(volumes, tmp_path, offset, signature, seen):
    require_lab()
    image, content = tmp_path / "image", (bytes(offset) + signature).ljust(2**22, b"\0")
    image.write_bytes(content)

    for call in (volumes.file_system, lambda device: volumes.format(device, "ext4")):
        with pytest.raises(Fault, match=seen):
            call(str(image))

    assert image.read_bytes() == content


def test_swap_and_a_device_that_cannot_be_read_are_not_blank(volumes, tmp_path):
    require_lab()
    (image := tmp_path / "image").write_bytes(bytes(2**22))
    assert volumes.file_system(str(image)) is None
    subprocess.run(["mkswap", image], env={"PATH": search_path()}, check=True, capture_output=True)

    with pytest.raises(Fault, match="holds swap"):
        volumes.file_system(str(image))
    with pytest.raises(Fault, match="No such file"):
        volumes.file_system(f"{image}-gone")
