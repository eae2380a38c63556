"""Updates beside ParallelCluster's own clustermgtd."""

import sys
from pathlib import Path

import pytest
import yaml

from tests.support.changes import GROWN, SHRUNK, ended, states, with_image
from tests.support.lab import cluster_config, cluster_in, queue

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

PROVISION_IMAGE = [sys.executable, str(Path(__file__).parents[2] / "examples/provision_image.py")]
APPLIED = ("succeeded", "applied")
FIRST, SECOND = "q-st-cr-1", "q-st-cr-2"


def submit(stack, text, **options):
    path = stack.directory / "cluster.yaml"
    path.write_text(text)
    return stack.submit(path, **options)


def drain(fleet, node, reason):
    fleet.lab.run("scontrol", "update", f"NodeName={node}", "State=DRAIN", f"Reason={reason}")


def start_job(fleet, node):
    job = fleet.lab.sbatch(f"--nodelist={node}")
    fleet.wait_until("the job", lambda: fleet.lab.job_state(job) == "RUNNING")
    return job


def test_it_is_restarted_and_launches_an_added_queue(make_fleet, make_stack):
    fleet = make_fleet()
    stack = make_stack(lab=fleet.lab)
    job, machines, process = start_job(fleet, FIRST), fleet.running(), fleet.daemon.status()
    fleet.add_template("extra")
    config = yaml.safe_load(cluster_config(queue(), queue("extra", static=1)))
    config["DevSettings"] = {"Timeouts": {"ComputeNodeBootstrapTimeout": 1234}}

    status = submit(stack, yaml.safe_dump(config), provisioned=True).wait(120)

    assert ended(status) == APPLIED
    assert states(status)["stop-clustermgtd"] == states(status)["start-clustermgtd"] == "succeeded"
    assert fleet.daemon.status().state == "running"
    assert fleet.daemon.status().instance != process.instance
    fleet.wait_until("the added node", lambda: fleet.is_in_service("extra-st-cr-1"))
    fleet.await_loops(2)
    assert fleet.running().keys() == {*machines, fleet.instance_of("extra-st-cr-1")}
    assert "node_replacement_timeout=1234" in fleet.log()
    assert fleet.lab.job_state(job) == "RUNNING"


def test_a_drain_ships_an_image_once_jobs_end_and_a_rollback_takes_it_back(make_fleet, make_stack):
    fleet = make_fleet()
    stack = make_stack(lab=fleet.lab, hooks={"provision": PROVISION_IMAGE})
    job, busy_machine, image = start_job(fleet, FIRST), fleet.instance_of(FIRST), fleet.image("new")

    update = submit(stack, with_image("DRAIN", image=image))

    assert ended(update.wait(120)) == APPLIED
    fleet.wait_until("the idle node", lambda: update.status().rollout.waiting == FIRST)
    assert fleet.image_of(SECOND) == image
    assert fleet.is_in_service(SECOND)
    assert fleet.instance_of(FIRST) == busy_machine
    assert fleet.nodes()[FIRST].reason.startswith("slurmroll: outdated")
    assert fleet.lab.job_state(job) == "RUNNING"

    fleet.lab.run("scancel", job)
    rollout = update.wait(120, rollout=True).rollout
    assert (rollout.state, rollout.replaced, rollout.left_alone) == ("done", 2, {})
    assert list(fleet.running().values()) == [image, image]
    assert fleet.is_in_service(FIRST)

    assert ended(stack.client.rollback("lab").wait(120, rollout=True)) == APPLIED
    assert list(fleet.running().values()) == [fleet.official_image] * 2


def test_terminate_replaces_a_busy_node(make_fleet, make_stack):
    fleet = make_fleet()
    stack = make_stack(lab=fleet.lab)
    start_job(fleet, FIRST)
    machines = fleet.running()

    update = submit(stack, with_image("TERMINATE"), provisioned=True)

    rollout = update.wait(120, rollout=True).rollout
    assert (rollout.state, rollout.replaced, rollout.left_alone) == ("done", 2, {})
    assert fleet.is_in_service(FIRST) and fleet.is_in_service(SECOND)
    assert {fleet.instance_of(FIRST), fleet.instance_of(SECOND)}.isdisjoint({None, *machines})
    assert fleet.running().keys().isdisjoint(machines)


def test_a_removed_queue_loses_its_machine_and_no_other_does(make_fleet, make_stack):
    fleet = make_fleet(cluster_config(queue(), queue("extra", static=1)))
    stack = make_stack(lab=fleet.lab)
    kept = {fleet.instance_of(FIRST), fleet.instance_of(SECOND)}

    assert ended(submit(stack, cluster_config()).wait(120)) == APPLIED

    fleet.await_loops(2)
    assert fleet.running().keys() == kept


