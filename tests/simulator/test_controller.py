import pytest

from slurmroll.cluster.interface import NodeCommand, Reservation
from slurmroll.errors import Fault, PassingFault
from tests.simulator.bench import (
    DYNAMIC,
    OTHER_STATIC,
    STATIC,
    append,
    build,
    edit,
    flags,
    losses,
    restart,
)


def test_a_started_controller_runs_before_it_answers(slurm):
    first = slurm.slurmctld.status().instance
    slurm.slurmctld.stop()
    slurm.slurmctld.start()
    assert slurm.slurmctld.status().state == "running"
    assert slurm.slurmctld.status().instance != first
    assert not slurm.slurm.ping()
    slurm.advance(1)
    assert slurm.slurm.ping()


def test_a_call_to_a_stopped_controller_waits_and_fails(slurm):
    slurm.slurmctld.stop()
    before = slurm.clock.now()
    with pytest.raises(PassingFault):
        slurm.slurm.nodes()
    assert slurm.clock.now() - before == 9


def test_jobs_and_drains_survive_a_restart_that_adds_nodes(slurm):
    running, held = slurm.submit_job(nodes=STATIC), slurm.submit_job(held=True)
    slurm.admin.drain(OTHER_STATIC, "bad fan")
    edit(slurm, "q-dy-c-[1-4]", "q-dy-c-[1-8]")
    restart(slurm)
    assert {j.id: j.state for j in slurm.slurm.jobs()} == {running: "RUNNING", held: "PENDING"}
    assert flags(slurm, STATIC) == "mixed"
    assert slurm.slurm.nodes()[OTHER_STATIC].reason == "bad fan"
    assert slurm.slurm.partitions()["q"].nodes == "q-dy-c-[1-8],q-st-c-[1-2]"


def test_boot_times_are_unknown_for_a_moment_after_a_restart(slurm):
    booted = slurm.slurm.boot_times([STATIC, DYNAMIC])
    assert booted[STATIC] < slurm.clock.now()
    assert booted[DYNAMIC] is None
    restart(slurm)
    assert slurm.slurm.boot_times([STATIC]) == {STATIC: None}
    slurm.advance(5)
    assert slurm.slurm.boot_times([STATIC, DYNAMIC]) == booted


@pytest.mark.parametrize(
    ("version", "keep", "after_reconfigure", "after_restart"),
    [
        ("22.05", False, "UP", "UP"),
        ("24.11", False, "UP", "UP"),
        ("22.05", True, "INACTIVE", "UP"),
        ("24.11", True, "INACTIVE", "INACTIVE"),
    ],
)
def test_partition_state_reverts(tmp_path, version, keep, after_reconfigure, after_restart):
    sim = build(tmp_path, version=version)
    if keep:
        append(sim, "ReconfigFlags=KeepPartState")
    sim.slurm.set_partition_state("q", "INACTIVE")
    sim.slurm.reconfigure()
    assert sim.slurm.partitions()["q"].state == after_reconfigure
    sim.slurm.set_partition_state("q", "INACTIVE")
    restart(sim)
    assert sim.slurm.partitions()["q"].state == after_restart


def test_removing_a_partition_kills_its_running_and_pending_jobs(slurm):
    running = slurm.submit_job("spare")
    pending = slurm.submit_job("q,spare", held=True)
    slurm.submit_job("q")
    edit(slurm, "PartitionName=spare Nodes=ALL", "")
    slurm.slurm.reconfigure()
    assert losses(slurm) == {running: "NODE_FAIL", pending: "NODE_FAIL"}


def test_removing_a_node_kills_jobs_leaks_the_machine_and_leaves_its_reservations(slurm):
    running = slurm.submit_job(nodes=OTHER_STATIC)
    asking = slurm.submit_job(nodes=OTHER_STATIC, held=True)
    slurm.slurm.fence("both", [STATIC, OTHER_STATIC])
    slurm.slurm.fence("only", [OTHER_STATIC])
    edit(slurm, "q-st-c-[1-2]", STATIC)
    restart(slurm)
    assert losses(slurm) == {running: "NODE_FAIL", asking: "NODE_FAIL"}
    assert slurm.leaked_machines() == [OTHER_STATIC]
    assert slurm.slurm.reservations() == {"both": Reservation(STATIC)}


@pytest.mark.parametrize(("wait", "leaked"), [(0, [OTHER_STATIC]), (40, [])])
def test_only_a_power_down_that_has_happened_prevents_a_leak(slurm, wait, leaked):
    slurm.slurm.update_nodes([OTHER_STATIC], NodeCommand.POWER_DOWN_FORCE)
    slurm.advance(wait)
    slurm.slurmctld.stop()
    slurm.advance(10)
    edit(slurm, "q-st-c-[1-2]", STATIC)
    restart(slurm)
    assert slurm.leaked_machines() == leaked


def test_changing_cpus_requeues_the_job_but_changing_features_does_not(slurm):
    job = slurm.submit_job(nodes=STATIC)
    edit(slurm, "CPUs=2", "CPUs=2 Feature=new")
    restart(slurm)
    assert losses(slurm) == {}
    edit(slurm, "CPUs=2", "CPUs=3")
    restart(slurm)
    assert losses(slurm) == {job: "REQUEUED"}


def test_a_job_that_ends_while_the_controller_is_away_completes(slurm):
    job = slurm.submit_job("spare", duration=10)
    slurm.slurmctld.stop()
    slurm.advance(20)
    edit(slurm, "PartitionName=spare Nodes=ALL", "")
    restart(slurm)
    assert slurm.job(job).state == "COMPLETED"


