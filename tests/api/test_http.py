"""What a caller without the package sees."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.api.server import FOR_LATER, JSON, fresh_config, problem
from tests.support.lab import eventually


@pytest.fixture
def http(api):
    with api.http(api.token()) as client:
        yield client


def test_a_submission_is_accepted_with_a_location_and_followed_as_events(http, stack):
    request = {"cluster": "lab", "config": fresh_config(stack).read_text()}

    accepted = http.post("/v1/updates", json=request)

    assert accepted.status_code == 202
    location = accepted.headers["location"]
    assert location == f"/v1/updates/{accepted.json()['id']}"
    stream = http.get(f"{location}/watch")
    assert stream.headers["content-type"] == "text/event-stream"
    *_, last, end = stream.text.strip().split("\n\n")
    assert json.loads(last.removeprefix("data: "))["state"] == "succeeded"
    assert end.startswith("event: end\n")
    assert http.get(location).json()["outcome"] == "applied"


def test_the_same_key_makes_one_update_however_often_and_at_once(api, http):
    def post(client=http, **changes):
        key = {"Idempotency-Key": '"order 17"'}
        return client.post("/v1/updates", json=FOR_LATER | changes, headers=key)

    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(lambda _: post(), range(6)))

    assert {answer.status_code for answer in answers} == {202}
    assert len({answer.headers["location"] for answer in answers}) == 1
    assert sum("idempotent-replayed" in answer.headers for answer in answers) == 5
    assert problem(post(config="something else")) == (409, "key_in_use")
    with api.http(api.token()) as stranger:
        assert post(stranger).headers["location"] != answers[0].headers["location"]


def test_a_key_holds_when_the_record_of_it_is_lost(http, stack):
    def post():
        return http.post("/v1/updates", json=FOR_LATER, headers={"Idempotency-Key": "k"})

    first, redis = post(), stack.raw_redis()
    redis.delete(*redis.keys("slurmroll-api:key:*"))

    assert post().headers["location"] == first.headers["location"]


def test_a_key_keeps_a_rollback_and_a_retry_from_acting_twice(http, stack):
    def twice(path):
        for _ in range(2):
            answer = http.post(path, headers={"Idempotency-Key": path})
            assert answer.status_code == 202, answer.text
            status = stack.client.wait(answer.json()["id"], 60)
        return status

    applied = stack.apply(fresh_config(stack))
    assert twice("/v1/clusters/lab/rollback").live.revision == applied.revision + 1

    refused = stack.apply(fresh_config(stack), expect_revision=10**6)
    assert twice(f"/v1/updates/{refused.id}/retry").step("prepare").attempts == 2


def test_pages_neither_repeat_nor_miss_an_update_while_more_arrive(http, stack):
    def submit(cluster):
        return http.post("/v1/updates", json=FOR_LATER | {"cluster": cluster}).json()["id"]

    ids = [submit(cluster) for cluster in ("lab", "elsewhere", "elsewhere") * 3]
    everything = [status.id for status in stack.client.updates(limit=10**6)]
    seen, query = [], {"limit": 4}

    while True:
        page = http.get("/v1/updates", params=query).json()
        seen += [status["id"] for status in page["items"]]
        submit("elsewhere")
        if page["next"] is None:
            break
        assert len(page["items"]) == 4
        query["after"] = page["next"]

    assert seen == everything
    assert seen[:9] == ids[::-1]
    assert problem(http.get("/v1/updates?after=nonsense")) == (422, "bad_request")


@pytest.mark.parametrize(
    ("content", "headers", "expected", "words"),
    [
        ('{"cluster": "lab"', JSON, 400, "not valid JSON"),
        ('{"kill_jobs": false, "kill_jobs": true}', JSON, 400, "'kill_jobs' is set twice"),
        ('{"rollback_to": %s}' % ("9" * 5000), JSON, 400, "too many digits"),
        ('{"cluster": "lab"}', JSON, 422, "either config or rollback_to"),
        ('{"cluster": "lab", "config": "", "kil_jobs": true}', JSON, 422, "kil_jobs"),
        ('{"cluster": "lab", "config": "\\ud800"}', JSON, 422, "surrogate"),
        ("[" * 50_000, JSON, 400, "nested too deeply"),
        (b"\xff\xfe\xfd", JSON, 400, "body"),
        ("", JSON, 422, "body"),
        (json.dumps(FOR_LATER), {"Content-Type": "text/plain"}, 415, "application/json"),
    ],
    ids=range(10),
)
def test_a_bad_body_is_a_problem_that_names_the_cause(http, content, headers, expected, words):
    answer = http.post("/v1/updates", content=content, headers=headers)

    assert problem(answer) == (expected, "bad_request")
    assert words in answer.json()["detail"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_may_be_saved_as_windows_saves_it(http, encoding):
    text = json.dumps(FOR_LATER | {"reason": "größer"}, indent=1, ensure_ascii=False)

    answer = http.post(
        "/v1/updates", content=text.replace("\n", "\r\n").encode(encoding), headers=JSON
    )

    assert (answer.status_code, answer.json()["reason"]) == (202, "größer")


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/clusters/lab/rollback?to=0", None, "to: is not a parameter of this route's query but"),
        ("/updates/any/retry?step=reconfigure", None, "step: is not a parameter"),
        ("/updates?dry_run=true", FOR_LATER, "dry_run: is not a parameter"),
        ("/updates", FOR_LATER | {"forecast": True}, "forecast is for a plan"),
        ("/clusters/lab/resume", {"only": "rollouts"}, "takes none"),
        ("/plans?timeout=1&timeout=2", FOR_LATER, "timeout: is given more than once"),
    ],
)
def test_no_part_of_a_request_is_passed_over(http, stack, path, body, words):
    stack.client.pause("lab")
    before = [status.id for status in stack.client.updates()]

    answer = http.post(f"/v1{path}", json=body)

    assert problem(answer) == (422, "bad_request")
    assert words in answer.json()["detail"]
    assert [status.id for status in stack.client.updates()] == before
    assert stack.client.live("lab").paused


def test_other_errors_are_problems_too(http):
    assert problem(http.get("/v1/nothing")) == (404, "no_such_route")
    assert problem(http.delete("/v1/updates")) == (405, "wrong_method")
    assert problem(http.get("/v1/updates?limit=0")) == (422, "bad_request")
    assert problem(http.get("/v1/updates?clustr=lab")) == (422, "bad_request")
    assert problem(http.get("/v1/updates?cluster=typo")) == (404, "unknown_cluster")
    queued = http.post("/v1/updates", json=FOR_LATER).headers["location"]
    assert problem(http.get(f"{queued}/rollout")) == (404, "no_rollout")
    assert problem(http.get("/v1/updates/nope/watch")) == (404, "unknown_update")
    assert problem(http.get("/v1/clusters/elsewhere/drift")) == (503, "worker_away")


def test_events_go_on_after_the_last_one_that_was_seen(api, http, stack):
    client = api.client("read")
    with http.stream("GET", "/v1/events?cluster=lab") as stream:
        start = next(stream.iter_lines()).removeprefix("id: ")
    update = stack.apply(fresh_config(stack))

    events = [e for e in client.events("lab", start, timeout=0) if e.update == update.id]

    states = [event.state for event in events if event.kind == "update"]
    assert states == ["queued", "running", "succeeded"]
    assert events == [e for e in stack.client.events(None, start, 0) if e.update == update.id]
    rest = http.get("/v1/events?timeout=0", headers={"Last-Event-ID": events[-2].position}).text
    assert f"id: {events[-1].position}\n" in rest
    assert f"id: {events[-2].position}\n" not in rest
    assert problem(http.get("/v1/events?after=soon")) == (422, "bad_request")


def test_many_open_streams_hold_up_nobody_and_end_with_their_callers(api, stack, http):
    queued = http.post("/v1/updates", json=FOR_LATER).headers["location"]
    redis = stack.raw_redis()

    def blocked():
        return redis.info("clients")["blocked_clients"]

    with ExitStack() as streams:
        # More than the threads for short calls, and than the usual size of a pool of connections.
        for _ in range(2):
            watcher = streams.enter_context(api.http(api.token("read")))
            for _ in range(60):
                assert streams.enter_context(watcher.stream("GET", f"{queued}/watch")).is_success
        eventually(lambda: blocked() > 110)
        assert http.get(queued).json()["state"] == "queued"
    eventually(lambda: blocked() < 10)
