"""Volumes, mounts and exports, on loop devices in the lab and on the simulator."""

import struct
from contextlib import contextmanager
from pathlib import Path

import pytest

from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import Mount, Volume
from tests.cluster.benches import RealBench, simulated_bench
from tests.support.aws import moto_in
from tests.support.lab import (
    cluster_config,
    cluster_in,
    eventually,
    queue,
    read_text,
    require_lab,
    running_lab,
)

CONFIG = cluster_config(queue(static=0))


@contextmanager
def lab_with_aws(tmp_path_factory):
    require_lab("mkfs.ext4", "fuser")
    with running_lab(tmp_path_factory, CONFIG, clustermgtd=False) as lab, moto_in(lab) as moto:
        lab.use_aws(moto.env["AWS_ENDPOINT_URL"], moto.instance())
        yield lab, moto, RealBench(lab, moto)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with lab_with_aws(tmp_path_factory) as parts:
        yield parts


@pytest.fixture(params=["real", "simulated"])
def bench(request, tmp_path):
    if request.param == "real":
        return request.getfixturevalue("real")[2]
    return simulated_bench(tmp_path, CONFIG)


@pytest.fixture
def efs(tmp_path):
    return Mount(source=f"fs-{tmp_path.name}:/", directory=f"{tmp_path}/data", fstype="efs")


def attached(bench, volume_id):
    volumes, volume = bench.cluster.volumes, Volume(ids=(volume_id,))
    volumes.attach(volume)
    bench.until(lambda: volumes.device(volume))
    return volume, volumes.device(volume)


def mount_device(bench, device, directory):
    source, fstype = bench.cluster.volumes.file_system(device)
    bench.cluster.mounts.mount(Mount(source=source, directory=str(directory), fstype=fstype))


def test_a_blank_volume_is_formatted_once_and_comes_back_after_a_detach(bench):
    volumes, volume_id = bench.cluster.volumes, bench.new_volume()
    assert not volumes.is_attached(Volume(ids=(volume_id,)))
    volume, device = attached(bench, volume_id)
    assert volumes.file_system(device) is None

    volumes.format(device, "ext4")
    source, fstype = volumes.file_system(device)
    assert (source[:5], fstype) == ("UUID=", "ext4")
    with pytest.raises(Fault, match="not blank"):
        volumes.format(device, "ext4")

    volumes.detach(volume)
    volumes.detach(volume)
    bench.until(lambda: not volumes.is_attached(volume))
    assert volumes.device(volume) is None
    assert volumes.file_system(attached(bench, volume_id)[1]) == (source, fstype)


def test_a_mounted_volume_shows_its_device_and_is_not_detached(bench, tmp_path):
    volume, device = attached(bench, bench.new_volume(formatted=True))
    mount_device(bench, device, tmp_path / "data")

    with pytest.raises(Fault, match="still mounted"):
        bench.cluster.volumes.detach(volume)

    assert bench.cluster.mounts.mounted()[f"{tmp_path}/data"].source == device
    assert bench.cluster.volumes.is_attached(volume)


def test_a_probe_tells_whether_a_file_system_answers_and_mounts_nothing(bench, efs):
    mounts = bench.cluster.mounts
    before = mounts.mounted()
    bench.set_reachable(efs, False)
    for call in (mounts.probe, mounts.mount):
        with pytest.raises(PassingFault, match="cannot mount"):
            call(efs)

    bench.set_reachable(efs, True)
    mounts.probe(efs)

    assert mounts.mounted() == before


def test_a_busy_mount_names_its_users_and_stays(bench, efs):
    mounts = bench.cluster.mounts
    mounts.mount(efs)

    with bench.used_by_nobody(efs.directory), pytest.raises(PassingFault, match="by nobody") as bad:
        mounts.unmount(efs.directory)

    assert bad.value.code == "mount_busy"
    assert efs.directory in mounts.mounted()
    mounts.unmount(efs.directory)
    assert efs.directory not in mounts.mounted()


