"""Whatever one cluster's Redis user writes into its own keys, the others are still listed."""

import json

import pytest

from slurmroll import Client, Refused
from slurmroll.metrics import exposition
from slurmroll.store.board import Board
from slurmroll.store.connection import connect
from slurmroll.store.keys import Keys
from slurmroll.updates.request import Request
from slurmroll_apps.cli import main
from tests.api.server import ApiServer
from tests.ops.test_metrics import parsed

NAMES = ("a", "bad", "c")
KEYS = Keys.of("bad")
UPDATE = KEYS.update("of-bad")


def edited(**fields):
    def spoil(redis):
        redis.hset(UPDATE, "record", json.dumps(json.loads(redis.hget(UPDATE, "record")) | fields))

    return spoil


def of_another_type(key):
    return lambda redis: (redis.delete(key), redis.sadd(key, 1))


SPOILS = {
    "not JSON": lambda redis: redis.hset(UPDATE, "record", "{"),
    "not UTF-8": lambda redis: redis.hset(UPDATE, "record", b"\xff"),
    "no fields": lambda redis: redis.hset(UPDATE, "record", '{"progress": 1}'),
    "a wrong field": edited(submitted_at=[]),
    "a lone surrogate": edited(reason="\ud800"),
    "never arriving": lambda redis: redis.zadd(KEYS.updates, {"x": "inf", "y": "inf"}),
    "a newer format": lambda redis: redis.set(KEYS.format, 99),
    "facts": lambda redis: redis.zadd(KEYS.facts, {'{"revision": []}': "inf"}),
    "pause": lambda redis: redis.set(KEYS.paused, "[1]"),
    "health": lambda redis: redis.hset(f"{KEYS.prefix}health", "faulty", "many"),
    "event": lambda redis: redis.xadd(KEYS.events, {"data": '{"a": "\\ud800"}', "kind": b"\xff"}),
    **{key: of_another_type(key) for key in (UPDATE, KEYS.updates, KEYS.facts, KEYS.events)},
}


@pytest.fixture
def redis(redis_url):
    redis = connect(redis_url)
    for name in NAMES:
        Board(redis, name).claim("a worker")
        Client(redis_url).send(Request(cluster=name, id=f"of-{name}", config="it stays queued"))
    return redis


def assert_others_are_seen(client):
    assert {"a", "c"} <= {cluster.name for cluster in client.clusters() if cluster.live}
    assert {"of-a", "of-c"} <= {status.id for status in client.updates()}
    assert {"of-a", "of-c"} <= {event.update for event in client.events(after="0", timeout=0)}


@pytest.mark.parametrize("spoil", SPOILS)
def test_lists_events_and_metrics_keep_the_other_clusters(redis, redis_url, capsys, spoil):
    SPOILS[spoil](redis)

    assert_others_are_seen(Client(redis_url))
    assert Client(redis_url).page(limit=1).items
    values = parsed(exposition(redis).decode())
    assert (values["worker_up", "a"], values["unreadable", "c"]) == (1, 0)
    assert values["unreadable", "bad"] == (("worker_up", "bad") not in values)
    assert main(["list", "--redis", redis_url]) == 0
    assert "of-c" in capsys.readouterr().out


def test_the_spoilt_cluster_is_named_wherever_it_is_left_out(redis, redis_url, tmp_path, caplog):
    for spoil in ("facts", "event", "a lone surrogate"):
        SPOILS[spoil](redis)
    said = "the cluster bad has records that cannot be read"

    with ApiServer(redis_url, tmp_path) as api, api.http(api.token("read")) as http:
        assert_others_are_seen(api.client())
        assert said in http.get("/").text
        assert 'slurmroll_unreadable{cluster="bad"} 1' in http.get("/metrics").text
        with pytest.raises(Refused, match=said):
            api.client().updates("bad")
    Client(redis_url).updates()
    assert said in caplog.text


def test_a_redis_that_refuses_is_not_taken_for_spoilt_records(redis, redis_url):
    redis.execute_command("ACL SETUSER default -zrevrangebyscore")
    try:
        with pytest.raises(Refused, match="no permissions"):
            Client(redis_url).updates()
    finally:
        redis.execute_command("ACL SETUSER default +@all")
