"""Clusters that share a Redis, each with the rule that `slurmroll acl` prints."""

import json

import pytest
from redis import ResponseError

from slurmroll import Client, Refused, broker
from slurmroll.store import acl, reading
from slurmroll.store.connection import connect
from slurmroll.store.keys import CLUSTERS, UPDATE_IDS, Keys
from slurmroll_apps.api.tokens import Tokens
from slurmroll_apps.cli import main
from tests.store.servers import Servers, at, password_of
from tests.support.changes import DRAINING, GROWN, ended, with_image, with_setting
from tests.support.engine import Engine
from tests.support.invariants import contents_of
from tests.support.lab import eventually
from tests.support.stack import Stack

NEIGHBOURS = ("lab2", "lab-b", "la")


@pytest.fixture
def url(tmp_path):
    """Gives a cluster's URL, or the administrator's."""
    with Servers(tmp_path) as servers:
        server = servers.redis(["lab", *NEIGHBOURS])
        yield lambda cluster=None: servers.url(server, cluster)


@pytest.fixture
def engines(url, tmp_path):
    made = {name: Engine(tmp_path / name, url(name), cluster=name) for name in ("lab", *NEIGHBOURS)}
    for name in NEIGHBOURS:
        made[name].submit(GROWN, id=f"of-{name}")
        made[name].runner.records.alias(f"task-of-{name}", f"of-{name}")
    return made


def test_a_worker_and_its_head_node_need_no_more_than_the_rule(url, tmp_path):
    admin = Client(url())
    with Stack.simulated(tmp_path, at(url("lab")), DRAINING) as stack:
        stack.sim.faults.fail("clustermgtd.stop", passing=False)
        request = {"config": with_image("DRAIN"), "provisioned": True, "id": "bare"}
        sender = broker.create_app(url(), "lab")
        task = sender.send_task(broker.SUBMIT, kwargs=request)
        eventually(admin.updates)
        assert ended(stack.client.wait(task.id, 60)) == ("failed", "restored")
        sender.send_task(broker.RETRY, kwargs={"id": task.id})
        eventually(lambda: admin.status("bare").state == "succeeded")
        stack.client.pause_rollout("bare")
        eventually(lambda: admin.status("bare").rollout.state == "paused")
        stack.client.abort_rollout("bare")
        eventually(lambda: admin.status("bare").rollout.state == "aborted")
        stack.client.pause("lab")
        stack.client.resume("lab")
        assert stack.client.drift("lab").files == ()
        report = {"node": "q-st-cr-1", "annotations": {}, "labels": {}}
        assert stack.client.report_health(report, cluster="lab", timeout=60).read
        assert stack.client.health("lab").nodes[0].node == "q-st-cr-1"
        assert [status["id"] for status in json.loads(stack.cli("list", "--json").stdout)] == [
            "bare"
        ]

    denials = {entry["object"] for entry in connect(url()).acl_log(100)}
    assert denials == {CLUSTERS}  # after which it asks who it is


def test_one_clusters_user_cannot_read_or_change_anothers_keys(url, engines):
    admin, user = connect(url()), connect(url("lab"))
    Tokens(url()).create("robot", ["submit"], None)
    for name in NEIGHBOURS:
        broker.create_app(url(), name).send_task(broker.SUBMIT)
    before = contents_of(admin)
    foreign = [key for key in before if not key.startswith("slurmroll.lab:")]
    assert {"slurmroll.lab2", "slurmroll.la:queue", CLUSTERS, UPDATE_IDS} < set(foreign)
    assert any(key.startswith("slurmroll-api:") for key in foreign)
    own = Keys.of("lab").facts
    on_a_key = [
        *("GET K", "HGETALL K", "LRANGE K 0 -1", "SMEMBERS K", "ZRANGE K 0 -1", "XRANGE K - +"),
        *("EXISTS K", "DUMP K", "DEL K", "SET K x", "HSET K of-la lab", "HDEL K of-la"),
        *("RPUSH K x", "SREM K la", "XADD K * a b", "EXPIRE K 1", f"RENAME {own} K"),
        *(f"COPY K {own} REPLACE", f"SUNIONSTORE {own} K", f"SORT {own} BY nosort GET K*"),
    ]
    commands = [command.replace(" K", f" {key}") for command in on_a_key for key in foreign]
    commands += ["KEYS *", "SCAN 0", "RANDOMKEY", "FLUSHALL", "SWAPDB 0 1", "MONITOR", "SYNC"]
    commands += ["CLIENT LIST", "CLIENT TRACKING on BCAST", "CONFIG GET *", "ACL LIST"]
    commands += ["SLOWLOG GET", "SCRIPT FLUSH", "PSUBSCRIBE /0.celeryev/*", "PUBSUB CHANNELS"]
    commands += ["SUBSCRIBE /0.celeryev/task.multi", "PUBLISH /0.celery.pidbox x"]
    commands += ["PUBLISH __sentinel__:hello x"]

    for words in map(str.split, commands):
        with pytest.raises(ResponseError, match="no permissions"):
            user.execute_command(*words)
        with pytest.raises(ResponseError, match=r"can't|not allowed|no permissions|denied"):
            user.eval("return redis.call(unpack(ARGV))", 0, *words)

    after = contents_of(admin)
    assert all(after.get(key) == before[key] for key in foreign if not key.endswith(":owner"))