def test_a_shrunk_queue_leaves_no_machine_behind(make_fleet, make_stack):
    fleet = make_fleet()
    stack = make_stack(lab=fleet.lab)
    kept = fleet.instance_of(FIRST)

    assert ended(submit(stack, SHRUNK).wait(120)) == APPLIED

    # It may have launched the vacated node again, and ends that machine only as an orphan.
    fleet.add_settings(orphaned_instance_timeout=0)
    fleet.await_loops(2)
    assert fleet.running().keys() == {kept}


def test_a_fence_neither_provokes_nor_hinders_it(make_fleet):
    fleet = make_fleet()
    slurm, machines = cluster_in(fleet.lab).slurm, fleet.running()

    slurm.fence("slurmroll-test", [FIRST, SECOND])
    fleet.await_loops(2)
    assert fleet.running() == machines

    drain(fleet, FIRST, "worn out")
    fenced_and_idle = {"cloud", "idle", "reserved"}
    fleet.wait_until("a replacement", lambda: fleet.lab.node_flags(FIRST) == fenced_and_idle)
    assert fleet.instance_of(FIRST) not in (None, *machines)
    assert fleet.instance_of(SECOND) in machines
    assert slurm.reservations()["slurmroll-test"].nodes == "q-st-cr-[1-2]"


def test_an_update_waits_for_a_booting_replacement(make_fleet, make_stack):
    fleet = make_fleet()
    stack = make_stack(lab=fleet.lab)
    machines = fleet.running()
    fleet.hold_boots()
    drain(fleet, FIRST, "worn out")
    fleet.wait_until("a launch", lambda: fleet.instance_of(FIRST) not in (None, *machines))
    replacement, process = fleet.instance_of(FIRST), fleet.daemon.status()

    update = submit(stack, GROWN)

    fleet.await_loops(2)
    assert f"{FIRST} to boot" in update.status().model_dump_json()
    assert fleet.daemon.status() == process
    fleet.finish_boots()
    assert ended(update.wait(120)) == APPLIED
    fleet.await_loops(2)
    assert fleet.instance_of(FIRST) == replacement


def test_a_rollout_outlasts_failing_launches(make_fleet, make_stack):
    fleet = make_fleet()
    stack = make_stack(lab=fleet.lab, timing={"replacement": 5})
    fleet.fail_launches("q")

    update = submit(stack, with_image("DRAIN"), provisioned=True)

    assert ended(update.wait(120)) == APPLIED
    fleet.wait_until("the old machines to end", lambda: not fleet.running())
    fleet.wait_until("a report", lambda: update.status().rollout.stuck == "q-st-cr-[1-2]")
    fleet.allow_launches()
    rollout = update.wait(120, rollout=True).rollout
    assert (rollout.state, rollout.replaced, rollout.stuck) == ("done", 2, "")
    assert fleet.is_in_service(FIRST) and fleet.is_in_service(SECOND)


def test_an_update_does_not_wait_for_a_node_that_cannot_be_launched(make_fleet, make_stack):
    fleet = make_fleet()
    stack = make_stack(lab=fleet.lab, timing={"window_wait": 15})
    fleet.fail_launches("q")
    drain(fleet, FIRST, "worn out")
    fleet.wait_until("its machine to end", lambda: fleet.instance_of(FIRST) is None)

    status = submit(stack, GROWN).wait(120)

    assert ended(status) == APPLIED, status.error


def test_a_rollout_follows_a_node_that_was_already_being_replaced(make_fleet, make_stack):
    fleet = make_fleet()
    stack = make_stack(lab=fleet.lab)
    machines = fleet.running()
    fleet.hold_boots()
    drain(fleet, FIRST, "worn out")
    fleet.wait_until("a launch", lambda: fleet.instance_of(FIRST) not in (None, *machines))
    outdated = fleet.running()

    update = submit(stack, with_image("DRAIN"), provisioned=True, force_window=True)

    assert ended(update.wait(120)) == APPLIED
    # It joins before the restarted daemon has had its first look.
    fleet.daemon.stop()
    fleet.finish_boots()
    fleet.wait_until("it to join", lambda: "down" not in fleet.lab.node_flags(FIRST))
    fleet.daemon.start()
    rollout = update.wait(120, rollout=True).rollout
    assert fleet.running().keys().isdisjoint(outdated), rollout
    assert (rollout.replaced, rollout.left_alone) == (2, {})
