"""What steps may rely on, held to be true of real Slurm and of the simulator alike."""

import pytest

from slurmroll.cluster.interface import FileState, NodeCommand
from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import Mount
from slurmroll.slurm import hostlist
from tests.cluster.benches import RealBench, simulated_bench
from tests.support.lab import (
    appended,
    cluster_config,
    custom_settings_file,
    queue,
    running_lab,
)

CONFIG = cluster_config(queue(static=4, dynamic=2))
A, B, C, D = hostlist.expand("q-st-cr-[1-4]")
ASLEEP, WOKEN = "q-dy-cr-1", "q-dy-cr-2"


@pytest.fixture(scope="module")
def real_bench(tmp_path_factory):
    with running_lab(tmp_path_factory, CONFIG) as lab:
        yield RealBench(lab)


@pytest.fixture(params=["real", "simulated 22.05", "simulated 24.11"])
def bench(request, tmp_path):
    """With clustermgtd stopped."""
    if request.param == "real":
        bench = request.getfixturevalue("real_bench")
    else:
        version = {"slurm_version": request.param.split()[1]}
        bench = simulated_bench(tmp_path, CONFIG, simulator=version)
    bench.tidy()
    return bench


@pytest.fixture
def slurm(bench):
    return bench.cluster.slurm


def names(host_list):
    return set(hostlist.expand(host_list))


def test_a_new_cluster_runs_its_files_with_only_static_nodes_up(slurm):
    config, nodes = slurm.live_config(), slurm.nodes()

    assert config.matches_disk
    assert config.version == slurm.installed_version()
    assert config.settings["clustername"] == "lab"
    assert (nodes[A].flags, nodes[A].cpus, nodes[A].reason) == ({"idle", "cloud"}, 2, "")
    assert nodes[ASLEEP].flags == {"idle", "cloud", "powered_down"}
    assert names(slurm.partitions()["q"].nodes) == nodes.keys()
    assert slurm.boot_times([ASLEEP, "unknown"]) == {ASLEEP: None, "unknown": None}
    assert slurm.nodes_and_boots() == (nodes, slurm.boot_times(nodes))


def test_a_reason_is_free_text(slurm):
    reason = 'fan | State=IDLE [see] "ticket"\nNodeName=other'

    slurm.update_nodes([A], NodeCommand.DRAIN, reason)

    assert "drain" in slurm.nodes()[A].flags
    assert {name: node.reason for name, node in slurm.nodes().items() if "drain" in node.flags} == {
        A: reason
    }
    slurm.update_nodes([A, B], NodeCommand.UNDRAIN)
    assert "drain" not in slurm.nodes()[A].flags


@pytest.mark.parametrize("bad", ["a-stranger", "ALL", "q_nodes", "q-st-cr-[1-4]", ""])
def test_a_bad_node_name_is_a_lasting_fault(slurm, bad):
    with pytest.raises(Fault) as raised:
        slurm.update_nodes([A, bad], NodeCommand.DRAIN, "why")

    assert not isinstance(raised.value, PassingFault)
    # Whether A changed is not promised: Slurm works through the list up to the bad name.
    assert {name for name, node in slurm.nodes().items() if "drain" in node.flags} <= {A}


def test_a_job_is_listed_whatever_its_name_until_it_is_cancelled(bench, slurm):
    job_id = bench.submit(A, name="a|b\n7|c")
    bench.until(lambda: bench.job(job_id).state == "RUNNING")

    (job,) = slurm.jobs()
    assert (job.name, job.partitions, job.nodes, job.required_nodes) == ("a|b\n7|c", ("q",), A, A)
    assert "mixed" in bench.flags(A)

    slurm.cancel_jobs([job_id, "99999"])
    bench.until(lambda: not slurm.jobs())


