"""The console, in Chromium and as a form's target."""

import re

import pytest
from selenium.webdriver.common.by import By

from slurmroll.health.board import HealthBoard, Summary
from slurmroll.revision import Document
from slurmroll.store.board import Board
from slurmroll.store.keys import CLUSTERS
from slurmroll.updates.status import RolloutStatus
from tests.api.browser import Browser
from tests.api.server import ApiServer, fresh_config
from tests.flower.server import FlowerServer
from tests.support.changes import with_image
from tests.support.lab import cluster_config, queue

MARKUP = "</pre></head><img src=x onerror=alert(1)><script>alert(2)</script>\"'{{ 7*7 }}"
PAGE = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


def proof_in(page):
    return {"csrf": re.search(r'name="csrf" value="(\w+)"', page.text)[1]}


def sign_in(http, token, back="/"):
    form = proof_in(http.get("/sign-in")) | {"token": token, "back": back}
    return http.post("/sign-in", data=form)


def test_an_operator_reads_a_failure_retries_it_and_cancels_another(api, stack, browser):
    stack.sim.faults.fail("slurm.reconfigure", passing=False, message=MARKUP)
    config = Document(name=MARKUP, text=fresh_config(stack).read_text())
    failed = stack.apply(config, reason=f"{MARKUP}\u202e", submitter=MARKUP)

    def shows_markup_as_text(*places):
        assert all(MARKUP in browser.text(place) for place in places)
        assert not browser.find_elements(By.CSS_SELECTOR, "img, main script")

    browser.sign_in(api.url, api.token("operate", name="on-call"))
    assert "The worker is away" in browser.text("#clusters")
    shows_markup_as_text("#updates")
    browser.press(failed.id)
    browser.sees("failed: the earlier configuration is restored")
    shows_markup_as_text("#facts", "#cause", "#step-reconfigure pre")
    assert r"\u202e" in browser.text("#facts")
    assert "+NodeName=q-dy-cr-" in browser.text("#plan")
    assert "undone" in browser.text("#step-generate-configs")
    browser.find_element(By.CSS_SELECTOR, "#output-generate-configs summary").click()
    assert "slurm_parallelcluster_q_partition.conf" in browser.text("#output-generate-configs pre")
    links = browser.find_elements(By.LINK_TEXT, "Flower")
    assert len(links) == sum(step.attempts > 0 for step in failed.steps)

    browser.press("Retry")
    browser.sees("succeeded: applied as revision")
    assert stack.client.status(failed.id).outcome == "applied"

    browser.press("lab")
    browser.confirm("Pause", MARKUP)
    browser.sees("paused by on-call")
    shows_markup_as_text("#summary", "#updates")
    held = stack.submit(fresh_config(stack))
    browser.press(held.id)
    browser.confirm("Cancel update", "not tonight")
    browser.sees("is cancelled")
    assert held.status().error.message == "cancelled by on-call: not tonight"

    # Nothing was blocked, failed or fetched from elsewhere.
    assert [line for line in browser.get_log("browser") if line["level"] == "SEVERE"] == []
    api.tokens.revoke("on-call")
    browser.sees("Sign in")


@pytest.mark.long
def test_a_rollout_is_followed_and_steered_and_each_link_opens_its_task(
    make_stack, browser, tmp_path
):
    stack = make_stack(cluster_config(queue(static=3)))
    job = stack.sim.submit_job(nodes="q-st-cr-3")
    config = Document(name="cluster.yaml", text=with_image("DRAIN", static=3))
    with (
        FlowerServer(stack.url, tmp_path, login=None) as flower,
        ApiServer(stack.url, tmp_path, "--flower-url", flower.url) as api,
    ):
        update = stack.apply(config, provisioned=True, max_unavailable=2)
        browser.sign_in(f"{api.url}/updates/{update.id}", api.token("operate"))

        browser.sees("2 of 3 nodes replaced")
        assert re.search(r"Draining\s+q-st-cr-3", browser.text("#rollouts"))
        browser.confirm("Pause rollout", "exams")
        browser.sees("paused", "#rollouts h2")
        browser.press("Resume rollout")
        browser.sees("running", "#rollouts h2")
        browser.confirm("Abort rollout", "enough")
        browser.sees("aborted", "#rollouts h2")
        assert stack.client.rollout(update.id).rollout.state == "aborted"
        assert [each.id for each in stack.sim.slurm.jobs()] == [job]

        for step in update.steps:
            link = browser.find_element(By.CSS_SELECTOR, f"#step-{step.name} a")
            status, page = flower.request(link.get_attribute("href").removeprefix(flower.url))
            assert (status, f"slurmroll.{step.name}" in page) == (200, True)


