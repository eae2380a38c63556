"""What the real cluster must cope with and the simulator has no notion of."""

import os
import signal
import time

import pytest

from slurmroll.cluster.interface import NodeCommand
from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import Mount
from slurmroll.slurm import hostlist
from tests.support.lab import (
    appended,
    cluster_config,
    cluster_in,
    custom_settings_file,
    eventually,
    queue,
    running_lab,
    with_timing,
)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    config = cluster_config(queue(static=0, dynamic=400))
    with running_lab(tmp_path_factory, config, clustermgtd=False) as lab:
        yield lab


@pytest.fixture(scope="module")
def cluster(lab):
    theirs = {"TZ": "Asia/Tokyo", "SQUEUE_USERS": "nobody", "SLURM_TIME_FORMAT": "relative"}
    cluster = cluster_in(lab, env=os.environ | theirs)
    assert cluster.slurm.ping()
    return cluster


def restart(cluster):
    cluster.slurmctld.stop()
    cluster.slurmctld.start()
    eventually(cluster.slurm.ping)


def test_array_tasks_and_long_host_lists_are_listed_in_full(lab, cluster):
    scattered = {f"q-dy-cr-{number}" for number in range(1, 400, 2)}
    wide = lab.sbatch("--hold", f"--nodelist={hostlist.fold(scattered)}")
    array = lab.sbatch("--hold", "--array=1-199:2%5")

    jobs = {job.id: job for job in cluster.slurm.jobs()}

    assert jobs.keys() == {wide, *(f"{array}_{task}" for task in range(1, 200, 2))}
    assert set(hostlist.expand(jobs[wide].required_nodes)) == scattered
    cluster.slurm.cancel_jobs(jobs.keys() - {f"{array}_7"})
    assert [job.id for job in cluster.slurm.jobs()] == [f"{array}_7"]
    cluster.slurm.cancel_jobs([f"{array}_7"])


def test_an_option_cannot_pose_as_a_job(lab, cluster):
    job_id = lab.sbatch("--hold")

    with pytest.raises(Fault, match="is not a job id"):
        cluster.slurm.cancel_jobs(["--user=root"])

    assert lab.job_state(job_id) == "PENDING"
    cluster.slurm.cancel_jobs([job_id])


def test_more_nodes_than_one_argument_holds_are_drained_and_fenced(lab, cluster):
    nodes = {f"{'n' * 50}{number}x" for number in range(2700)}
    lines = "\n".join(f"NodeName={node} State=CLOUD" for node in nodes)
    assert len(hostlist.fold(nodes)) > 128 * 1024
    with appended(custom_settings_file(lab.site), lines):
        restart(cluster)
        cluster.slurm.update_nodes(nodes, NodeCommand.DRAIN, "many")
        cluster.slurm.fence("wide", nodes)

        assert {name for name, node in cluster.slurm.nodes().items() if node.reason} == nodes
        assert set(hostlist.expand(cluster.slurm.reservations()["wide"].nodes)) == nodes
        cluster.slurm.fence("wide", ["q-dy-cr-1"])
        assert cluster.slurm.reservations()["wide"].nodes == "q-dy-cr-1"
        cluster.slurm.unfence("wide")
        assert cluster.slurm.reservations() == {}
    restart(cluster)


@pytest.mark.parametrize("damage", ["SlurmctldPort=7000", "SlurmUser=nobody-here", "include gone"])
def test_a_new_worker_reaches_the_controller_as_the_last_one_did(lab, cluster, damage):
    with appended(lab.site.slurm.conf, damage):
        slurm = cluster_in(lab).slurm

        assert slurm.partitions().keys() == {"q"}
        assert not slurm.live_config().matches_disk


def test_a_broken_file_and_no_earlier_contact_is_said_plainly(lab, tmp_path):
    slurm = cluster_in(lab, lab.site.model_copy(update={"state_dir": tmp_path})).slurm

    with appended(lab.site.slurm.conf, "include gone"), pytest.raises(Fault, match="does not load"):
        slurm.nodes()


def test_a_state_directory_that_cannot_be_written_stops_nothing(lab):
    site = lab.site.model_copy(update={"state_dir": lab.site_file / "below-a-file"})

    assert cluster_in(lab, site).slurm.live_config().matches_disk


def test_a_frozen_controller_times_out(lab, cluster):
    slurm = cluster_in(lab, with_timing(lab.site, command=0.3)).slurm
    pid = lab.slurmctld_pid()
    os.kill(pid, signal.SIGSTOP)
    try:
        assert not slurm.ping()
        with pytest.raises(PassingFault) as raised:
            slurm.reconfigure()
    finally:
        os.kill(pid, signal.SIGCONT)

    assert raised.value.command.endswith("scontrol reconfigure")
    assert cluster.slurm.live_config().matches_disk


def test_a_stop_straight_after_a_start_or_a_reconfigure_is_not_lost(cluster):
    cluster.slurm.reconfigure()
    for _ in range(5):
        began = time.monotonic()
        cluster.slurmctld.stop()
        assert time.monotonic() - began < 6
        cluster.slurmctld.start()
    eventually(cluster.slurm.ping)


def test_a_busy_mount_stays_and_an_unknown_type_is_a_lasting_fault(lab, cluster, tmp_path):
    mount = Mount(source="fs-1:/", directory=str(tmp_path / "efs"), fstype="efs")
    cluster.mounts.mount(mount)
    lab.run("touch", f"{mount.directory}/data")
    user = lab.spawn(["sh", "-c", f"cd {mount.directory}; touch ../busy; exec sleep 60"])
    eventually((tmp_path / "busy").exists)

    with pytest.raises(PassingFault, match="busy"):
        cluster.mounts.unmount(mount.directory)
    user.kill()
    user.wait()
    cluster.mounts.unmount(mount.directory)
    with pytest.raises(Fault, match="unknown filesystem type") as raised:
        cluster.mounts.mount(mount.model_copy(update={"fstype": "strangefs"}))

    assert not isinstance(raised.value, PassingFault)
    cluster.mounts.mount(mount)
    assert lab.run("ls", mount.directory) == "data\n"
    assert not list((tmp_path / "efs").iterdir())
