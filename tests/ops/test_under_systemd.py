"""The units as shipped, installed as docs/deploying.md says, under real systemd in a lab."""

import json

import pytest

from tests.demo.installed import CHECKOUT, installed_from_wheel
from tests.flower.server import LISTING
from tests.support.lab import cluster_config, eventually, queue, running_lab

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("units")]

WORKER = "slurmroll-worker.service"
SLURMROLL = "/opt/slurmroll/bin/slurmroll"

# Every path is private to the lab: /etc is an overlay there, and the others are mounted anew.
INSTALL = """
mkdir /run/venv && cp -a "$1/." /run/venv
mount -t tmpfs -o mode=755 opt /opt
mount -t tmpfs -o mode=755 lib /var/lib
mv /run/venv /opt/slurmroll
sed -i '1s|.*|#!/opt/slurmroll/bin/python|' /opt/slurmroll/bin/slurmroll
useradd --system --no-create-home --shell /usr/sbin/nologin slurmroll
install -D -m 644 "$2" /etc/slurmroll/redis.conf
cp "$3" /etc/slurmroll/site.yaml
echo 'redis_url: unix:///run/slurmroll-redis/redis.sock' >>/etc/slurmroll/site.yaml
"""
LEVERS = {
    f"{WORKER}.d/test.conf": "[Service]\nExecStartPre=test ! -e /run/keep-worker-down\n",
    "slurmctld.service.d/test.conf": (
        "[Service]\nExecStartPre=sh -c 'while [ -e /run/hold-slurmctld ]; do sleep 0.1; done'\n"
    ),
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_lab(tmp_path_factory, manager="systemd") as lab, installed_from_wheel() as venv:
        lab.run("sh", "-ec", INSTALL, "sh", venv, CHECKOUT / "ops/redis.conf", lab.site_file)
        units = {unit.name: unit.read_text() for unit in (CHECKOUT / "ops/systemd").iterdir()}
        lab.add_units(units | LEVERS)
        lab.run("systemctl", "start", *(units.keys() - {"slurmroll-recover.service"}))
        yield lab
        print(lab.run("journalctl", "--no-pager", "--lines=100"))


def shown(lab, unit, name):
    return lab.run("systemctl", "show", "--value", "--property", name, unit).strip()


def slurmroll(lab, *args):
    return json.loads(lab.run(SLURMROLL, *args, "--json", timeout=120))


def grown(tmp_path, dynamic):
    path = tmp_path / "cluster.yaml"
    path.write_text(cluster_config(queue(dynamic=dynamic)))
    return path


def test_the_worker_applies_an_update_and_flower_shows_it(lab, tmp_path):
    def flower(path):
        fetch = (
            f"import urllib.request as r; print(r.urlopen('http://127.0.0.1:5555{path}').read())"
        )
        return lab.run("sh", "-c", '/opt/slurmroll/bin/python -c "$0" || true', fetch)

    eventually(lambda: "lab@head" in flower("/workers?json=1"), 60)

    status = slurmroll(lab, "submit", grown(tmp_path, 4), "--id", "grow", "--wait")

    assert status["outcome"] == "applied"
    assert "cloud" in lab.node_flags("q-dy-cr-4")
    eventually(lambda: "grow@commit" in flower(LISTING))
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
