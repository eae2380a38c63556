"""Paced rollouts on real Slurm, Redis and Celery, driven from the command line."""

import json
import threading
import time

import pytest

from slurmroll.cluster import reports
from slurmroll.journal.journal import Journal
from slurmroll.rollout import repairs
from slurmroll.rollout.repairs import Repair
from slurmroll.slurm import hostlist
from tests.lab import looking
from tests.support.lab import cluster_config, eventually, queue
from tests.support.rollouts import Verdicts
from tests.support.threads import repeating

FOUR = cluster_config(queue(static=4, dynamic=0))
NODES = hostlist.expand("q-st-cr-[1-4]")
PLAIN = ["plain-1", "plain-2"]
OUT = {"reserved", "drain", "down", "power_down", "powering_down", "powered_down", "powering_up"}


@pytest.fixture
def check(tmp_path):
    return Verdicts(tmp_path / "check")


def with_image(real, number=1, **sizes):
    changed = queue(
        Image={"CustomAmi": f"ami-{number:017x}"}, **{"static": 4, "dynamic": 0} | sizes
    )
    return real.config(changed, QueueUpdateStrategy="DRAIN")


def out_now(lab):
    nodes = reports.nodes(lab.run("scontrol", "show", "node"))
    return {name for name, node in nodes.items() if node.flags & OUT}


def launches(lab):
    """Each machine that the lab has started since its first ones."""
    lines = map(str.split, (lab.directory / "log/cloud.out").read_text().splitlines())
    starts = (names for _, verb, names in lines if verb in ("replace", "resume"))
    return sorted(name for names in starts for name in hostlist.expand(names))


def rollout_of(real, update_id):
    return real.client.status(update_id).rollout


def test_a_bad_canary_stops_it_and_then_every_node_is_replaced_under_jobs(make_real, check):
    real = make_real(FOUR, rollout={"check": check.argv, "program_timeout": 5})
    lab, diary = real.lab, real.lab.directory / "jobs.txt"
    check.exit_with(1)
    pace = ("--provisioned", "--canary", 1, "--max-unavailable", "50%")

    plan = real.cli("plan", with_image(real), "--cluster", "lab", *pace, "--forecast")
    assert "with at least 2 of 4 nodes in service" in plan.stdout, plan.stdout + plan.stderr

    bad = real.cli("submit", with_image(real), "--cluster", "lab", *pace, "--wait-rollout")

    assert bad.returncode == 1, bad.stdout + bad.stderr
    [shown] = json.loads(real.cli("rollout", "status", "--json").stdout)
    assert shown["rollout"]["state"] == "halted"
    assert [node["phase"] for node in shown["nodes"]] == ["failed", *["queued"] * 3]
    assert launches(lab) == [NODES[0]] and out_now(lab) == {NODES[0]}

    def feed():
        if len(lab.run("squeue", "-h", "-t", "PD").splitlines()) < 2:
            return lab.sbatch("--time=1", script=f"sleep 2; echo $SLURM_JOB_ID >> {diary}")
        return None

    check.exit_with(0)
    with repeating(feed, 0.3) as fed, repeating(lambda: out_now(lab), 0.1) as seen:
        eventually(lambda: len(lab.run("squeue", "-h", "-t", "R").splitlines()) >= 3, 60)
        update = real.submit(with_image(real, 2), provisioned=True)
        assert update.wait(120).state == "succeeded"
        eventually(lambda: (now := rollout_of(real, update.id)).done and now.replacing, 120)
        real.kill_worker()
        real.start_worker()
        rollout = update.wait(180, rollout=True).rollout
    eventually(lambda: not lab.run("squeue", "-h"), 90)

    assert (rollout.state, rollout.done) == ("done", "q-st-cr-[1-4]")
    assert launches(lab) == [NODES[0], *NODES] and set(check.calls()) == set(NODES)
    assert max(map(len, seen)) == 2
    assert sorted(diary.read_text().split()) == sorted(filter(None, fed))
    assert "Restarts=1" not in lab.run("scontrol", "show", "job")
    assert not looking.fences(lab) and not out_now(lab)


@pytest.mark.long
@pytest.mark.parametrize("clustermgtd", [True, False])
def test_the_forecast_is_close_to_the_rollout(make_real, clustermgtd):
    real = make_real(FOUR, lab={"clustermgtd": clustermgtd})
    real.submit(with_image(real), provisioned=True, max_unavailable=2).wait(180, rollout=True)
    for node in NODES[:2]:
        looking.running_job(real.lab, f"--nodelist={node}", "--time=1")
    config, options = with_image(real, 2), {"provisioned": True, "max_unavailable": 1}

    forecast = real.client.plan(config, cluster="lab", forecast=True, **options).rollout.forecast
    began = time.monotonic()
    ends = max(map(int, real.lab.run("env", "SLURM_TIME_FORMAT=%s", "squeue", "-ho%e").split()))
    # Slurm enforces a limit only every 30 s.
    threading.Timer(ends - time.time(), real.lab.run, ("scancel", "--user=root")).start()
    with repeating(lambda: out_now(real.lab), 0.1) as seen:
        real.submit(config, **options).wait(240, rollout=True)
    took = time.monotonic() - began

    print(f"forecast {forecast.seconds:.1f} s, rollout {took:.1f} s")
    assert forecast.lowest == forecast.nodes - max(map(len, seen)) == 3
    assert forecast.seconds == pytest.approx(took, rel=0.25)


