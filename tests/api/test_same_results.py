"""The client and the command line, through the API and on Redis."""

import itertools
import json

import pytest

from slurmroll import Client, Refused, WaitTimedOut
from tests.api.server import fresh_config
from tests.cli.running import HOSTILE, json_of, packages_loaded_by
from tests.flower.server import free_port
from tests.support.changes import ended


def test_an_update_fails_is_retried_and_is_rolled_back_through_the_api(api, stack):
    client, config = api.client(name="deployer"), fresh_config(stack)
    reason = f"{HOSTILE}\u2028\n\ndata: é"
    nodes = set(stack.sim.slurm.nodes())
    stack.sim.faults.fail("slurm.reconfigure", passing=False)

    assert client.plan(config, cluster="lab").nodes.added
    update = client.submit(config, cluster="lab", submitter="someone else", reason=reason)
    assert ended(update.wait(120)) == ("failed", "restored")
    applied = client.retry(update.id).wait(120)

    assert (*ended(applied), applied.reason) == ("succeeded", "applied", reason)
    assert set(stack.sim.slurm.nodes()) > nodes
    assert applied.submitter == client.history("lab")[-1].submitter == "deployer"
    assert "retried by deployer" in [line["message"] for line in client.logs(update.id)]
    assert client.show("lab").config.text == config.read_text()
    assert client.plan_of(update.id) == stack.client.plan_of(update.id)
    assert client.drift("lab").is_clean
    assert client.rollback("lab", reason="back").wait(120).submitter == "deployer"
    assert set(stack.sim.slurm.nodes()) == nodes


def test_a_wait_times_out_and_a_cancel_ends_the_update(api, stack):
    client = api.client(name="night-shift")
    client.pause("lab", "maintenance")
    update = client.submit(fresh_config(stack), cluster="lab")

    with pytest.raises(WaitTimedOut, match="goes on"):
        update.wait(0.1)
    assert client.live("lab").paused.by == "night-shift"
    assert client.cancel(update.id, "no").wait(60).error.message == "cancelled by night-shift: no"


def test_commands_print_and_exit_as_they_do_on_redis(cli, stack, tmp_path):
    config, lab = fresh_config(stack), ("--cluster", "lab")
    assert cli("submit", config, *lab, "--id", "same", "--wait").returncode == 0
    broken = tmp_path / "broken.yaml"
    broken.write_text("Scheduling: {Schedulr: slurm}")
    assert cli("submit", broken, *lab, "--id", "broken", "--wait").returncode == 2
    stack.sim.faults.fail("slurm.reconfigure", passing=False)
    assert cli("submit", fresh_config(stack), *lab, "--id", "fails", "--wait").returncode == 1
    stack.client.pause("lab")
    assert cli("submit", "--from", "fails", "--id", "held").returncode == 0
    commands = [
        (0, "status", "same", "--plan"),
        (0, "status", "same@prepare.1"),
        (0, "submit", config, *lab, "--id", "same"),
        (0, "logs", "fails"),
        (0, "list", *lab, "--limit", 3),
        (0, "history", *lab),
        (0, "show", *lab),
        (0, "drift", *lab),
        (0, "plan", config, *lab),
        (1, "watch", "fails"),
        (2, "watch", "broken"),
        (2, "plan", broken, *lab),
        (2, "submit", broken, *lab, "--id", "same"),
        (2, "submit", config, *lab, "--id", "no good"),
        *((2, "status", name) for name in ("nope", "a/b", "..", "", "a?b#c %41", "é\n")),
        (2, "retry", "same"),
        (2, "retry", "fails", "--skip", "nothing"),
        (2, "cancel", "same"),
        (2, "show", 999, *lab),
        (2, "rollback", *lab, "--to", -1),
        (2, "rollback", *lab, "--kill-jobs", "--wait-for-jobs"),
        (2, "pause", *lab, "--reason", "x" * 2000),
        (2, "history"),
        (2, "list", "--cluster", "nope"),
        (3, "drift", "--cluster", "elsewhere"),
        (4, "watch", "held", "--timeout", 0),
    ]

    for (code, *command), form in itertools.product(commands, ([], ["--json"])):
        results = [cli(*command, *form, *way) for way in ([], ["--redis", stack.url])]
        through_api, on_redis = (
            (done.returncode, done.stderr, _timeless(done.stdout) if form else done.stdout)
            for done in results
        )
        assert through_api == on_redis, command
        assert through_api[0] == code, through_api
    assert cli("cancel", "held", "--wait").returncode == 0


def _timeless(text):
    return json.loads(text, object_hook=lambda fields: fields | {"observed_at": None})


def test_a_bad_token_or_address_is_named(api, cli, monkeypatch):
    def error(exit_code, **variables):
        with monkeypatch.context() as patched:
            for name, value in variables.items():
                patched.setenv(f"SLURMROLL_API_{name}", value)
            return json_of(cli("list", "--json"), exit_code)["error"]["code"]

    assert error(2, TOKEN="") == "no_token"
    assert error(2, TOKEN="wrong") == error(2, TOKEN="wröng") == "bad_token"
    assert error(2, URL="localhost:8080") == error(2, URL="http://a:b@localhost") == "bad_api_url"
    with pytest.raises(Refused, match="without a path"):
        Client(f"{api.url}/v1").updates()
    assert error(3, URL=f"http://127.0.0.1:{free_port()}") == "api_unreachable"
    monkeypatch.setenv("SLURMROLL_API_TOKEN", f"{api.token()}\r\n")
    assert cli("list").returncode == 0


def test_status_through_the_api_loads_neither_pydantic_nor_redis(api, stack):
    update = stack.client.submit(stack.config(), cluster="elsewhere")

    loaded = packages_loaded_by(
        "status", update.id, SLURMROLL_API_URL=api.url, SLURMROLL_API_TOKEN=api.token("read")
    )

    assert loaded & {"httpx", "pydantic", "redis", "celery"} == {"httpx"}


def test_a_token_for_one_cluster_need_not_name_it(api, cli, monkeypatch):
    monkeypatch.setenv("SLURMROLL_API_TOKEN", api.token("operate", clusters=["lab"]))

    assert json_of(cli("resume", "--json"))["cluster"] == "lab"


def test_a_token_that_cannot_list_clusters_is_asked_to_name_one(api, cli, monkeypatch):
    monkeypatch.setenv("SLURMROLL_API_TOKEN", api.token("report", clusters=["lab"]))

    assert "name the cluster with --cluster" in cli("health", "report", "any.json").stderr


def test_a_path_in_a_request_is_never_opened_by_the_server(api, stack):
    body = {"cluster": "lab", "config": str(fresh_config(stack))}
    with api.http(api.token()) as http:
        update_id = http.post("/v1/updates", json=body).json()["id"]

    assert stack.client.wait(update_id, 60).state == "refused"
    assert stack.client.request_of(update_id).config.text == body["config"]
