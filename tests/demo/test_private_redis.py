import signal
import stat
import subprocess
import sys
import time

import pytest
import redis

from slurmroll.errors import Refused, Unreachable
from slurmroll.store.connection import connect
from slurmroll_apps.private_redis import PrivateRedis


@pytest.mark.parametrize("end", [PrivateRedis.stop, PrivateRedis.kill])
def test_data_outlives_the_server(tmp_path, end):
    with PrivateRedis(tmp_path / "a b") as server:
        connect(server.url).set("key", "kept")
        end(server)
        assert server.pid is None

        server.start()

        assert connect(server.url).get("key") == "kept"


def test_only_its_owner_can_reach_it_and_it_evicts_nothing(tmp_path):
    with PrivateRedis(tmp_path, appendfsync="always") as server:
        settings = connect(server.url).config_get()
        assert stat.S_IMODE((tmp_path / "redis.sock").stat().st_mode) == 0o600
    assert settings["port"] == "0"
    assert settings["maxmemory-policy"] == "noeviction"
    assert settings["appendfsync"] == "always"


def test_it_ends_with_a_killed_owner(tmp_path):
    script = (
        "import os, sys; from slurmroll_apps.private_redis import PrivateRedis;"
        "server = PrivateRedis(sys.argv[1]); server.start(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL

    with pytest.raises(redis.ConnectionError):
        for _ in range(200):
            connect(PrivateRedis(tmp_path).url).ping()
            time.sleep(0.05)


def test_a_failed_start_gives_the_server_s_own_words(tmp_path):
    with pytest.raises(Unreachable, match="appendfsync"):
        PrivateRedis(tmp_path, appendfsync="sometimes").start()


def test_a_path_too_long_for_a_socket_is_refused(tmp_path):
    with pytest.raises(Refused, match="too long"):
        PrivateRedis(tmp_path / ("x" * 100))


@pytest.mark.long
def test_a_machine_without_redis_fetches_it_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for _ in range(2):
        with PrivateRedis(tmp_path / "data") as server:
            assert connect(server.url).info()["executable"].startswith(str(tmp_path))
    assert capsys.readouterr().err.count("Fetching") == 1