@pytest.mark.long
def test_an_abort_takes_back_the_drains_of_a_rollout_without_a_budget(make_real):
    real = make_real(cluster_config(queue(static=1, dynamic=1)))
    lab, nodes = real.lab, ("q-st-cr-1", "q-dy-cr-1")
    jobs = [looking.running_job(lab, f"--nodelist={node}") for node in nodes]
    update = real.apply(with_image(real, static=1, dynamic=1), provisioned=True)
    assert out_now(lab) == set(nodes)

    assert real.cli("rollout", "abort").returncode == 0

    eventually(lambda: not Journal(real.site.state_dir).rollout_ids())
    assert rollout_of(real, update.id).state == "aborted"
    assert not any(lab.node_flags(node) & {"drain", "reserved"} for node in nodes)
    assert all(looking.runs_undisturbed(lab, job) for job in jobs)


@pytest.fixture
def make_plain(make_lab, make_stack, tmp_path):
    """With two nodes that are not cloud nodes. The lab reboots one when it is told to."""

    def make(by_hook, hook=None):
        lab = make_lab(cluster_config(queue(static=1, dynamic=0)), clustermgtd=False)
        program = lab.directory / "restart-node"
        program.write_text('#!/bin/sh\necho "resume ${1:-$(hostname)}" > /run/lab/cloud\n')
        program.chmod(0o755)
        with lab.site.slurm.conf.open("a") as conf:
            conf.write("NodeName=plain-[1-2] CPUs=2 NodeAddr=127.0.0.[11-12]\n")
            conf.write("PartitionName=plain Nodes=plain-[1-2]\n")
            conf.write("" if by_hook else f"RebootProgram={program}\n")
        lab.supervised("slurmctld").stop()
        lab.supervised("slurmctld").start()
        lab.inside("/run/lab/cloud").write_text("adopt plain-[1-2]\n")
        eventually(lambda: all(lab.node_flags(node) == {"idle"} for node in PLAIN), 60)
        return make_stack(lab=lab, rollout={"replace": hook or ([str(program)] if by_hook else [])})

    return make


@pytest.mark.long
@pytest.mark.parametrize("by_hook", [False, True], ids=["RebootProgram", "hook"])
def test_other_nodes_are_rebooted_for_an_update_and_for_a_repair(make_plain, by_hook):
    real = make_plain(by_hook)
    lab, journal = real.lab, Journal(real.site.state_dir)
    same = real.config(queue(static=1, dynamic=0))

    with repeating(lambda: out_now(lab), 0.1) as seen:
        update = real.submit(same, replace_nodes="plain-[1-2]", max_unavailable=1)
        status = update.wait(180, rollout=True)
    assert status.rollout and status.rollout.done == "plain-[1-2]", (status.error, status.rollout)
    assert launches(lab) == PLAIN and max(map(len, seen)) == 1 and not out_now(lab)

    job = looking.running_job(lab, "--partition=plain", "--nodelist=plain-1", "--requeue")
    replace = Repair(node="plain-1", id="a", action="replace", reason="card 2", grace=0)
    repairs.ask(journal, [replace, Repair(node="plain-2", id="b", action="hold", reason="hot")])
    eventually(lambda: repairs.progress(journal)["plain-1"].outcome == "replaced", 120)
    assert "Restarts=1" in lab.run("scontrol", "show", "job", job)
    assert "Reason=slurmroll: hot" in lab.run("scontrol", "show", "node", "plain-2")
    lab.run("scontrol", "update", "NodeName=plain-2", "State=RESUME")
    eventually(lambda: repairs.progress(journal)["plain-2"].outcome == "resumed", 60)
    eventually(lambda: not out_now(lab))
    assert launches(lab) == ["plain-1", *PLAIN]


@pytest.mark.long
def test_no_drain_of_ours_outlasts_its_reservation(make_plain):
    real = make_plain(by_hook=True, hook=["/bin/false"])
    lab, journal = real.lab, Journal(real.site.state_dir)
    same = real.config(queue(static=1, dynamic=0))
    assert real.submit(same, replace_nodes="plain-1").wait(120, rollout=True).rollout.failed
    repairs.ask(journal, [Repair(node="plain-2", id="a", action="hold", reason="hot")])
    eventually(lambda: repairs.progress(journal)["plain-2"].drained, 60)

    assert real.cli("rollout", "release").returncode == 0
    lab.run("scontrol", "delete", f"ReservationName={repairs.fence_of('plain-2')}")

    eventually(lambda: not out_now(lab), 60)
