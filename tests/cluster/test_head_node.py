"""The fleet's status and heartbeat, and fstab: none of it needs Slurm."""

import sys
from datetime import UTC, datetime

import pytest

from slurmroll.cluster.real import RealCluster
from slurmroll.errors import PassingFault
from slurmroll.revision import Mount
from slurmroll.site.model import Site

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a head node runs Linux")

THEIRS = b"# caf\xe9\nUUID=12 /  ext4 defaults 1 1\r\n\nserver:/a\t/data nfs ro 0 0"
EFS = Mount(source="fs-1:/", directory="/shared space", fstype="efs", options="_netdev,tls")


@pytest.fixture
def site(tmp_path):
    return Site(
        cluster="lab",
        state_dir=tmp_path / "state",
        fstab=tmp_path / "fstab",
        slurm={"etc_dir": tmp_path, "bin_dir": tmp_path, "sbin_dir": tmp_path},
        parallelcluster={"fleet_status_command": ["lab-fleet-status"]},
    )


@pytest.fixture
def status_script(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    def write(body):
        script = tmp_path / "lab-fleet-status"
        script.write_text(f"#!/bin/sh\n{body}\n")
        script.chmod(0o755)

    return write


def test_the_fleet_runs_unless_a_command_on_the_path_says_otherwise(site, status_script):
    fleet = RealCluster(site).fleet
    assert fleet.status() == "RUNNING"

    status_script("""echo '{"status": "STOPPED"}'""")

    assert fleet.status() == "STOPPED"


@pytest.mark.parametrize("body", ["echo throttled >&2; exit 1", "echo '[]'", "echo '{}'", "true"])
def test_a_status_command_that_fails_is_not_taken_for_running(site, status_script, body):
    status_script(body)

    with pytest.raises(PassingFault) as raised:
        RealCluster(site).fleet.status()

    assert raised.value.code == "fleet_status_unknown"


def test_the_heartbeat_is_the_time_written_or_else_the_time_of_writing(site):
    fleet, file = RealCluster(site).fleet, site.heartbeat_file
    assert fleet.last_heartbeat() is None

    file.parent.mkdir(parents=True)
    file.write_text("2026-03-01 12:00:00.500000+0100")
    assert fleet.last_heartbeat() == datetime(2026, 3, 1, 11, tzinfo=UTC).timestamp() + 0.5

    file.write_text("")
    assert fleet.last_heartbeat() == file.stat().st_mtime


def test_the_lines_of_other_directories_in_fstab_stay(site):
    site.fstab.write_bytes(THEIRS)
    mounts = RealCluster(site).mounts
    mounts.forget("/dat")
    assert site.fstab.read_bytes() == THEIRS

    mounts.persist(EFS.model_copy(update={"source": "fs-0:/"}))
    mounts.persist(EFS)
    assert mounts.persisted().keys() == {"/", "/data", EFS.directory}
    assert mounts.persisted()[EFS.directory] == EFS

    mounts.forget(EFS.directory)
    assert site.fstab.read_bytes() == THEIRS + b"\n"


def test_an_unmarked_line_goes_by_its_directory_and_not_by_its_source(site):
    others = "fs:/ /data2 nfs ro 0 0\n#fs:/ /data nfs ro 0 0\n/data /bound none bind 0 0\n"
    site.fstab.write_text(f"fs:/ /data nfs ro 0 0\n{others}  fs:/\t/d\\141ta/ nfs ro")

    RealCluster(site).mounts.forget("/data")

    assert site.fstab.read_text() == others


def test_persisting_takes_the_place_of_an_unmarked_line(site):
    site.fstab.write_text("old:/ /data nfs ro 0 0\nfs:/ /data/below nfs ro 0 0\n")

    RealCluster(site).mounts.persist(EFS.model_copy(update={"directory": "/data"}))

    assert site.fstab.read_text().splitlines()[1:] == [
        "fs-1:/ /data efs _netdev,tls 0 0",
        "fs:/ /data/below nfs ro 0 0",
    ]


def test_a_directory_cannot_add_a_line_to_fstab(site):
    mounts = RealCluster(site).mounts
    odd = EFS.model_copy(update={"directory": "/a\n/dev/sda /b\\040c"})

    mounts.persist(odd)

    assert mounts.persisted() == {odd.directory: odd}


def test_a_mark_left_above_someone_elses_line_does_not_claim_it(site):
    mounts = RealCluster(site).mounts
    mounts.persist(EFS)
    mark = site.fstab.read_text().splitlines()[0]
    site.fstab.write_text(f"{mark}\nserver:/a /data nfs ro 0 0\n")

    mounts.forget(EFS.directory)

    assert site.fstab.read_text() == "server:/a /data nfs ro 0 0\n"


@pytest.mark.parametrize("content", [None, "", "# nothing\n", "nonsense\n"])
def test_an_fstab_without_entries_is_empty(site, content):
    if content is not None:
        site.fstab.write_text(content)

    assert RealCluster(site).mounts.persisted() == {}


def test_ping_is_false_where_there_is_no_slurm(site):
    slurm = RealCluster(site).slurm
    assert not slurm.ping()

    site.slurm.conf.write_text("ClusterName=lab\nSlurmctldHost=localhost\n")

    assert not slurm.ping()
