"""The streams that other services consume."""

from concurrent.futures import ThreadPoolExecutor, wait
from itertools import takewhile

import pytest

from slurmroll import Refused
from slurmroll.store import events
from slurmroll.store.connection import connect
from slurmroll.store.keys import Keys
from tests.engine.mishaps import block_the_undo
from tests.support.changes import DRAINING, GROWN, with_image


@pytest.fixture
def redis(redis_url):
    return connect(redis_url)


def read(redis, clusters=("lab",), after="0"):
    return list(events.read(redis, clusters, after, events.now(redis)))


def states(found, kind, name=""):
    return [event.state for event in found if (event.kind, event.name) == (kind, name)]


def count_up(redis, cluster, numbers):
    events.emit(redis, cluster, *(events.entry(cluster, "node", "up", n=n) for n in numbers))


def test_the_events_of_an_update_replay_to_its_status(engine):
    engine.sim.faults.fail("slurm.reconfigure", passing=False)
    update = engine.submit(GROWN)

    for ending in ("failed", "succeeded"):
        status, found = engine.finish(update), read(engine.redis)
        replayed = {event.name: event.state for event in found if event.kind == "step"}
        for step in status.steps:
            assert replayed.get(step.name, "pending") == step.state
        assert (found[-1].kind, found[-1].update, found[-1].state) == ("update", update.id, ending)
        assert found[-1].data == {
            "outcome": status.outcome,
            "revision": status.revision,
            "error": status.error.code if status.error else None,
        }
        if ending == "failed":
            engine.client.retry(update.id)

    assert " ".join(states(found, "update")) == "queued running failed queued running succeeded"
    assert " ".join(states(found, "step", "generate-configs")) == (
        "running succeeded undone pending running succeeded"
    )


def test_rollouts_have_events(make_engine):
    engine = make_engine(DRAINING)
    status = engine.apply(with_image("DRAIN"), provisioned=True)
    engine.finish_rollouts()

    first, *_, last = (event for event in read(engine.redis) if event.kind == "rollout")

    assert (first.update, first.state, first.data["replaced"]) == (status.id, "running", 0)
    assert last.state == "done" and last.data["replaced"] == last.data["total"] > 0


def test_pauses_have_events_whoever_makes_them(engine):
    engine.client.pause("lab", "at work")
    engine.client.resume("lab")
    engine.client.resume("lab")
    block_the_undo(engine)
    engine.finish(engine.client.rollback("lab", kill_jobs=True))

    pauses = [event for event in read(engine.redis) if event.kind == "pause"]

    assert [event.state for event in pauses] == ["paused", "resumed"] * 2
    assert pauses[0].data["reason"] == "at work" and pauses[2].data["automatic"]


def test_one_position_resumes_any_number_of_clusters(redis):
    clusters, batch = ("a", "b", "c"), redis.pipeline(transaction=False)
    for n in range(0, 900, 3):
        count_up(batch, "a" if n < 400 else clusters[n // 3 % 3], range(n, n + 3))
    batch.execute()

    found = read(redis, clusters)

    assert [event.data["n"] for event in found] == list(range(900))
    for seen in (0, 99, 100, 401, 700, 899):
        assert read(redis, clusters, found[seen].position) == found[seen + 1 :]


def test_following_starts_now_and_takes_in_new_clusters(redis):
    clusters = ["a"]
    count_up(redis, "a", [0])
    stream = events.follow(redis, lambda: clusters)
    assert next(stream) is None

    clusters.append("b")
    for n, cluster in enumerate("bab", 1):
        count_up(redis, cluster, [n])

    assert [event.data["n"] for event in takewhile(bool, stream)] == [1, 2, 3]


def test_following_sits_out_a_restart_of_redis(private_redis):
    redis = connect(private_redis.url)
    stream = events.follow(redis, lambda: ["a"])
    assert next(stream) is None
    count_up(redis, "a", [1])
    assert [event.data["n"] for event in takewhile(bool, stream)] == [1]

    private_redis.stop()
    with ThreadPoolExecutor(1) as thread:
        following = thread.submit(next, filter(None, stream))
        wait([following], 0.3)
        private_redis.start()
        count_up(redis, "a", [2])

        assert following.result(60).data["n"] == 2


def test_the_stream_is_bounded_and_a_reader_learns_what_it_missed(redis):
    count_up(redis, "lab", [0])
    [seen] = read(redis)
    count_up(redis, "lab", range(1, events.KEPT + 500))

    gap, *kept = read(redis, after=seen.position)

    assert events.KEPT <= len(kept) <= events.KEPT + 100
    assert gap.kind == "gap" and read(redis, after=gap.position) == kept


def test_no_cluster_can_speak_for_another_or_hide_its_events(redis):
    forged = {"cluster": "b", "kind": "update", "data": "[", "previous": "x"}
    redis.xadd(Keys.of("a").events, forged, id="1-1")
    redis.xadd(Keys.of("a").events, forged, id=f"{2**62}-0")
    stream = events.follow(redis, lambda: "ab", "0")
    assert [event.cluster for event in takewhile(bool, stream)] == ["a"]

    count_up(redis, "b", [1])

    assert [event.data for event in takewhile(bool, stream)] == [{"n": 1}]


@pytest.mark.parametrize("position", ["", "$", "1-", "-1", "1-1\n", "9" * 30])
def test_a_bad_position_is_refused(redis, position):
    with pytest.raises(Refused, match="position"):
        read(redis, after=position)
