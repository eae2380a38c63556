"""Reports by each way in, to a real worker."""

import json

import pytest

from slurmroll import Refused, broker
from tests.api.server import ApiServer
from tests.health.samples import NODE, dead_card, generic, xid
from tests.support.lab import eventually


def test_every_way_in_is_recorded_and_by_default_nothing_is_touched(
    stack, run, monkeypatch, tmp_path
):
    monkeypatch.setenv("SLURMROLL_REDIS_URL", stack.url)
    (tmp_path / "good.json").write_text(json.dumps(dead_card(source="cli")))
    (tmp_path / "bad.json").write_text(json.dumps(generic(source="bad", time="soon")))
    celery = broker.create_app(stack.url, "lab")

    refused = run("health", "report", tmp_path / "bad.json", "--cluster", "lab")
    assert refused.returncode == 2 and "bad.json: " in refused.stderr and "time: " in refused.stderr
    assert run("health", "report", tmp_path / "good.json", "--cluster", "lab").returncode == 0
    stack.client.report_health(generic(source="python", message="\x1b[2J"), cluster="lab")
    celery.send_task(broker.REPORT_HEALTH, kwargs=generic(source="bad", state="Broken"))
    celery.send_task(broker.REPORT_HEALTH, kwargs=generic(source="keywords"))
    celery.send_task(broker.REPORT_HEALTH, [xid(79)], {"node": NODE, "source": "argument"})
    with ApiServer(stack.url, stack.directory) as api, api.http(api.token("report")) as http:
        path = "/v1/clusters/lab/health/reports"
        assert http.post(path, json=generic(source="http")).json()["state"] == "NodeUnhealthy"
        assert "state: must be" in http.post(path, json=generic(state="Broken")).text
        reporter = api.client("report", name="agent")
        reporter.report_health(xid(79), cluster="lab", node=NODE, source="remote")
        with pytest.raises(Refused, match="lacks the scope operate"):
            reporter.release_nodes("lab", NODE)

        def senders():
            nodes = stack.client.health("lab").nodes
            return {f.source: f.by for node in nodes for f in node.findings}

        eventually(lambda: len(senders()) >= 6)
        assert senders().keys() == {"cli", "python", "keywords", "argument", "http", "remote"}
        assert senders()["remote"] == "agent"
    eventually(
        lambda: "health report refused: report: error: state" in stack.worker_log.read_text()
    )
    eventually(lambda: "record-only" in stack.client.health("lab").nodes[0].withheld)

    listed = run("health", "list").stdout
    assert f"{NODE}: NodeUnhealthy; would replace, but the site file says record-only" in listed
    assert "Ascend910-2" in listed and r"\x1b[2J" in listed
    assert not stack.sim.slurm.reservations() and not stack.sim.replacements()
    assert f"{NODE}: Healthy" in run("health", "release", NODE).stdout
