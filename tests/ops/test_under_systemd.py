"""The units as `init --install` leaves them, under real systemd in a lab."""

import json

import pytest

from tests.flower.server import LISTING
from tests.ops.head_node import WORKER, follow, fresh_head_node, grown, shown, slurmroll
from tests.support.lab import eventually

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("units")]

LEVERS = {
    f"{WORKER}.d/test.conf": "[Service]\nExecStartPre=test ! -e /run/keep-worker-down\n",
    "slurmctld.service.d/test.conf": (
        "[Service]\nExecStartPre=sh -c 'while [ -e /run/hold-slurmctld ]; do sleep 0.1; done'\n"
    ),
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory, venv):
    with fresh_head_node(tmp_path_factory, venv) as lab:
        lab.add_units(LEVERS)
        slurmroll(lab, "init", "--install")
        yield lab


def test_the_worker_applies_an_update_and_flower_shows_it(lab, tmp_path):
    def flower(path, login='-u "$SLURMROLL_FLOWER_AUTH"'):
        url = f"http://127.0.0.1:5555{path}"
        return follow(lab, f". /etc/slurmroll/flower-login; curl -sgi {login} '{url}'")

    assert " 401 " in flower(LISTING, login="")
    eventually(lambda: "lab@head" in flower("/workers?json=1"), 60)

    status = slurmroll(lab, "submit", grown(tmp_path, 4), "--id", "grow", "--wait")

    assert status["outcome"] == "applied"
    assert "cloud" in lab.node_flags("q-dy-cr-4")
    eventually(lambda: "grow@commit" in flower(LISTING))
    logged = lab.run("journalctl", "-t", "slurmroll-worker", "-o", "cat").splitlines()
    assert ("grow", "commit") in {(e["update"], e["step"]) for e in map(json.loads, logged)}
    assert shown(lab, "slurmroll-recover.service", "Result") == "success"
    inside_worker = f"/proc/{shown(lab, WORKER, 'MainPID')}/ns/mnt"
    assert lab.run("readlink", inside_worker) == lab.run("readlink", "/proc/1/ns/mnt")


def test_the_timer_brings_clustermgtd_back_when_the_worker_stays_down(lab, tmp_path):
    clustermgtd = lab.supervised("clustermgtd")
    lab.run("touch", "/run/hold-slurmctld", "/run/keep-worker-down")
    slurmroll(lab, "submit", grown(tmp_path, 9), "--id", "cut-short")
    eventually(lambda: shown(lab, "slurmctld", "SubState") == "start-pre", 60)
    assert clustermgtd.status().state == "stopped"

    lab.run("systemctl", "kill", "--signal=KILL", WORKER)
    lab.run("rm", "/run/hold-slurmctld")

    eventually(lambda: clustermgtd.status().state == "running", 90)
    assert shown(lab, WORKER, "MainPID") == "0"
    assert "q-dy-cr-9" not in lab.run("sinfo", "--all", "--Node")
    eventually(lambda: "cut-short" in lab.run("journalctl", "-t", "slurmroll-recover"))

    # Past systemd's usual limit of five starts, it still comes back by itself.
    eventually(lambda: int(shown(lab, WORKER, "NRestarts")) > 6, 60)
    lab.run("rm", "/run/keep-worker-down")
    eventually(lambda: slurmroll(lab, "list")[0]["outcome"] == "restored", 60)


def test_the_watchdog_replaces_a_frozen_worker_and_spares_a_healthy_one(lab):
    eventually(lambda: shown(lab, WORKER, "SubState") == "running", 60)
    frozen = shown(lab, WORKER, "MainPID")
    beat = shown(lab, WORKER, "WatchdogTimestampMonotonic")
    eventually(lambda: shown(lab, WORKER, "WatchdogTimestampMonotonic") != beat, 10)
    assert shown(lab, WORKER, "MainPID") == frozen

    lab.run("systemctl", "kill", "--signal=STOP", WORKER)

    eventually(lambda: shown(lab, WORKER, "MainPID") not in (frozen, "0"), 60)
    eventually(lambda: shown(lab, WORKER, "SubState") == "running", 60)
