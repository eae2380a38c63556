"""Directories, inventories, secrets, rollouts and health, for a caller who knows only the API."""

import json
import re

import pytest

from slurmroll import Refused
from slurmroll.client import build_request
from slurmroll.revision import Document
from slurmroll.simulator import site_in
from tests.api.server import ApiServer, problem
from tests.cli.running import HOSTILE, HOSTILE_SHOWN, json_of
from tests.dialects.directories import write
from tests.dialects.inventories import FACTS, inventory
from tests.engine.plain import FIRST_KEY, SECOND_KEY, etc, with_key
from tests.support.changes import ended, with_image
from tests.support.invariants import everything_in
from tests.support.lab import cluster_config, eventually, queue
from tests.support.stack import Stack


def test_a_node_is_reported_on_shown_as_text_and_released(api, stack, cli, tmp_path):
    said, lab = f"<b>{HOSTILE}", ("--cluster", "lab")
    report = {"node": "q-st-cr-1", "state": "NodeUnhealthy", "check": "ecc", "message": said}
    with api.http(api.token("report", clusters=["lab"])) as http:
        path = "/v1/clusters/lab/health/reports"
        assert http.post(f"{path}?timeout=60", json=report).json()["read"]
        assert problem(http.post(path, json={"node": "q-st-cr-1"}))[0] == 422
        mild = {"node": "q-dy-cr-1", "state": "CardSubHealthy", "device": "GPU-1"}
        assert http.post(f"{path}?timeout=60", json=mild).json()["state"] == "Healthy"
    with api.http(api.token("read")) as http:
        page = http.get("/clusters/lab/health").text
        assert "1 faulty" in http.get("/").text

    assert re.search(r"(?s)q-st-cr-1.*NodeUnhealthy.*would replace.*q-dy-cr-1.*GPU-1", page)
    assert "&lt;b&gt;" in page
    assert HOSTILE_SHOWN in cli("health", "list", *lab).stdout
    assert "\x1b" not in page + cli("health", "list", *lab).stdout
    assert api.client().health("lab") == stack.client.health("lab")

    (tmp_path / "report.json").write_text(json.dumps(report | {"node": "q-st-cr-2"}))
    assert cli("health", "report", tmp_path / "report.json", *lab).returncode == 0
    eventually(lambda: stack.client.health("lab").faulty == 2)
    assert cli("health", "release", "q-st-cr-[1-2]", *lab).returncode == 0
    assert json_of(cli("health", "reset-breaker", *lab, "--json"))["faulty"] == 0


def test_a_directory_and_an_inventory_travel_with_their_secrets_sealed(api, stack, tmp_path):
    client = api.client()
    client.pause("lab")
    folder = write(tmp_path / "etc", with_key(etc()))

    directory = client.submit(folder, cluster="lab", id="with-a-key")
    hosts = client.submit(inventory(tmp_path / "inventory"), cluster="lab", facts=FACTS)

    assert client.request_of(directory.id).config.files["munge.key"].startswith("{sealed:")
    assert client.request_of(hosts.id) == stack.client.request_of(hosts.id)
    assert "lab_batch" in client.request_of(hosts.id).config.evaluated
    assert client.submit(folder, cluster="lab", id="with-a-key").repeated
    with pytest.raises(Refused, match=r"other content|other secrets"):
        other = write(folder, with_key(etc(), FIRST_KEY))
        client.submit(other, cluster="lab", id="with-a-key")
    with api.http(api.token()) as http:
        answer = http.post("/v1/updates", json={"cluster": "lab", "config": with_key(etc())})
        assert problem(answer) == (422, "bad_request")
        assert SECOND_KEY not in answer.text
        # One that is only marked as a secret is sealed by the server.
        marked = build_request(cluster="lab", config=folder).model_dump(mode="json")
        late = http.post("/v1/updates", json=marked, headers={"Idempotency-Key": "k"}).json()
    assert client.request_of(late["id"]).config.files["munge.key"].startswith("{sealed:")
    for update_id in (directory.id, hosts.id, late["id"]):
        client.cancel(update_id)
    stored = f"{everything_in(stack.raw_redis())}{api.log.read_text()}"
    assert FIRST_KEY not in stored
    assert SECOND_KEY not in stored


@pytest.mark.long
def test_a_directory_brings_a_cluster_up(private_redis, tmp_path):
    site = site_in(tmp_path / "head", distribution="ssh", services={"clustermgtd": None})
    site.slurm.etc_dir.mkdir(parents=True)
    with Stack(tmp_path, private_redis, site), ApiServer(private_redis.url, tmp_path) as api:
        client, folder = api.client(), write(tmp_path / "etc", with_key(etc()))

        assert client.plan(folder, cluster="lab").nodes.added == "n[1-3]"
        status = client.submit(folder, cluster="lab").wait(120)

        assert ended(status) == ("succeeded", "applied"), status.error
        assert site.munge.key_file.read_text() == SECOND_KEY
        assert client.show("lab").directory.files["slurm.conf"] == etc()["slurm.conf"]


@pytest.mark.long
def test_a_rollout_is_paced_steered_and_waited_for(make_stack, tmp_path):
    stack = make_stack(cluster_config(queue(static=3)), simulator={"speed": 20})
    job = stack.sim.submit_job(nodes="q-st-cr-3")
    config = Document(name="cluster.yaml", text=with_image("DRAIN", static=3))
    with ApiServer(stack.url, tmp_path) as api:
        client, options = api.client(), {"provisioned": True, "max_unavailable": "67%"}
        assert (
            client.plan(config, cluster="lab", forecast=True, **options).rollout.forecast.nodes == 3
        )
        update = client.submit(config, cluster="lab", **options)
        assert update.wait(120).rollout.max_unavailable == 2

        client.pause_rollout(update.id, "exams")
        eventually(lambda: client.rollout(update.id).rollout.state == "paused", 60)
        assert [report.id for report in client.rollouts("lab")] == [update.id]
        client.resume_rollout(update.id)
        stack.sim.slurm.cancel_jobs([job])
        eventually(lambda: client.rollout(update.id).rollout.state != "paused", 60)

        assert update.wait(120, rollout=True).rollout.replaced == 3
