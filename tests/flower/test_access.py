import socket
import subprocess
from pathlib import Path

import pytest

from slurmroll import broker
from slurmroll.store.connection import connect
from slurmroll_apps.demo.terminal import SLURMROLL
from tests.flower.server import FlowerClient, FlowerServer, free_port
from tests.support.lab import eventually


def announce(url, task_id):
    with broker.create_app(url).events.default_dispatcher() as events:
        events.send("task-received", uuid=task_id, name="slurmroll.prepare")


def is_saved(task_id, directory):
    try:
        files = {path.name: path.read_bytes() for path in directory.iterdir()}
    except FileNotFoundError:  # in the middle of a save
        return False
    return ".tmp" not in str(list(files)) and any(task_id in data for data in files.values())


@pytest.mark.parametrize("opened", ["", "true"])
def test_without_a_login_it_shows_pages_and_sends_nothing(redis_url, tmp_path, opened):
    with FlowerServer(redis_url, tmp_path, None, FLOWER_UNAUTHENTICATED_API=opened) as flower:
        assert flower.request("/")[0] == 200
        status, _ = flower.send(broker.SUBMIT, {"cluster": "lab"}, queue="slurmroll.lab")

    assert status in (401, 403)
    assert not connect(redis_url).exists("slurmroll.lab")


def test_a_login_guards_it_and_no_password_shows(redis_url, tmp_path):
    connect(redis_url).config_set("requirepass", "redis-secret")
    url = f"{redis_url}?password=redis-secret"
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


def test_a_task_that_would_reach_no_worker_is_refused(redis_url, tmp_path):
    with FlowerServer(redis_url, tmp_path) as flower:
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


def test_tasks_outlive_a_kill_and_a_stop_in_a_private_file(redis_url, tmp_path):
    flower, state = FlowerServer(redis_url, tmp_path), tmp_path / "slurmroll"
    with flower:
        announce(redis_url, "before-the-kill")
        eventually(lambda: is_saved(b"before-the-kill", state), 10)
    with flower:
        announce(redis_url, "before-the-stop")
        eventually(lambda: "before-the-stop" in flower.tasks())
        flower.process.stop()
    with flower:
        assert set(flower.tasks()) == {"before-the-kill", "before-the-stop"}

    assert not any(path.stat().st_mode & 0o077 for path in (state, *state.iterdir()))
    assert "Traceback" not in flower.log.read_text()


def test_it_listens_again_after_redis_restarts(private_redis, redis_url, tmp_path):
    with FlowerServer(redis_url, tmp_path) as flower:
        private_redis.kill()
        private_redis.start()
        eventually(connect(redis_url).pubsub_numpat)

        announce(redis_url, "afterwards")

        eventually(lambda: "afterwards" in flower.tasks())
