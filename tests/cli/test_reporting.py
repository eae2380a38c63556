"""What the operator is told about a cluster, and how it reaches the terminal."""

import re
import signal

import yaml

from tests.cli.running import HOSTILE, HOSTILE_SHOWN, json_of, on_terminal, packages_loaded_by
from tests.support.lab import eventually, queue


def test_users_text_stays_text_on_a_terminal(stack, cli):
    stack.sim.submit_job(nodes="q-st-cr-2", name=HOSTILE)
    stack.sim.faults.fail("slurm.reconfigure", passing=False, message=HOSTILE)
    stack.client.pause("lab", HOSTILE)
    grow = (stack.config(queue(dynamic=4)), "--id", "grow", "--now", "--reason", HOSTILE)

    code, screen = on_terminal(
        "submit", *grow, "--wait", SLURMROLL_SITE=stack.site_file, SLURMROLL_REDIS_URL=stack.url
    )

    assert code == 1
    assert "\x1b[?25l" in screen  # the cursor is hidden while the steps are redrawn
    shrink = (stack.config(queue(static=1)), "--cluster", "lab")
    others = [cli(*args).stdout for args in (["list"], ["logs", "grow"], ["plan", *shrink])]
    for text in (screen, *others):
        assert HOSTILE_SHOWN in text
        assert not re.search("\x07|\x9b|\u202e|\x1b]|\x1b\\[35m", text)


def test_drift_shows_a_hand_edit_and_exits_0(stack, cli):
    assert stack.apply(stack.config(queue(dynamic=4))).revision == 1
    assert json_of(cli("drift", "--json"))["clean"]
    managed = stack.site.slurm.etc_dir / "slurm_parallelcluster.conf"
    managed.write_text(f"{managed.read_text()}MaxArraySize=7\n")

    done = cli("drift")

    assert done.returncode == 0
    assert "differs from revision 1" in done.stdout
    assert "+MaxArraySize=7" in done.stdout


def test_a_stopped_clustermgtd_and_an_absent_worker_are_prominent(stack, cli):
    site = ("--site", stack.site_file)
    assert "ok: the worker of lab is online" in cli("doctor", *site).stdout
    stack.sim.admin.stop("clustermgtd")
    update = stack.apply(stack.config(queue(dynamic=4)))
    stack.kill_worker(signal.SIGTERM)
    eventually(lambda: stack.client.live("lab").worker == "away")

    opening = cli("status", update.id).stdout.splitlines()[:3]

    assert opening[0].startswith("Cluster lab, as of ")
    assert opening[1].startswith("!! clustermgtd is not running")
    assert opening[2].startswith("!! The worker is away")
    assert "!! The worker is away" in cli("submit", stack.config(), *site).stdout
    assert (
        json_of(cli("plan", stack.config(), *site, "--json"), 3)["error"]["code"] == "worker_away"
    )
    local = json_of(cli("plan", stack.config(), "--local", *site, "--json"))
    assert (local["base_revision"], local["nodes"]["removed"]) == (1, "q-dy-cr-[3-4]")


def test_recover_restores_a_cluster_whose_worker_and_redis_died(stack, cli):
    stack.sim.faults.delay("slurm.reconfigure", 30)
    update = stack.submit(stack.config(queue(dynamic=4)))
    eventually(lambda: update.status().step("reconfigure").state == "running")
    stack.kill_worker()
    stack.redis.kill()
    stack.sim.faults.clear()

    report = json_of(cli("recover", "--site", stack.site_file, "--json"))

    assert report["actions"]
    assert stack.sim.clustermgtd.status().state == "running"
    assert "q-dy-cr-4" not in stack.sim.slurm.nodes()
    calls = stack.sim.calls()
    assert cli("recover", "--site", stack.site_file).returncode == 0
    assert stack.sim.calls() == calls


def test_reading_updates_loads_nothing_heavy(stack, tmp_path):
    update = stack.apply(stack.config())
    site = tmp_path / "site.yaml"
    site.write_text(yaml.safe_dump({"cluster": "lab", "redis_url": stack.url}))
    heavy = {"pydantic", "rich", "yaml", "celery"}

    for args in (["status", update.id], ["list"], ["logs", update.id], ["watch", update.id]):
        assert packages_loaded_by(*args, SLURMROLL_REDIS_URL=stack.url) & heavy == set()
    assert packages_loaded_by("status", update.id, SLURMROLL_SITE=site) & heavy == {"yaml"}
