"""A real Sentinel failover, over TLS and with a worker that has only its cluster's ACL rules."""

import os
import signal
from contextlib import contextmanager, suppress

import pytest
from redis import ResponseError

from slurmroll import Client, Refused, Unreachable
from slurmroll.store import events
from slurmroll.store.connection import connect
from slurmroll.store.safety import redis_findings
from tests.flower.server import FlowerServer
from tests.store.servers import ADMIN, SentinelGroup, Servers, at
from tests.support.changes import GROWN, ended, states, with_setting
from tests.support.engine import Engine
from tests.support.lab import eventually, queue
from tests.support.stack import Stack


@contextmanager
def cut_off(replicas, master):
    """What the master takes meanwhile, it alone has."""
    for replica in replicas:
        os.kill(replica.process.pid, signal.SIGSTOP)
    master.client_kill_filter(_type="replica")
    yield
    for replica in replicas:
        os.kill(replica.process.pid, signal.SIGCONT)


def succeeds(call):
    with suppress(Unreachable):
        return call()


def test_a_failover_in_mid_update_loses_no_acknowledged_submission(tmp_path):
    with Servers(tmp_path, tls=True) as servers:
        group = SentinelGroup(servers)
        stack = servers.enter_context(Stack.simulated(tmp_path, at(group.url("lab"))))
        flower = servers.enter_context(FlowerServer(group.url(), tmp_path))
        client = Client(group.url())
        eventually(group.is_ready, 60)

        def submit(seconds):
            config = Engine.document(with_setting(queue(dynamic=4), KillWait=seconds))
            return client.submit(config, cluster="lab", id=f"wait-{seconds}")

        stack.sim.faults.delay("slurm.reconfigure", 6)
        running = client.submit(Engine.document(GROWN), cluster="lab")
        eventually(lambda: states(running.status())["reconfigure"] == "running")
        acknowledged = [running, submit(41), submit(42), submit(43)]
        with cut_off(group.replicas, connect(servers.url(group.master))):
            with pytest.raises(Unreachable, match=r"0 of its replicas.*wait-44"):
                submit(44)
            group.master.process.kill()
        eventually(lambda: succeeds(lambda: client.live("lab")), 120)

        with pytest.raises(Refused, match="no update"):
            client.status("wait-44")
        eventually(lambda: succeeds(lambda: submit(44)), 60)
        updates = [*acknowledged, submit(44)]
        eventually(lambda: succeeds(lambda: updates[-1].status().is_final), 180)
        assert [ended(update.status()) for update in updates] == [("succeeded", "applied")] * 5
        assert [entry.update_id for entry in client.history("lab")[1:]] == [u.id for u in updates]
        assert stack.sim.clustermgtd.status().state == "running"
        assert [call.name for call in stack.sim.calls()].count("slurmctld.start") == 1

        redis = connect(group.url())
        found = events.read(redis, ["lab"], "0", events.now(redis))
        ends = [e.update for e in found if (e.kind, e.state) == ("update", "succeeded")]
        assert ends == [update.id for update in updates]
        eventually(lambda: any(c["psub"] != "0" for c in redis.client_list()), 60)
        assert flower.send("slurmroll.submit", {"cluster": "lab", "id": "f", "config": GROWN})
        assert flower.steps("f")[-1]["state"] == "SUCCESS"
        with pytest.raises(ResponseError, match="no permissions"):
            connect(servers.url(group.sentinels[0], "lab")).sentinel_remove("main")


def test_a_repeated_submission_waits_for_replicas_too(engine, redis_url, monkeypatch):
    monkeypatch.setattr("slurmroll.store.connection.PATIENCE_FOR_REPLICAS", 0.01)
    client = Client(f"{redis_url}?replicas=1")

    for _ in range(2):
        with pytest.raises(Unreachable) as error:
            client.submit(engine.document(GROWN), cluster="lab", id="alone")
        assert error.value.code == "not_replicated"

    assert [status.id for status in client.updates()] == ["alone"]


def test_a_real_clusters_worker_refuses_a_sentinel_that_lets_anyone_in(tmp_path):
    with Servers(tmp_path) as servers:
        master = servers.redis([], "appendonly yes")
        watching = [f"sentinel monitor main 127.0.0.1 {master.port} 1"]
        watching += [f"sentinel auth-pass main {ADMIN}"]

        def findings(*lines, query=""):
            port = servers.start(*watching, *lines, sentinel=True).port
            url = f"redis+sentinel://:{ADMIN}@127.0.0.1:{port}/main/3{query}"
            return [finding.code for finding in redis_findings(url, real_cluster=True)]

        assert findings(query="?sentinel_password=") == ["sentinel_without_password"]
        assert findings("requirepass other", query="?sentinel_password=other") == []
        with pytest.raises(Unreachable, match="password") as error:
            findings("requirepass other", query="?sentinel_password=mistaken")
        assert "mistaken" not in str(error.value) and ADMIN not in str(error.value)
