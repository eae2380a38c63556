import pytest

from slurmroll.cluster.interface import NodeCommand
from slurmroll.errors import Fault
from tests.simulator.bench import DYNAMIC, OTHER_STATIC, STATIC, edit, flags, losses, restart

ASAP, FORCE = NodeCommand.POWER_DOWN_ASAP, NodeCommand.POWER_DOWN_FORCE


def test_jobs_fill_the_nodes_that_are_up_before_resuming_one(slurm):
    jobs = [slurm.job(slurm.submit_job(cpus=2)) for _ in range(3)]
    assert [(job.nodes, job.state) for job in jobs] == [
        (STATIC, "RUNNING"),
        (OTHER_STATIC, "RUNNING"),
        (DYNAMIC, "CONFIGURING"),
    ]
    assert flags(slurm, STATIC) == "allocated"
    assert flags(slurm, DYNAMIC) == "mixed+not_responding+powering_up"


def test_a_dynamic_node_boots_works_idles_and_powers_down(slurm):
    job = slurm.submit_job(cpus=4, duration=100)
    seen = []
    for seconds in (31, 100, 601, 30):
        slurm.advance(seconds)
        seen.append(flags(slurm, DYNAMIC))
    assert seen == ["allocated", "idle", "idle+powering_down", "idle+powered_down"]
    assert slurm.job(job).state == "COMPLETED"
    assert flags(slurm, STATIC) == "idle"
    assert slurm.replacements() == {}


def test_a_waiting_job_starts_when_its_slots_are_free(slurm):
    first, second = (slurm.submit_job(cpus=2, node_count=6, duration=50) for _ in range(2))
    slurm.advance(79)
    assert [slurm.job(job).state for job in (first, second)] == ["RUNNING", "PENDING"]
    slurm.advance(2)
    assert [slurm.job(job).state for job in (first, second)] == ["COMPLETED", "RUNNING"]


def test_a_held_job_waits_for_release_and_a_cancelled_one_counts_as_lost(slurm):
    job = slurm.submit_job(held=True)
    assert slurm.job(job).state == "PENDING"
    slurm.release_job(job)
    assert slurm.job(job).state == "RUNNING"
    slurm.slurm.cancel_jobs([job, "999"])
    assert losses(slurm) == {job: "CANCELLED"}
    assert flags(slurm, STATIC) == "idle"


@pytest.mark.parametrize(
    "request_", [{"partition": "ghost"}, {"cpus": 5}, {"node_count": 7}, {"nodes": "ghost"}]
)
def test_a_job_that_can_never_run_is_rejected(slurm, request_):
    with pytest.raises(Fault):
        slurm.submit_job(**request_)
    assert slurm.slurm.jobs() == []


def test_a_closed_partition_holds_or_rejects_jobs(slurm):
    slurm.admin.set_partition_state("q", "DOWN")
    job = slurm.submit_job()
    slurm.admin.set_partition_state("q", "INACTIVE")
    with pytest.raises(Fault, match="INACTIVE"):
        slurm.submit_job()
    assert slurm.job(job).state == "PENDING"
    restart(slurm)
    assert slurm.job(job).state == "RUNNING"


def test_a_fence_blocks_new_jobs_through_power_down_and_restart(slurm):
    old = slurm.submit_job(nodes=STATIC)
    slurm.slurm.fence("ours", [STATIC])
    new = slurm.submit_job(nodes=STATIC)
    assert flags(slurm, STATIC) == "mixed+reserved"
    slurm.slurm.update_nodes([STATIC], ASAP)
    slurm.finish_job(old)
    slurm.advance(60)
    restart(slurm)
    assert slurm.job(new).state == "PENDING"
    slurm.slurm.unfence("ours")
    assert slurm.job(new).state == "CONFIGURING"
    assert losses(slurm) == {}