def test_a_form_from_elsewhere_does_nothing(api, stack):
    token = api.token("operate")
    with api.http() as http, api.http() as other:
        assert http.post("/sign-in", data={"token": token}).status_code == 403
        sign_in(http, token)
        sign_in(other, token)
        ours, theirs = (proof_in(session.get("/clusters/lab")) for session in (http, other))

        for form, site in (({}, "same-origin"), (theirs, "same-origin"), (ours, "same-site")):
            for path in ("/clusters/lab/pause", "/sign-out"):
                answer = http.post(path, data=form, headers={"Sec-Fetch-Site": site})
                assert answer.status_code == 403
        assert http.post("/v1/clusters/lab/pause").status_code == 401
        assert stack.client.live("lab").paused is None

        assert http.post("/clusters/lab/pause", data=ours).status_code == 303
        assert stack.client.live("lab").paused


def test_two_consoles_on_one_host_keep_their_sessions(api, stack, tmp_path):
    with api.http() as http, ApiServer(stack.url, tmp_path) as second:
        form = proof_in(http.get("/sign-in")) | {"token": api.token("read", name="second")}
        sign_in(http, api.token("read", name="first"))
        assert http.post(f"{second.url}/sign-in", data=form).status_code == 303

        assert "<span>first " in http.get("/").text
        assert "<span>second " in http.get(f"{second.url}/").text


def test_the_overview_puts_an_open_breaker_and_a_halted_rollout_first(api, stack):
    redis, names = stack.raw_redis(), ["lab", "zz-halted", "zz-open"]
    for name in names[1:]:
        Board(redis, name).claim("a worker")
    halted = RolloutStatus(state="halted", strategy="DRAIN", total=1, replaced=0)
    Board(redis, "zz-halted").mirror_rollout("some", halted)
    HealthBoard(redis, "zz-open").publish(
        Summary(mode="repair", breaker_open=True, breaker_reason="many"), "1", ()
    )

    with api.http(api.token("read", clusters=names)) as http:
        overview, health = http.get("/").text, http.get("/clusters/zz-open/health").text
    redis.srem(CLUSTERS, *names[1:])

    assert re.search(r"(?s)zz-halted.*has halted.*zz-open.*breaker is open.*>lab<", overview)
    assert "The breaker is open: many" in health


def test_a_session_is_not_the_token_and_ends_at_sign_out(api):
    token = api.token("read")
    with api.http() as http:
        assert http.get("/clusters/lab", headers=PAGE).headers["location"].startswith("/sign-in?")
        assert sign_in(http, "wrong").status_code == 401
        assert sign_in(http, api.token("report")).status_code == 403
        assert sign_in(http, token, back="//127.0.0.1:1").headers["location"] == "/"
        answer = sign_in(http, token, back="/clusters/lab")
        assert answer.headers["location"] == "/clusters/lab"
        assert re.search("HttpOnly.*SameSite=lax", answer.headers["set-cookie"])
        cookie = answer.headers["set-cookie"].partition(";")[0]
        assert token not in cookie

        page = http.get("/clusters/lab")
        assert "Pause" not in page.text
        assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
        missing = http.get("/updates/<b>", headers=PAGE)
        assert (missing.status_code, "&lt;b&gt;" in missing.text) == (404, True)

        http.post("/sign-out", data=proof_in(page))
        assert http.get("/", headers={"Cookie": cookie}).status_code == 401
