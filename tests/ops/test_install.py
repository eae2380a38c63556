"""`init --install` off its usual path, under real systemd in a lab."""

import pytest

from slurmroll_apps.private_redis import PrivateRedis
from tests.ops.head_node import WORKER, follow, fresh_head_node, grown, shell, shown, slurmroll
from tests.support.lab import eventually

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("units")]


@pytest.fixture
def lab(tmp_path_factory, venv):
    with fresh_head_node(tmp_path_factory, venv) as lab:
        yield lab


def units(lab):
    return sorted(path.name for path in (lab.directory / "units").glob("slurmroll-*"))


def refusal(lab, *options):
    return slurmroll(lab, "init", "--install", *options, exit_code=2)["error"]["code"]


def test_joining_a_redis_installs_only_the_worker(lab, tmp_path, tmp_path_factory):
    site = ("--site", "/etc/100% mine/site.yaml")
    with PrivateRedis(tmp_path_factory.mktemp("shared")) as redis:
        assert slurmroll(lab, "init", "--install", "--redis", redis.url, *site)["healthy"]

        status = slurmroll(lab, "submit", grown(tmp_path, 4), "--wait", *site)

        assert status["outcome"] == "applied"
        assert units(lab) == ["slurmroll-recover.service", "slurmroll-recover.timer", WORKER]
        assert shown(lab, "slurmroll-recover.service", "Result") == "success"
        assert "slurmroll" not in lab.run("cat", "/etc/passwd")
        assert refusal(lab, "--redis", "unix:///run/other.sock", *site) == "site_file_exists"
        assert refusal(lab, "--cluster", "other", *site) == "site_file_exists"


def test_nothing_is_installed_where_the_worker_could_not_work(lab):
    as_user = "setpriv --reuid=4242 --regid=4242 --clear-groups slurmroll init --install"
    assert "run it as root" in shell(lab, as_user).stderr
    elsewhere = "SLURMROLL_REDIS_URL=unix:///run/other.sock slurmroll init --install"
    assert "--redis URL" in shell(lab, elsewhere).stderr
    assert "slurmroll" not in lab.run("ls", "/etc")

    old = "/opt/slurmroll/bin/redis-server"
    follow(lab, f"echo 'echo Redis server v=6.0.16 sha=0' >{old}; chmod +x {old}")
    assert refusal(lab) == "redis_too_old"

    follow(lab, "systemd-run redis-server --port 6390 --bind 127.0.0.1 --dir /run")
    eventually(lambda: "PONG" in shell(lab, "redis-cli -p 6390 ping").stdout)
    assert refusal(lab, "--force", "--redis", "redis://127.0.0.1:6390") == "redis_without_password"
    assert refusal(lab, "--force", "--redis", "unix:///run/none.sock") == "redis_unreachable"
    assert units(lab) == []


def test_an_edited_site_file_is_kept_and_a_taken_port_holds_nothing_up(lab, tmp_path):
    slurmroll(lab, "init", "--cluster", "mine")
    follow(lab, "echo 'retention: {updates: 7}' >>/etc/slurmroll/site.yaml")
    follow(lab, "systemd-run redis-server --port 8080 --bind 127.0.0.1 --dir /run")
    eventually(lambda: "PONG" in shell(lab, "redis-cli -p 8080 ping").stdout)

    report = slurmroll(lab, "init", "--install")

    (warning,) = [f["message"] for f in report["findings"] if f["level"] == "warning"]
    assert "slurmroll-api.service is off, since port 8080 is taken" in warning
    assert "updates: 7" in lab.run("cat", "/etc/slurmroll/site.yaml")
    status = slurmroll(lab, "submit", grown(tmp_path, 4), "--wait")
    assert (status["cluster"], status["outcome"]) == ("mine", "applied")


def test_a_worker_that_does_not_start_is_reported_and_a_second_run_mends_it(lab):
    follow(lab, "chmod 700 /opt/slurmroll; install -d /etc/slurmroll")
    follow(lab, "echo SLURMROLL_LOG_FORMAT=xml >/etc/slurmroll/environment")

    error = slurmroll(lab, "init", "--install", exit_code=1)["error"]

    assert error["code"] == "unit_failed"
    assert "use text or json" in error["output"]

    lab.run("rm", "/etc/slurmroll/environment")
    codes = [finding["code"] for finding in slurmroll(lab, "init", "--install")["findings"]]
    assert "worker" in codes
    assert codes.count("server_left_out") == 2  # their user cannot read the program
