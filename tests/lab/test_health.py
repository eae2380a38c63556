"""Health reports on real Slurm, Redis and Celery."""

import json

import pytest

from slurmroll.cluster import reports
from tests.health.samples import NODE, dead_card, generic
from tests.lab import looking
from tests.support.lab import cluster_config, eventually, queue

OTHER = "q-st-cr-2"


def deeds(real, node=NODE):
    return [deed.what for each in real.client.health("lab", node).nodes for deed in each.history]


def test_a_card_fault_drains_requeues_and_replaces_a_node_and_it_returns(make_real):
    real = make_real(health={"mode": "repair", "grace": 3})
    lab, file = real.lab, real.lab.directory / "report.json"
    hit = looking.running_job(lab, f"--nodelist={NODE}", "--requeue")
    bystander = looking.running_job(lab, f"--nodelist={OTHER}")
    first_boot = looking.boot_time(lab, NODE)
    file.write_text(json.dumps(dead_card()))

    sent = real.cli("health", "report", file, "--cluster", "lab")

    assert sent.returncode == 0, sent.stderr
    eventually(lambda: looking.fences(lab) == [f"slurmroll-repair-{NODE}"], 60)
    eventually(lambda: "returned to service" in deeds(real) and not looking.fences(lab), 180)
    assert deeds(real)[1:3] == [f"requeued job(s) {hit}", "replaced"]
    assert looking.boot_time(lab, NODE) > first_boot
    assert "Restarts=1" in lab.run("scontrol", "show", "job", hit)
    # Slurm makes a requeued job wait for two minutes.
    lab.run("scontrol", "update", f"JobId={hit}", "StartTime=now")
    eventually(lambda: lab.job_state(hit) == "RUNNING", 90)
    assert looking.runs_undisturbed(lab, bystander)
    assert f"{NODE}: Healthy" in real.cli("health", "list").stdout


@pytest.mark.long
def test_a_storm_trips_the_breaker_which_outlives_the_worker(make_real):
    config = cluster_config(queue(static=4, dynamic=0))
    real = make_real(config, health={"mode": "repair", "quiet_period": 1})
    lab, nodes = real.lab, [f"q-st-cr-{number}" for number in range(1, 5)]
    job = looking.running_job(lab, "--nodes=4", "--requeue")

    for node in nodes:
        real.client.report_health(dead_card(node), cluster="lab", timeout=30)
    eventually(lambda: real.client.health("lab").waiting == 4)
    real.kill_worker()
    real.start_worker()

    assert "The breaker is open" in real.cli("health", "list").stdout
    assert real.cli("health", "reset-breaker").returncode == 2
    assert real.cli("health", "reset-breaker", "--backlog", "drop").returncode == 0
    eventually(lambda: not looking.fences(lab), 60)
    assert looking.runs_undisturbed(lab, job)


@pytest.mark.long
def test_a_reports_text_stays_text_in_a_nodes_reason(make_lab, make_stack):
    lab = make_lab(cluster_config(queue(static=1, dynamic=0)), clustermgtd=False)
    with lab.site.slurm.conf.open("a") as conf:
        conf.write("NodeName=plain-1 CPUs=2 NodeAddr=127.0.0.11\n")
        conf.write("PartitionName=plain Nodes=plain-1\n")
    lab.supervised("slurmctld").stop()
    lab.supervised("slurmctld").start()
    lab.inside("/run/lab/cloud").write_text("adopt plain-1\n")
    eventually(lambda: lab.node_flags("plain-1") == {"idle"}, 60)
    real = make_stack(lab=lab, health={"mode": "repair", "quiet_period": 1})
    text = f"""a" State=DOWN NodeName={NODE} $(id) `id` %s%n \\ '; é [root@2020-01-01T00:00:00]"""

    def node():
        return reports.nodes(lab.run("scontrol", "show", "node"))["plain-1"]

    fault = generic("plain-1", "PreSeparate", device=text, source='b"')
    real.client.report_health(fault, cluster="lab")
    eventually(lambda: node().reason, 60)

    assert node().reason.startswith(f'slurmroll: PreSeparate {text} from b"')
    assert lab.node_flags(NODE) == {"idle", "cloud"} and "down" not in node().flags
    real.client.report_health(generic("plain-1", "Healthy", source='b"'), cluster="lab")
    eventually(lambda: node().flags == {"idle"}, 60)