def test_asap_lets_the_job_finish(slurm):
    slurm.submit_job(nodes=STATIC, duration=100)
    slurm.slurm.update_nodes([STATIC], ASAP, "update")
    slurm.advance(99)
    assert flags(slurm, STATIC) == "drain+mixed+power_down"
    slurm.advance(60)
    assert flags(slurm, STATIC) == "idle+powered_down"
    assert (losses(slurm), slurm.replacements()) == ({}, {STATIC: 1})


def test_force_requeues_with_a_delay_and_fails_what_forbids_it(slurm):
    again, once = slurm.submit_job(nodes=STATIC), slurm.submit_job(nodes=STATIC, requeue=False)
    slurm.slurm.update_nodes([STATIC], FORCE)
    assert losses(slurm) == {again: "REQUEUED", once: "NODE_FAIL"}
    slurm.advance(119)
    assert slurm.job(again).state == "PENDING"
    slurm.advance(40)
    assert slurm.job(again).state == "RUNNING"


def test_force_repeated_is_harmless_only_until_the_node_is_back(slurm):
    booted = slurm.slurm.boot_times([STATIC])[STATIC]
    for _ in range(2):
        slurm.slurm.update_nodes([STATIC], FORCE)
        slurm.advance(17)
    assert flags(slurm, STATIC) == "idle+powered_down"
    job = slurm.submit_job(nodes=STATIC)
    slurm.advance(31)
    assert slurm.slurm.boot_times([STATIC])[STATIC] > booted
    slurm.slurm.update_nodes([STATIC], FORCE)
    slurm.advance(2)
    assert (losses(slurm), slurm.replacements()) == ({job: "REQUEUED"}, {STATIC: 2})


def test_a_power_down_clears_an_administrators_drain_and_leaves_our_reason(slurm):
    slurm.admin.drain(STATIC, "bad fan")
    slurm.slurm.update_nodes([STATIC], FORCE, "update")
    slurm.advance(60)
    assert flags(slurm, STATIC) == "idle+powered_down"
    assert slurm.slurm.nodes()[STATIC].reason == "update"
    slurm.slurm.update_nodes([STATIC], NodeCommand.POWER_UP)
    slurm.advance(60)
    assert (flags(slurm, STATIC), slurm.slurm.nodes()[STATIC].reason) == ("idle", "")


def test_powering_down_a_powered_down_node_makes_it_unusable_for_a_while(slurm):
    slurm.slurm.update_nodes([DYNAMIC], FORCE)
    keeps_flag = slurm.slurm.installed_version() == (24, 11)
    assert ("powered_down" in flags(slurm, DYNAMIC)) == keeps_flag
    job = slurm.submit_job(nodes=DYNAMIC)
    slurm.advance(20)
    assert slurm.job(job).state == "PENDING"
    slurm.advance(20)
    assert slurm.job(job).state == "CONFIGURING"


def test_a_drain_on_a_powered_down_node_stays_until_it_is_lifted(slurm):
    slurm.slurm.update_nodes([DYNAMIC], NodeCommand.DRAIN, "update")
    slurm.advance(3600)
    assert flags(slurm, DYNAMIC) == "drain+idle+powered_down"
    slurm.slurm.update_nodes([DYNAMIC, STATIC], NodeCommand.UNDRAIN)
    assert slurm.slurm.nodes()[DYNAMIC] == slurm.slurm.nodes()["q-dy-c-2"]


@pytest.mark.parametrize(("nodes", "reason"), [([STATIC, "ghost"], "update"), ([STATIC], "")])
def test_a_drain_with_an_unknown_name_or_no_reason_changes_nothing(slurm, nodes, reason):
    with pytest.raises(Fault):
        slurm.slurm.update_nodes(nodes, NodeCommand.DRAIN, reason)
    assert flags(slurm, STATIC) == "idle"


def test_nodes_outside_the_cloud_are_up_and_offer_at_most_256_slots(slurm):
    edit(slurm, "PartitionName=q ", "NodeName=big CPUs=512\nPartitionName=q ")
    restart(slurm)
    assert slurm.job(slurm.submit_job(cpus=256)).state == "RUNNING"
    assert slurm.slurm.nodes()["big"].flags == {"allocated"}