def test_a_fence_holds_new_jobs_through_restart_and_reconfigure(bench, slurm):
    running = bench.running_job(A)
    slurm.update_nodes([B], NodeCommand.DRAIN, "broken")
    bench.reserve("theirs", C)
    fenced = {A, B, C, D, ASLEEP}

    slurm.fence("ours", fenced)
    waiting = [bench.submit(node) for node in (A, D, ASLEEP)]
    bench.restart_controller()
    slurm.reconfigure()
    bench.cluster.clock.sleep(bench.scheduling_round)

    assert {name: names(held.nodes) for name, held in slurm.reservations().items()} == {
        "ours": fenced,
        "theirs": {C},
    }
    assert [bench.job(job).state for job in (running, *waiting)] == ["RUNNING"] + ["PENDING"] * 3
    assert slurm.nodes()[B].reason == "broken"

    slurm.fence("ours", [A, ASLEEP])
    bench.until(lambda: bench.job(waiting[1]).state == "RUNNING")
    assert bench.job(waiting[0]).state == "PENDING"


def test_a_partitions_fence_takes_in_the_nodes_that_it_gains(bench, slurm):
    settings = custom_settings_file(bench.site)
    with appended(settings, f"PartitionName=growing Nodes={A}"):
        bench.restart_controller()
        slurm.fence_partition("ours", "growing")
    with appended(settings, f"PartitionName=growing Nodes={A},{B}"):
        bench.restart_controller()

        assert names(slurm.reservations()["ours"].nodes) == {A, B}
        slurm.unfence("ours")
    bench.restart_controller()


def test_a_fence_can_be_lifted_twice_and_set_to_nothing(slurm):
    slurm.fence("first", [A])
    slurm.fence("second", [A])

    slurm.unfence("first")
    slurm.unfence("first")
    slurm.fence("second", [])

    assert slurm.reservations() == {}


def test_a_node_in_no_partition_shows_and_its_fence_goes_with_it(bench, slurm):
    lines = f"NodeName=lone CPUs=3 State=CLOUD\nPartitionName=secret Nodes={A} Hidden=YES"
    with appended(custom_settings_file(bench.site), lines):
        bench.restart_controller()
        assert slurm.nodes()["lone"].cpus == 3
        assert slurm.partitions()["secret"].nodes == A
        slurm.fence("only", ["lone"])
        slurm.fence("both", ["lone", A])

    bench.restart_controller()

    assert "lone" not in slurm.nodes()
    assert slurm.reservations().keys() == {"both"}
    assert A in names(slurm.reservations()["both"].nodes)


def test_a_restart_reopens_a_closed_partition_and_keeps_a_drain(bench, slurm):
    slurm.set_partition_state("q", "INACTIVE")
    slurm.update_nodes([A], NodeCommand.DRAIN, "broken")
    assert slurm.partitions()["q"].state == "INACTIVE"
    before = bench.cluster.slurmctld.status()
    keeps = "keeppartstate" in slurm.live_config().settings.get("reconfigflags", "").lower()

    bench.restart_controller()

    kept = keeps and slurm.installed_version() >= (24, 11)
    assert slurm.partitions()["q"].state == ("INACTIVE" if kept else "UP")
    assert slurm.nodes()[A].reason == "broken"
    assert bench.cluster.slurmctld.status().instance != before.instance


def test_an_edit_is_live_only_after_a_reconfigure(bench, slurm):
    with appended(custom_settings_file(bench.site), "KillWait=41"):
        assert not slurm.live_config().matches_disk

        slurm.reconfigure()

        assert slurm.live_config().matches_disk
        assert slurm.live_config().settings["killwait"].split()[0] == "41"
    slurm.reconfigure()


@pytest.mark.parametrize("damage", ["# a comment", "NoSuchKey=1", "include gone.conf", "words"])
def test_the_controller_is_reached_at_once_whatever_is_on_disk(bench, slurm, damage):
    began = bench.cluster.clock.now()
    with appended(bench.site.slurm.conf, damage):
        assert slurm.ping()
        assert A in slurm.nodes()
        assert slurm.installed_version() >= (22, 5)
        assert not slurm.live_config().matches_disk
    assert bench.cluster.clock.now() - began < 5


def test_a_stopped_controller_is_a_passing_fault_and_a_crashed_one_is_failed(bench, slurm):
    service = bench.cluster.slurmctld
    service.stop()
    service.stop()

    assert service.status().state == "stopped"
    assert not slurm.ping()
    assert slurm.installed_version() >= (22, 5)
    slurm.update_nodes([], NodeCommand.DRAIN, "no call is made")
    with pytest.raises(PassingFault):
        bench.impatient_cluster.slurm.nodes()

    bench.start_controller()
    started = service.status()
    service.start()
    assert service.status() == started

    bench.crash_controller()
    bench.until(lambda: service.status().state == "failed")


