"""ops/alerts.yml, judged by promtool and by Prometheus itself."""

import re
import shutil
import subprocess

import httpx
import pytest
import yaml

from slurmroll.metrics import GAUGES
from slurmroll_apps.tethered import Tethered
from tests.api.server import ApiServer
from tests.demo.installed import CHECKOUT
from tests.flower.server import free_port
from tests.support.changes import GROWN
from tests.support.lab import eventually

pytestmark = pytest.mark.xdist_group("alerts")

RULES = CHECKOUT / "ops/alerts.yml"
MANUAL = (CHECKOUT / "docs/monitoring.md").read_text()

ACTIVE, QUEUED = {'updates{place="active"}': "1x60"}, {'updates{place="queued"}': "1x60"}
RUNNING = 'step_started_timestamp_seconds{state="running",step="prepare"}'
WAITING = 'step_started_timestamp_seconds{state="waiting",step="stop-clustermgtd"}'
# A value for each minute; then the alert that fires, and the minute from which it does.
CASES = {
    "healthy": ({"clustermgtd_up": "1x60", "breaker_open": "0x60"}, None, 0),
    "a whole window": ({"clustermgtd_up": "0 0 0 0 1x60"}, None, 0),
    "clustermgtd stays stopped": ({"clustermgtd_up": "0x60"}, "ClustermgtdStopped", 4),
    "slurmctld stays down": ({"slurmctld_up": "0x60"}, "ControllerDown", 4),
    "attention": ({"needs_attention": "0 0 1x60"}, "NeedsAttention", 2),
    "a worker's restart": ({"worker_up": "0 1x60"}, None, 0),
    "the worker stays away": ({"worker_up": "0x60"}, "WorkerAway", 2),
    "the breaker": ({"breaker_open": "0 1x60"}, "BreakerOpen", 1),
    "one long step": (ACTIVE | {RUNNING: "0x60"}, "UpdateStuck", 16),
    "many short steps": (ACTIVE | QUEUED | {RUNNING: "0+60x60"}, None, 0),
    "waiting for clustermgtd": (ACTIVE | {WAITING: "0x60"}, "UpdateStuck", 46),
    "no step begins": (ACTIVE, "UpdateStuck", 5),
    "the queue stands": (QUEUED, "UpdateStuck", 5),
    "the queue moves": (QUEUED | {"last_update_timestamp_seconds": "0+60x60"}, None, 0),
    "a pause holds the queue": (QUEUED | {"paused": "1x60"}, None, 0),
    "waiting for jobs": ({'updates{place="parked"}': "1x60"}, None, 0),
    "a halted rollout": ({'rollouts{state="halted"}': "0 1x60"}, "RolloutStuck", 1),
    "a stuck node": ({"rollout_nodes_stuck": "0 2x60"}, "RolloutStuck", 1),
    "spoilt records": ({"unreadable": "0 1x60"}, "RecordsUnreadable", 1),
    "Redis is down": ({"worker_up": "1 stale"}, "MetricsMissing", 3),
}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Debian's, only unpacked, since installing it would start a service."""
    if not shutil.which("apt-get"):
        pytest.skip("needs Debian's prometheus package")
    directory = tmp_path_factory.mktemp("prometheus")
    # From Debian 13 on, promtool is a package of its own.
    unpack = 'apt-get download "^(prometheus|promtool)$"; for f in *.deb; do dpkg -x "$f" .; done'
    subprocess.run(["sh", "-ec", unpack], cwd=directory, check=True)
    return directory / "usr/bin/prometheus"


def promtool(prometheus, *args, stdin=""):
    argv = [prometheus.with_name("promtool"), *args]
    done = subprocess.run(argv, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_name_only_our_metrics_and_the_manual_every_rule():
    text = RULES.read_text()

    assert set(re.findall(r"slurmroll_(\w+)", text)) <= set(GAUGES)
    assert set(re.findall(r"alert: (\w+)", text)) == set(re.findall(r"`(Slurmroll\w+)`", MANUAL))


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_each_alert_fires_when_it_should_and_no_sooner(prometheus, tmp_path, case):
    values, alert, minute = CASES[case]
    series = []
    for name, minutes in ({"worker_up": "1x60", "paused": "0x60"} | values).items():
        metric, _, labels = name.removesuffix("}").partition("{")
        selector = f'slurmroll_{metric}{{cluster="lab",{labels}}}'
        series.append({"series": selector, "values": minutes})
    firing = [{"labels": f'{{alertname="Slurmroll{alert}"}}', "value": 1}]
    looks = [
        {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": f"{now}m",
            "exp_samples": firing if alert and now >= minute else [],
        }
        for now in range(55)
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": looks}
    (tmp_path / "test.yml").write_text(yaml.dump({"rule_files": [str(RULES)], "tests": [test]}))

    promtool(prometheus, "test", "rules", tmp_path / "test.yml")


@pytest.mark.long
def test_prometheus_set_up_as_the_manual_says_raises_an_alert(
    prometheus, engine, redis_url, tmp_path
):
    engine.sim.faults.fail("clustermgtd.start", times=None)
    engine.apply(GROWN)
    token, port = tmp_path / "slurmroll.token", free_port()
    (tmp_path / "slurmroll-alerts.yml").write_text(RULES.read_text())

    def alerts():
        try:
            reply = httpx.get(f"http://127.0.0.1:{port}/api/v1/alerts", trust_env=False)
            found = reply.raise_for_status().json()["data"]["alerts"]
        except httpx.HTTPError:
            return {}
        return {alert["annotations"]["summary"]: alert["state"] for alert in found}

    with ApiServer(redis_url, tmp_path) as api:
        token.write_text(f"{api.token('read')}\n")
        text = api.http(token.read_text().strip()).get("/metrics").raise_for_status().text
        promtool(prometheus, "check", "metrics", stdin=text)
        settings = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]
        settings = settings.replace("/etc/prometheus", str(tmp_path))
        settings = settings.replace("127.0.0.1:8080", api.url.removeprefix("http://"))
        (tmp_path / "prometheus.yml").write_text(settings)
        options = {
            "config.file": tmp_path / "prometheus.yml",
            "storage.tsdb.path": tmp_path / "data",
            "web.listen-address": f"127.0.0.1:{port}",
        }
        argv = [prometheus, *(f"--{name}={value}" for name, value in options.items())]
        server = Tethered(argv, tmp_path / "prometheus.log")
        try:
            attention = "An update of lab could not be finished or undone"
            eventually(lambda: alerts().get(attention) == "firing", 120)
            assert alerts()["clustermgtd is stopped on lab"] == "pending"
        finally:
            server.kill()