def test_removing_data_does_not_unexport_data2(bench):
    mounts = bench.cluster.mounts
    for directory in ("/data2", "/data", "/data", "/data/my files"):
        mounts.export(directory)
    assert set(mounts.exported()) == {"/data", "/data2", "/data/my files"}

    mounts.unexport("/data")
    mounts.unexport("/data")

    assert set(mounts.exported()) == {"/data2", "/data/my files"}


def test_only_a_new_file_system_is_opened_to_all_and_files_outlast_a_detach(real, tmp_path):
    lab, moto, bench = real
    new, new_device = attached(bench, moto.volume())
    bench.cluster.volumes.format(new_device, "ext4")
    lab.storage.create_volume(old_id := moto.volume(), {"thesis": "years of work"})
    mount_device(bench, new_device, tmp_path / "new")
    mount_device(bench, attached(bench, old_id)[1], tmp_path / "old")
    assert lab.run("stat", "-c", "%a", tmp_path / "new", tmp_path / "old") == "1777\n755\n"
    assert lab.inside(tmp_path / "old/thesis").read_text() == "years of work"

    lab.inside(tmp_path / "new/result").write_text("42")
    bench.cluster.mounts.unmount(f"{tmp_path}/new")
    bench.cluster.volumes.detach(new)
    eventually(lambda: new.ids[0] not in lab.storage.attached())
    mount_device(bench, attached(bench, new.ids[0])[1], tmp_path / "moved")

    assert lab.inside(tmp_path / "moved/result").read_text() == "42"


def test_the_first_partition_is_the_device_and_the_table_is_not_blank(real):
    lab, moto, bench = real
    volumes, image = bench.cluster.volumes, lab.storage.create_volume(volume_id := moto.volume())
    with image.open("r+b") as file:
        rows = (struct.pack("<4xB3xII", 0x83, start, 16384) for start in (2048, 20480))
        file.write((bytes(446) + b"".join(rows)).ljust(510, b"\0") + b"\x55\xaa")
    lab.run("mkfs.ext4", "-qF", "-E", f"offset={2048 * 512}", image, "8M")
    volume, disk = attached(bench, volume_id)
    lab.run("partx", "--update", disk)

    assert volumes.device(volume) == f"{disk}p1"
    assert volumes.file_system(f"{disk}p1")[1] == "ext4"
    for device in (disk, f"{disk}p2"):
        with pytest.raises(Fault, match="partition"):
            volumes.format(device, "ext4")


def test_two_copies_of_one_snapshot_are_not_mounted_by_their_uuid(real):
    lab, moto, bench = real
    first, second = moto.volume(), moto.volume()
    lab.storage.create_volume(second).write_bytes(lab.storage.create_volume(first, {}).read_bytes())
    twin, device = attached(bench, first)[1], attached(bench, second)[1]

    with pytest.raises(Fault, match=f"has the UUID of {twin}"):
        bench.cluster.volumes.file_system(device)


def test_without_networks_in_the_site_the_vpc_is_exported_to(real):
    lab = real[0]
    storage = lab.site.storage.model_copy(update={"export_networks": ()})

    cluster_in(lab, lab.site.model_copy(update={"storage": storage})).mounts.export("/vpc")

    assert "/vpc 172.31.0.0/16(rw,sync,no_root_squash)" in lab.storage.exports()
    real[2].cluster.mounts.unexport("/vpc")


@pytest.mark.long
def test_loop_devices_are_released_when_the_lab_is_killed(tmp_path_factory, tmp_path):
    with lab_with_aws(tmp_path_factory) as (lab, _, bench):
        device = attached(bench, bench.new_volume(formatted=True))[1]
        mount_device(bench, device, tmp_path / "data")
        backing = Path("/sys/block", Path(device).name, "loop/backing_file")
        assert str(lab.directory) in backing.read_text()

        lab.stop()

        eventually(lambda: str(lab.directory) not in (read_text(backing) or ""))