def test_22_05_dies_unsaved_when_reconfigured_with_other_nodes(sim):
    sim.submit_job()
    sim.advance(10)
    recent = sim.submit_job()
    edit(sim, "q-dy-c-[1-4]", "q-dy-c-[1-5]")
    with pytest.raises(Fault):
        sim.slurm.reconfigure()
    assert sim.slurmctld.status().state == "failed"
    assert losses(sim) == {recent: "VANISHED"}


def test_24_11_takes_other_nodes_on_reconfigure(tmp_path):
    sim = build(tmp_path, version="24.11")
    edit(sim, "q-dy-c-[1-4]", "q-dy-c-[1-5]")
    sim.slurm.reconfigure()
    assert flags(sim, "q-dy-c-5") == "idle+powered_down"


def test_22_05_needs_a_restart_for_another_plugin(sim):
    append(sim, "SchedulerType=sched/builtin")
    with pytest.raises(Fault, match="require restart"):
        sim.slurm.reconfigure()
    assert sim.slurm.live_config().settings["schedulertype"] == "sched/backfill"
    restart(sim)
    assert sim.slurm.live_config().settings["schedulertype"] == "sched/builtin"


def test_a_bad_file_lets_the_start_succeed_and_then_kills_the_controller(slurm):
    append(slurm, "MaxJobCont=5")
    slurm.slurmctld.stop()
    slurm.slurmctld.start()
    assert slurm.slurmctld.status().state == "running"
    slurm.advance(1)
    assert slurm.slurmctld.status().state == "failed"
    assert "MaxJobCont" in slurm.slurmctld.recent_output()


@pytest.mark.parametrize(
    ("version", "manager", "reported", "state"),
    [
        ("22.05", "systemd", True, "failed"),
        ("24.11", "systemd", True, "running"),
        ("24.11", "supervisord", False, "failed"),
    ],
)
def test_reconfiguring_with_a_bad_file(tmp_path, version, manager, reported, state):
    sim = build(tmp_path, version=version, manager=manager)
    append(sim, "MaxJobCont=5")
    if reported:
        with pytest.raises(Fault):
            sim.slurm.reconfigure()
    else:
        sim.slurm.reconfigure()
    assert sim.slurmctld.status().state == state


@pytest.mark.parametrize(("wait", "survives"), [(0, False), (6, True)])
def test_a_kill_loses_what_was_not_yet_saved(slurm, wait, survives):
    slurm.slurm.update_nodes([STATIC], NodeCommand.DRAIN, "update")
    slurm.slurm.fence("ours", [DYNAMIC])
    slurm.advance(wait)
    slurm.reboot_head_node()
    slurm.advance(1)
    assert ("drain" in flags(slurm, STATIC)) == survives
    assert ("ours" in slurm.slurm.reservations()) == survives


def test_even_a_comment_in_an_include_differs_from_the_live_configuration(slurm):
    edit(slurm, "Default=YES", "Default=YES # note")
    assert not slurm.slurm.live_config().matches_disk
    slurm.slurm.reconfigure()
    assert slurm.slurm.live_config().matches_disk
    assert slurm.slurm.live_config().settings["suspendtime"] == "600 sec"


@pytest.mark.parametrize(("version", "visible"), [("22.05", 2), ("24.11", 6)])
def test_22_05_hides_powered_down_nodes_without_private_data(tmp_path, version, visible):
    sim = build(tmp_path, version=version)
    edit(sim, "PrivateData=cloud", "")
    sim.slurm.reconfigure()
    assert len(sim.slurm.nodes()) == visible


@pytest.mark.parametrize(
    ("line", "code", "key"),
    [
        ("MaxJobCont=5", "slurm_rejects", "MaxJobCont"),
        ("SuspendExcStates=down", "slurm_rejects", "SuspendExcStates"),
        ("NodeName=extra MaxTime=5", "slurm_rejects", "MaxTime"),
        ("MaxJobCount=many", "slurm_rejects", "MaxJobCount"),
        ("PartitionName=p MaxTime=soon", "slurm_rejects", "MaxTime"),
        ("SchedulerType=sched/nope", "slurm_rejects", "SchedulerType"),
        (f"NodeName={STATIC}", "defined_twice", "NodeName"),
        ("PartitionName=q", "defined_twice", "PartitionName"),
        ("PartitionName=p Nodes=ghost", "unknown_node", "Nodes"),
        ("NodeSet=s Nodes=ghost", "unknown_node", "Nodes"),
        ("ClusterName=other", "cluster_renamed", "ClusterName"),
        ("include gone.conf", "include_missing", None),
    ],
)
def test_a_rehearsal_names_file_line_and_key_and_changes_nothing(sim, line, code, key):
    path = sim.site.slurm.etc_dir / "nodes.conf"
    (finding,) = sim.rehearse({str(path): f"{path.read_text()}{line}\n"}).findings
    assert (finding.code, finding.file, finding.line, finding.path) == (code, str(path), 5, key)
    assert sim.slurm.live_config().matches_disk
    assert sim.calls() == []


def test_a_rehearsal_sees_removed_files_and_passes_good_ones(sim):
    path = str(sim.site.slurm.etc_dir / "nodes.conf")
    assert sim.rehearse({path: None}).findings[0].code == "include_missing"
    assert not sim.rehearse({path: "NodeName=n[1-9] CPUs=512\n"}).findings