def test_its_client_sees_and_drives_only_its_own_cluster(url, engines):
    own = engines["lab"].submit(GROWN)
    client = engines["lab"].client

    assert [cluster.name for cluster in client.clusters()] == ["lab"]
    assert [status.id for status in client.updates()] == [own.id]
    for act in (
        lambda: client.submit(Engine.document(GROWN), cluster="lab2"),
        lambda: client.status("of-lab2"),
        lambda: client.status("task-of-lab2"),
        lambda: client.logs("of-lab2"),
        lambda: client.cancel("of-lab2"),
        lambda: client.pause("lab2"),
        lambda: client.history("lab2"),
        lambda: engines["lab"].submit(GROWN, id="of-lab2"),
    ):
        with pytest.raises(Refused):
            act()


def test_what_it_may_write_misleads_nobody_about_another_cluster(url, engines):
    admin, user, keys = Client(url()), connect(url("lab")), Keys.of("lab")
    own = engines["lab"].submit(GROWN)
    record = json.loads(user.hget(keys.update(own.id), "record"))
    forged = json.dumps(record | {"id": "of-lab2", "cluster": "lab2", "state": "succeeded"})

    user.sadd(CLUSTERS, "invented", "lab:x")
    user.set(Keys.of("lab:x").format, 1)
    user.hsetnx(UPDATE_IDS, "of-lab2", "lab")
    user.set(keys.task("of-lab2"), own.id)
    user.set(keys.task("task-of-lab2"), "of-la")
    user.rpush(keys.forgotten, "of-lab2")
    for update_id in (own.id, "of-lab2"):
        user.hset(keys.update(update_id), "record", forged)
    admin.submit(Engine.document(GROWN), cluster="lab")

    assert [cluster.name for cluster in admin.clusters()] == sorted(engines)
    for any_id in ("of-lab2", "task-of-lab2"):
        status = admin.status(any_id)
        assert (status.id, status.cluster, status.state) == ("of-lab2", "lab2", "queued")
    assert [status.id for status in admin.updates() if status.cluster == "lab2"] == ["of-lab2"]


def test_ids_that_retention_dropped_are_freed_by_the_next_submitter_who_may(url, tmp_path):
    engine = Engine(tmp_path / "head", url("lab"), retention={"updates": 1})
    for seconds in (41, 42, 43):
        engine.apply(with_setting(KillWait=seconds), id=f"wait-{seconds}")
    engine.run_for(1)
    engine.submit(GROWN, id="wait-41")

    Client(url()).submit(engine.document(GROWN), cluster="lab", id="last")

    assert set(connect(url()).hkeys(UPDATE_IDS)) == {"wait-41", "wait-43", "last"}


def test_the_command_prints_a_rule_that_redis_takes(tmp_path, capsys):
    assert main(["acl", "new"]) == 0
    line, advice = capsys.readouterr()
    password = advice.split(":")[-2].partition("@")[0]
    users = tmp_path / "users.acl"
    users.write_text(f"user default off\n{line}")

    assert password not in line
    with Servers(tmp_path) as servers:
        url = servers.url(servers.start(f"aclfile {users}"), "new")
        assert reading.clusters(connect(url.replace(password_of("new"), password))) == []
    (tmp_path / "password").write_text(f"\ufeff{password}\r\n")
    assert main(["acl", "new", "--sentinel", "--password-file", str(tmp_path / "password")]) == 0
    assert capsys.readouterr() == (f"{acl.sentinel_rule('new', password)}\n", "")
    assert main(["acl", "*"]) == main(["acl", "lab ~*"]) == 2