def test_a_controller_that_cannot_start_says_why(bench):
    service = bench.cluster.slurmctld
    service.stop()
    with appended(custom_settings_file(bench.site), "PartitionName=z Nodes=nowhere"):
        service.start()
        bench.until(lambda: service.status().state == "failed")

    assert "partition z" in service.recent_output()


def test_a_node_powers_up_with_a_fresh_boot_and_force_ends_its_job(bench, slurm):
    asked = bench.cluster.clock.now()
    slurm.update_nodes([WOKEN], NodeCommand.POWER_UP)
    bench.until(lambda: bench.flags(WOKEN) == {"idle", "cloud"}, 200)
    assert slurm.boot_times([WOKEN])[WOKEN] > asked
    job_id = bench.running_job(WOKEN)

    slurm.update_nodes([WOKEN], NodeCommand.POWER_DOWN_ASAP, "outdated")
    assert {"drain", "power_down"} <= bench.flags(WOKEN)
    assert bench.job(job_id).state == "RUNNING"

    slurm.update_nodes([WOKEN], NodeCommand.POWER_DOWN_FORCE, "outdated")
    bench.until(lambda: "powered_down" in bench.flags(WOKEN), 200)
    assert "drain" not in bench.flags(WOKEN)
    assert bench.job(job_id) is None


def test_clustermgtd_beats_and_replaces_a_drained_static_node(bench, slurm):
    cluster = bench.cluster
    assert cluster.clustermgtd.status().state == "stopped"
    slurm.update_nodes([D], NodeCommand.DRAIN, "outdated")
    drained = cluster.clock.now()

    cluster.clustermgtd.start()

    # A node shows as idle a moment before its slurmd has told of the boot.
    bench.until(lambda: bench.flags(D) == {"idle", "cloud"} and slurm.boot_times([D])[D], 200)
    assert slurm.boot_times([D])[D] > drained
    assert drained < cluster.fleet.last_heartbeat() <= cluster.clock.now()


def test_the_fleet_status_is_read_afresh(bench):
    assert bench.cluster.fleet.status() == "RUNNING"
    bench.set_fleet_status("PROTECTED")
    assert bench.cluster.fleet.status() == "PROTECTED"
    bench.set_fleet_status("RUNNING")


def test_mounts_stack_and_are_persisted_apart_from_that(bench, tmp_path):
    mounts, directory = bench.cluster.mounts, str(tmp_path / "my dätä")
    mount = Mount(source="fs-0123:/", directory=directory, fstype="efs", options="_netdev")

    mounts.mount(mount)
    mounts.mount(mount)
    mounts.unmount(directory)
    assert directory in mounts.mounted()
    assert directory not in mounts.persisted()

    mounts.unmount(directory)
    mounts.unmount(directory)
    mounts.persist(mount)
    assert directory not in mounts.mounted()
    assert mounts.persisted()[directory] == mount

    mounts.forget(directory)
    mounts.forget(directory)
    assert directory not in mounts.persisted()


def test_a_file_is_written_with_its_directories_and_removed(bench, tmp_path):
    files, path = bench.cluster.files, str(tmp_path / "new/file")

    files.write(path, FileState("text\n", None, None, 0o640))
    assert (files.read(path).content, files.read(path).mode) == ("text\n", 0o640)

    files.remove(path)
    files.remove(path)
    assert files.read(path) is None


def test_a_rehearsal_points_at_a_misspelt_key_and_changes_nothing(bench, slurm):
    path = str(custom_settings_file(bench.site))
    before = bench.cluster.slurmctld.status()

    good = bench.cluster.rehearse({path: "MaxJobCount=500\n"})
    bad = bench.cluster.rehearse({path: "# ours\nMaxJobCont=500\n"})

    assert good.complete
    assert not good.findings
    assert [(f.level, f.file, f.line, f.path) for f in bad.findings] == [
        ("error", path, 2, "MaxJobCont")
    ]
    assert bench.cluster.slurmctld.status() == before
    assert slurm.live_config().matches_disk
