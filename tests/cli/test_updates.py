"""Updates through real Redis and a real worker, on the simulator."""

import json
import signal
import subprocess

from slurmroll.updates.names import CHAIN
from tests.cli.running import COMMAND, json_of
from tests.support.lab import eventually, queue

LAB = ("--cluster", "lab")


def test_a_change_is_planned_applied_listed_and_rolled_back(stack, cli):
    grown = stack.config(queue(dynamic=4))

    plan = cli("plan", grown, *LAB)
    assert plan.returncode == 0
    for words in ("+NodeName=q-dy-cr-[1-4]", "added  q-dy-cr-[3-4]", "slurmctld is restarted"):
        assert words in plan.stdout
    assert json_of(cli("list", "--json")) == []

    done = stack.cli("submit", grown, *LAB, "--id", "grow", "--reason", "busy", "--wait", "--json")
    status = json_of(done)
    assert (status["state"], status["outcome"], status["revision"]) == ("succeeded", "applied", 1)
    assert status.keys() == stack.client.status("grow").model_dump().keys()
    assert [step for step in CHAIN if f"\n{step} s" not in done.stderr] == []
    assert "q-dy-cr-4" in stack.sim.slurm.nodes()

    assert cli("status", "grow").stdout.startswith(
        "Cluster lab: revision 1 is live, slurmctld up, clustermgtd running\n"
    )
    assert json_of(cli("status", "grow", "--plan", "--json"))["plan"]["reload"] == "restart"
    assert "submitted by" in cli("logs", "grow").stdout
    assert cli("list").stdout.splitlines()[1].split()[:4] == ["grow", "lab", "succeeded", "applied"]
    assert "Revision 1 (live)" in cli("history").stdout
    assert cli("show").stdout == grown.read_text()

    assert cli("rollback", "--wait").returncode == 0
    assert "q-dy-cr-4" not in stack.sim.slurm.nodes()
    assert cli("show", 2).stdout == cli("show", 0).stdout != grown.read_text()
    assert [entry["reason"] for entry in json_of(cli("history", "--json"))] == ["", "busy", ""]

    for args, code in [
        (["submit", stack.config(), *LAB, "--id", "grow"], "id_in_use"),
        (["submit", grown, *LAB, "--kill-jobs", "--wait-for-jobs"], "bad_request"),
        (["submit", grown, *LAB, "--expect-revision", 1, "--wait"], "revision_mismatch"),
        (["retry", "grow", "--step", "reboot"], "unknown_step"),
        (["list", "--cluster", "other"], "unknown_cluster"),
        (["watch", "other"], "unknown_update"),
        (["show", 9], "no_such_revision"),
    ]:
        assert json_of(cli(*args, "--json"), 2)["error"]["code"] == code


def test_a_failure_says_what_happened_and_its_next_command_works(stack, cli):
    stack.sim.faults.fail("slurm.reconfigure", passing=False, message="out of luck")

    done = cli("submit", stack.config(queue(dynamic=4)), *LAB, "--id", "grow", "--wait")

    assert done.returncode == 1
    status = cli("status", "grow")
    assert status.returncode == 0
    for words in (
        "Update grow failed: the earlier configuration is restored",
        "Cause in reconfigure",
        "Command: slurm.reconfigure",
        "Output:\n    out of luck",
        f"Undone\n  {stack.client.status('grow').undone[0]}",
    ):
        assert words in status.stdout
        assert words in done.stdout
    _, *advice = status.stdout.splitlines()[-1].split()
    assert cli(*advice).returncode == 0
    assert "q-dy-cr-4" in stack.sim.slurm.nodes()


def test_a_job_in_the_way_refuses_the_update_until_it_is_waited_for(stack, cli):
    job = stack.sim.submit_job(nodes="q-st-cr-2", name="training")
    shrunk = stack.config(queue(static=1))

    plan = cli("plan", shrunk, *LAB)
    assert plan.returncode == 2
    assert any("training" in line and "would die" in line for line in plan.stdout.splitlines())
    assert json_of(cli("plan", shrunk, *LAB, "--kill-jobs", "--json"))["allowed"]
    refused = cli("submit", shrunk, *LAB, "--id", "shrink", "--wait")
    assert refused.returncode == 2
    assert "slurmroll submit --from shrink --wait-for-jobs" in refused.stdout

    again = ("submit", "--from", "shrink", "--wait-for-jobs", "--id", "patient")
    assert cli(*again).returncode == 0
    eventually(lambda: stack.client.status("patient").state == "waiting")
    watched = cli("watch", "patient", "--timeout", 0.1, "--json")
    assert f"waiting for job {job} to end" in watched.stderr
    waiting = json_of(watched, 4)
    assert (waiting["id"], waiting["error"]["code"]) == ("patient", "wait_timed_out")

    cancelled = json_of(cli("cancel", "patient", "--reason", "later", "--wait", "--json"))
    assert cancelled["state"] == "cancelled"
    assert "later" in cancelled["error"]["message"]
    assert stack.sim.job(job).state == "RUNNING"


def test_a_pause_is_announced_and_ctrl_c_leaves_the_update_queued(stack, cli):
    assert (
        json_of(cli("pause", "--reason", "audit", "--json"))["live"]["paused"]["reason"] == "audit"
    )

    receipt = cli("submit", stack.config(queue(dynamic=4)), *LAB, "--id", "held")
    assert receipt.returncode == 0
    assert "!! The cluster is paused" in receipt.stdout

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*COMMAND, "watch", "held", "--json"],
        env=stack.env,
        # A test run in the background would hand down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        **pipes,
    ) as watcher:
        assert "held" in watcher.stderr.readline()
        watcher.send_signal(signal.SIGINT)
        last = json.loads(watcher.communicate(timeout=30)[0])
    assert (watcher.returncode, last["state"]) == (130, "queued")
    assert "update held goes on" in last["error"]["message"]

    assert "!!" not in cli("resume").stdout
    assert cli("watch", "held").returncode == 0


def test_waiting_for_a_rollout_reports_its_nodes_and_the_plans_warnings(make_stack, run):
    stack = make_stack(simulator={"speed": 60})
    replaced = queue(ComputeSettings={"LocalStorage": {"RootVolume": {"Size": 80}}})
    replaced["ComputeResources"][0] |= {"StaticNodePriority": 10, "DynamicNodePriority": 1}
    args = ("--strategy", "terminate", "--provisioned", "--wait-rollout")

    done = run("submit", stack.config(replaced), *LAB, "--redis", stack.url, *args)

    assert done.returncode == 0, done.stdout
    assert "rollout done: 2 of 2 nodes replaced (TERMINATE)" in done.stdout
    assert "warning" in done.stdout.partition("Warnings\n")[2]
