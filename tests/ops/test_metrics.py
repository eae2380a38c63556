import pytest
from prometheus_client.parser import text_string_to_metric_families
from redis.connection import AbstractConnection

from slurmroll.health.board import HealthBoard, Summary
from slurmroll.metrics import GAUGES, exposition
from slurmroll.store.board import Board
from tests.cli.running import slurmroll
from tests.demo.installed import CHECKOUT
from tests.support.changes import GROWN, SHRUNK
from tests.support.rollouts import fleet, roll


def parsed(text):
    """{(name, cluster, *the other labels' values): value}"""
    families = text_string_to_metric_families(text)
    return {
        (name.removeprefix("slurmroll_"), *(labels[key] for key in sorted(labels))): value
        for family in families
        for name, labels, value, *_ in family.samples
    }


def scrape(engine):
    return {
        (name, *labels) if labels else name: value
        for (name, _, *labels), value in parsed(exposition(engine.redis).decode()).items()
    }


def test_they_follow_an_update_from_the_queue_to_its_end(engine):
    engine.client.pause("lab")
    update = engine.submit(GROWN)
    held = scrape(engine)
    assert (held["paused"], held["updates", "queued"], held["updates", "active"]) == (1, 1, 0)
    assert (held["worker_up"], held["slurmctld_up"], held["clustermgtd_up"]) == (1, 1, 1)

    engine.client.resume("lab")
    engine.sim.faults.fail("slurmctld.start")
    engine.run_until(lambda: update.status().step("restart-slurmctld").state == "retrying")
    midway, started = scrape(engine), update.status().step("restart-slurmctld").started_at
    assert (midway["clustermgtd_up"], midway["updates", "active"], midway["paused"]) == (0, 1, 0)
    step = ("step_started_timestamp_seconds", "running", "restart-slurmctld")
    assert midway[step] == pytest.approx(started.timestamp(), abs=0.001)

    ended = engine.finish(update).finished_at
    after = scrape(engine)
    assert (after["clustermgtd_up"], after["revision"], after["needs_attention"]) == (1, 1, 0)
    last = after["last_update_timestamp_seconds", "applied", "succeeded"]
    assert last == pytest.approx(ended.timestamp(), abs=0.001)
    assert step not in after


def test_waiting_for_jobs_is_not_being_active(engine):
    engine.sim.submit_job("q", nodes="q-st-cr-2")
    engine.waiting(SHRUNK)

    found = scrape(engine)

    assert [found["updates", place] for place in ("queued", "active", "parked")] == [0, 0, 1]


def test_a_stopped_clustermgtd_still_shows_when_the_worker_has_gone(engine):
    engine.sim.faults.fail("clustermgtd.start", times=None)
    engine.apply(GROWN)
    engine.runner.board.release(engine.runner.identity)

    found = scrape(engine)

    assert (found["worker_up"], found["clustermgtd_up"], found["needs_attention"]) == (0, 0, 1)


def test_a_rollout_counts_while_it_is_open(make_engine):
    engine = fleet(make_engine, 3, services={"clustermgtd": None})
    engine.sim.submit_job("q", nodes="q-st-cr-1", duration=3000)
    update = roll(engine, 3)
    engine.run_until(lambda: update.status().rollout.replaced == 2)

    found = scrape(engine)
    assert (found["rollouts", "running"], found["rollout_nodes_left"]) == (1, 1)
    assert "clustermgtd_up" not in found

    engine.finish_rollouts()
    found = scrape(engine)
    assert (found["rollouts", "running"], found["rollout_nodes_left"]) == (0, 0)


def test_the_breaker_shows_as_the_worker_publishes_it(engine):
    board = HealthBoard(engine.redis, "lab")

    board.publish(Summary(mode="repair", breaker_open=True, faulty=5, held=1, waiting=3), "1", [])
    found = scrape(engine)
    assert found["breaker_open"] == 1
    assert [found["health_nodes", state] for state in ("faulty", "held", "waiting")] == [5, 1, 3]

    board.publish(Summary(mode="repair"), "2", [])
    assert scrape(engine)["breaker_open"] == 0


def test_500_clusters_take_no_more_round_trips_than_one(engine, monkeypatch):
    def round_trips():
        sent, send = [], AbstractConnection.send_packed_command
        with monkeypatch.context() as patch:
            patch.setattr(
                AbstractConnection,
                "send_packed_command",
                lambda *args, **options: sent.append(send(*args, **options)),
            )
            text = exposition(engine.redis).decode()
        return len(sent), text.count("\nslurmroll_worker_up{")

    for_one, _ = round_trips()
    for number in range(499):
        Board(engine.redis, f"c{number}").claim("its worker")

    assert round_trips() == (for_one, 500)
    assert for_one <= 5


def test_the_command_needs_no_api(make_engine, redis_url):
    make_engine(), make_engine(cluster="other")

    def clusters(*options):
        done = slurmroll("metrics", "--redis", redis_url, *options)
        return done.returncode, {key[1] for key in parsed(done.stdout)}

    assert clusters() == (0, {"lab", "other"})
    assert clusters("--cluster", "other") == (0, {"other"})
    assert clusters("--cluster", "typo") == (2, set())


def test_the_manual_lists_every_metric():
    manual = (CHECKOUT / "docs/monitoring.md").read_text()

    assert [name for name in GAUGES if f"`slurmroll_{name}`" not in manual] == []
