import pytest

from slurmroll.cluster.interface import FileState, NodeCommand
from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import Mount
from tests.simulator.bench import STATIC, build, flags, restart

SCRATCH = Mount(source="fs-1:/", directory="/scratch", fstype="efs")
NOTE = FileState("text", None, None, 0o644)


@pytest.fixture(params=["in memory", "shared"])
def sim(request, tmp_path):
    shared = request.param == "shared"
    return build(tmp_path, shared=shared, speed=1)


def outcomes(call, times):
    seen = []
    for _ in range(times):
        try:
            call()
            seen.append("ok")
        except Fault as fault:
            seen.append(type(fault).__name__)
    return seen


def test_a_fault_skips_some_calls_and_then_fails_some(sim):
    sim.faults.fail("slurm.reconfigure", skip=1, times=2)
    assert outcomes(sim.slurm.reconfigure, 4) == ["ok", "PassingFault", "PassingFault", "ok"]
    assert sim.counts().reconfigures == 2
    assert [call.name for call in sim.calls()] == ["slurm.reconfigure"] * 4


def test_a_lasting_fault_on_a_query_stays_until_cleared(sim):
    sim.faults.fail("slurm.nodes", times=None, passing=False)
    assert outcomes(sim.slurm.nodes, 3) == ["Fault"] * 3
    sim.faults.clear("slurm.nodes")
    assert len(sim.slurm.nodes()) == 6


def test_a_failed_call_can_have_been_applied(sim):
    sim.faults.fail("mounts.mount", applied=True)
    with pytest.raises(PassingFault):
        sim.mounts.mount(SCRATCH)
    assert "/scratch" in sim.mounts.mounted()


def test_a_call_can_report_success_and_do_nothing(sim):
    sim.faults.ignore("clustermgtd.stop")
    sim.clustermgtd.stop()
    assert sim.clustermgtd.status().state == "running"


def test_a_call_can_be_slow(sim):
    sim.faults.delay("slurm.fence", 0.05)
    before = sim.clock.now()
    sim.slurm.fence("ours", [STATIC])
    assert sim.clock.now() - before >= 0.049
    assert sim.slurm.reservations()["ours"].nodes == STATIC


def test_a_full_disk_takes_no_file(sim, tmp_path):
    path = str(tmp_path / "note")
    sim.faults.fill_disk()
    with pytest.raises(PassingFault, match="No space"):
        sim.files.write(path, NOTE)
    assert sim.files.read(path) is None
    sim.faults.clear()
    sim.files.write(path, NOTE)
    assert (sim.files.read(path).content, sim.counts().file_writes) == ("text", 1)


def test_a_controller_can_answer_and_then_die_on_its_next_start_only(sim):
    sim.faults.die_after_start(100)
    restart(sim)
    assert sim.slurm.ping()
    sim.advance(100)
    assert sim.slurmctld.status().state == "failed"
    restart(sim)
    sim.advance(200)
    assert sim.slurm.ping()


def test_a_frozen_controller_applies_a_timed_out_update_on_waking(sim):
    sim.set_delays(unanswered_call=0.01)
    sim.submit_job(nodes=STATIC)
    sim.faults.freeze_controller()
    assert (sim.slurm.ping(), sim.slurmctld.status().state) == (False, "running")
    with pytest.raises(PassingFault, match="timed out"):
        sim.slurm.update_nodes([STATIC], NodeCommand.DRAIN, "update")
    sim.faults.thaw_controller()
    assert flags(sim, STATIC) == "drain+mixed"


def test_a_misspelt_call_is_refused_with_the_real_names(sim):
    with pytest.raises(ValueError, match=r"slurmctld\.start"):
        sim.faults.fail("slurmctld.restart")


@pytest.mark.parametrize(("moment", "state"), [("before", "running"), ("after", "stopped")])
def test_a_crash_in_the_hook_leaves_the_call_undone_or_done(sim, moment, state):
    def crash(when, call):
        if (when, call) == (moment, "clustermgtd.stop"):
            sim.submit_job()
            raise KeyboardInterrupt

    sim.set_hook(crash)
    with pytest.raises(KeyboardInterrupt):
        sim.clustermgtd.stop()
    assert sim.clustermgtd.status().state == state
    assert [job.state for job in sim.slurm.jobs()] == ["RUNNING"]


def test_mounts_stack_and_a_busy_one_stays(sim):
    sim.mounts.mount(SCRATCH)
    sim.mounts.mount(SCRATCH)
    sim.mounts.unmount("/scratch")
    sim.admin.set_busy("/scratch")
    with pytest.raises(Fault, match="busy"):
        sim.mounts.unmount("/scratch")
    assert sim.mounts.mounted()["/scratch"].fstype == "nfs4"


def test_a_reboot_starts_the_daemons_and_mounts_only_fstab(sim):
    sim.admin.mount(Mount(source="/dev/a", directory="/theirs", fstype="ext4"))
    sim.mounts.persist(SCRATCH)
    sim.mounts.mount(Mount(source="/dev/b", directory="/fleeting", fstype="ext4"))
    sim.clustermgtd.stop()
    sim.reboot_head_node()
    sim.advance(1)
    assert sim.mounts.mounted().keys() == {"/theirs", "/scratch"}
    assert (sim.slurm.ping(), sim.clustermgtd.status().state) == (True, "running")
