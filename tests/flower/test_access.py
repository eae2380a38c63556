import socket
import subprocess
from pathlib import Path

import pytest

from slurmroll import broker
from slurmroll.store.connection import connect
from slurmroll_apps.demo.terminal import SLURMROLL
from slurmroll_apps.private_redis import PrivateRedis
from tests.flower.server import FlowerClient, FlowerServer, eventually, free_port


@pytest.fixture
def redis(tmp_path):
    with PrivateRedis(tmp_path / "redis") as server:
        yield server


def announce(url, task_id):
    with broker.create_app(url).events.default_dispatcher() as events:
        events.send("task-received", uuid=task_id, name="slurmroll.prepare")


def is_saved(task_id, directory):
    files = {path.name: path.read_bytes() for path in directory.iterdir()}
    return ".tmp" not in str(list(files)) and any(task_id in data for data in files.values())


@pytest.mark.parametrize("opened", ["", "true"])
def test_without_a_login_it_shows_pages_and_sends_nothing(redis, tmp_path, opened):
    with FlowerServer(redis.url, tmp_path, None, FLOWER_UNAUTHENTICATED_API=opened) as flower:
        assert flower.request("/")[0] == 200
        status, _ = flower.send(broker.SUBMIT, {"cluster": "lab"}, queue="slurmroll.lab")

    assert status in (401, 403)
    assert not connect(redis.url).exists("slurmroll.lab")


def test_a_login_guards_it_and_no_password_shows(redis, tmp_path):
    connect(redis.url).config_set("requirepass", "redis-secret")
    url = f"{redis.url}?password=redis-secret"
    with FlowerServer(url, tmp_path) as flower:
        for stranger in (FlowerClient(flower.port), FlowerClient(flower.port, "admin:wrong")):
            assert stranger.request("/tasks")[0] == 401
            assert stranger.send(broker.SUBMIT, {"cluster": "lab"})[0] == 401
        assert not connect(url).exists("slurmroll.lab")

        pages = [flower.request(path) for path in ("/tasks", "/workers", "/broker", "/metrics")]
        command_line = Path(f"/proc/{flower.process.pid}/cmdline").read_text()

    assert {status for status, _ in pages} == {200}
    for text in (*(text for _, text in pages), command_line, flower.log.read_text()):
        assert "-secret" not in text


def test_a_task_that_would_reach_no_worker_is_refused(redis, tmp_path):
    with FlowerServer(redis.url, tmp_path) as flower:
        assert flower.send(broker.SUBMIT, {"config": ""})[0] == 400
        assert flower.send(broker.RETRY, {"id": "unknown"})[0] == 400


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--address", "0.0.0.0"], "needs a login"),
        (["--address", ""], "needs a login"),
        (["--basic-auth", "admin"], "USER:PASSWORD"),
        (["--db", "."], "cannot keep"),
        ([], "cannot listen"),
    ],
)
def test_an_unsafe_or_impossible_start_is_refused(tmp_path, options, words):
    port = free_port()
    settings = ["--redis", f"unix://{tmp_path}/none.sock", "--db", "db", "--port", str(port)]
    with socket.create_server(("127.0.0.1", port)):
        done = subprocess.run(
            [*SLURMROLL, "flower", *settings, *options],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=60,
        )

    assert done.returncode == 2
    assert words in done.stderr


def test_tasks_outlive_a_kill_and_a_stop_in_a_private_file(redis, tmp_path):
    flower, state = FlowerServer(redis.url, tmp_path), tmp_path / "slurmroll"
    with flower:
        announce(redis.url, "before-the-kill")
        eventually(lambda: is_saved(b"before-the-kill", state), 10)
    with flower:
        announce(redis.url, "before-the-stop")
        eventually(lambda: "before-the-stop" in flower.tasks())
        flower.process.stop()
    with flower:
        assert set(flower.tasks()) == {"before-the-kill", "before-the-stop"}

    assert not any(path.stat().st_mode & 0o077 for path in (state, *state.iterdir()))
    assert "Traceback" not in flower.log.read_text()


def test_it_listens_again_after_redis_restarts(redis, tmp_path):
    with FlowerServer(redis.url, tmp_path) as flower:
        redis.kill()
        redis.start()
        eventually(connect(redis.url).pubsub_numpat)

        announce(redis.url, "afterwards")

        assert list(eventually(flower.tasks)) == ["afterwards"]
