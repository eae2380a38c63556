"""Every route in the application's own table, against every kind of token that must not pass."""

import re
import secrets
from pathlib import Path

import pytest

from slurmroll import Refused
from slurmroll.client.operation import OPERATIONS
from slurmroll.revision import Document
from slurmroll_apps.api.app import App
from slurmroll_apps.api.console.forgery import proof_of
from tests.api.server import example_of
from tests.cli.running import json_of

# Only for its table: nothing connects.
APP = App("unix:///nowhere", "http://127.0.0.1", 1)
ROUTES = sorted(
    (method, route.path) for route in APP.routes for method in route.methods if method != "HEAD"
)
GUARDED = [route for route in ROUTES if route[1] != "/sign-in"]
PRIVATE = "only-for-elsewhere"


@pytest.fixture(scope="module")
def foreign(shared_stack):
    """A queued update of the cluster `elsewhere`."""
    config = Document(name=PRIVATE, text=PRIVATE)
    return shared_stack.client.submit(config, cluster="elsewhere", reason=PRIVATE).id


def call(api, token, method, path, foreign):
    """A well-formed request about the other cluster, so that only the token can be at fault."""
    url = re.sub(r"{(\w+)}", lambda m: {"update_id": foreign}.get(m[1], "elsewhere"), path)
    content = {}
    if not path.startswith("/v1/"):
        content = {"data": {"csrf": proof_of(token or "")}} if method == "POST" else {}
    elif path == "/v1/events":
        content = {"params": {"after": 0, "timeout": 0}}
    elif body := APP.openapi()["paths"][path][method.lower()].get("requestBody"):
        schema = body["content"]["application/json"]["schema"]
        content = {"json": example_of(schema, APP.openapi(), cluster="elsewhere")}
    with api.http(token) as http:
        return http.request(method, url, **content)


def names_a_cluster(method, path):
    return "{" in path or (method == "POST" and path != "/sign-out")


def test_the_table_holds_every_operation_and_the_console():
    assert {(operation.verb, operation.path) for operation in OPERATIONS} < set(GUARDED)
    assert {("GET", "/"), ("GET", "/openapi.json"), ("GET", "/metrics")} < set(GUARDED)


@pytest.mark.parametrize(("method", "path"), GUARDED)
def test_a_missing_wrong_or_revoked_token_is_refused(api, foreign, method, path):
    name = f"gone-{secrets.token_hex(4)}"
    revoked = api.token(name=name)
    api.tokens.revoke(name)

    for token in (None, "wrong", api.token()[:-1], revoked):
        response = call(api, token, method, path, foreign)
        assert (response.status_code, response.json()["code"]) == (401, "bad_token")
        assert response.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize(("method", "path"), [r for r in GUARDED if names_a_cluster(*r)])
def test_a_token_for_another_cluster_is_refused(api, stack, foreign, method, path):
    before = stack.client.updates("elsewhere")

    response = call(api, api.token(clusters=["lab"]), method, path, foreign)

    # Another cluster's update is as unknown as one that never was.
    expected = (404, "unknown_update") if "{update_id}" in path else (403, "forbidden")
    assert (response.status_code, response.json()["code"]) == expected
    assert stack.client.updates("elsewhere") == before


@pytest.mark.parametrize("path", [p for m, p in GUARDED if m == "POST" and p != "/sign-out"])
def test_a_token_without_the_scope_is_refused(api, stack, foreign, path):
    before = stack.client.updates("elsewhere")
    submits = path in ("/v1/updates", "/v1/plans", "/v1/clusters/{cluster}/rollback")
    lacking = ["read", "operate" if submits else "submit"]

    for scope in lacking if "report" in path else [*lacking, "report"]:
        response = call(api, api.token(scope), "POST", path, foreign)
        assert (response.status_code, response.json()["code"]) == (403, "forbidden")
    assert stack.client.updates("elsewhere") == before


@pytest.mark.parametrize("path", [p for m, p in GUARDED if m == "GET" and p != "/openapi.json"])
def test_a_compute_nodes_token_reads_nothing(api, foreign, path):
    response = call(api, api.token("report"), "GET", path, foreign)

    assert (response.status_code, response.json()["code"]) == (403, "forbidden")


@pytest.mark.parametrize(
    "path", [p for m, p in GUARDED if m == "GET" and "{" not in p and p != "/openapi.json"]
)
def test_lists_and_streams_hold_only_the_tokens_clusters(api, stack, foreign, path):
    stack.apply(stack.config(), expect_revision=10**6)

    everything = call(api, api.token("read"), "GET", path, foreign).text
    limited = call(api, api.token("read", clusters=["lab"]), "GET", path, foreign).text

    assert "elsewhere" in everything
    assert re.search(r"\blab\b", limited)
    assert "elsewhere" not in limited
    assert foreign not in limited


def test_neither_a_filter_nor_an_error_gives_another_cluster_away(api, foreign):
    client = api.client(clusters=["lab", "planned"])

    with pytest.raises(Refused, match="is not for the cluster elsewhere"):
        client.updates("elsewhere")
    with pytest.raises(Refused, match=r"known: lab$"):
        client.live("planned")
    with pytest.raises(Refused, match="there is no update"):
        client.status(f"{foreign}@prepare.1")


def test_a_stream_ends_when_its_token_is_revoked(api, foreign):
    statuses = api.client("read", name="short-lived").watch(foreign, 60)
    assert next(statuses).state == "queued"

    api.tokens.revoke("short-lived")

    with pytest.raises(Refused, match="revoked"):
        list(statuses)


def test_tokens_are_created_listed_and_revoked_and_stored_only_as_hashes(api, stack, run):
    def token(*args):
        return run("token", *args, "--redis", stack.url)

    secret = token("create", "ci", "--scope", "submit", "--cluster", "lab").stdout.strip()

    with api.http(secret) as http:
        assert http.get("/v1/clusters/lab").status_code == 200
        listed = {entry["name"]: entry for entry in json_of(token("list", "--json"))}["ci"]
        assert (listed["scopes"], listed["clusters"]) == (["submit"], ["lab"])
        assert re.search(r"(?m)^ci +submit .* lab$", token("list").stdout)
        saved = b"".join(path.read_bytes() for path in stack.redis.directory.rglob("*.aof"))
        assert b"slurmroll-api:tokens" in saved
        assert secret[-20:].encode() not in saved + api.log.read_bytes()
        for refused in (
            ("create", "ci", "--scope", "read", "--all-clusters"),
            ("create", "no-clusters", "--scope", "read"),
            ("create", "no-scope", "--all-clusters"),
            ("create", "two words", "--scope", "read", "--all-clusters"),
            ("create", "pattern", "--scope", "read", "--cluster", "*"),
            ("revoke", "never-was"),
        ):
            assert token(*refused).returncode == 2, refused
        assert token("revoke", "ci").returncode == 0
        assert http.get("/v1/clusters/lab").status_code == 401


def test_the_manual_lists_each_route_with_its_scope():
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    whole = {"C": "/v1/clusters/{cluster}", "U": "/v1/updates/{update_id}", "": ""}

    listed = {
        (verb, whole[letter] + rest, scope)
        for routes, scope in re.findall(r"(?m)^\| (`.*?) \| (\w+) \|", manual)
        for verb, letter, rest in re.findall(r"`(GET|POST) ([CU]?)(\S*)`", routes)
    }

    assert listed == {(each.verb, each.path, each.scope) for each in OPERATIONS}
