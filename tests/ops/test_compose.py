import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import redis

from slurmroll import Client
from slurmroll.errors import Refused
from slurmroll_apps import conda_forge
from slurmroll_apps.tethered import Tethered
from tests.flower.server import FlowerClient, free_port
from tests.support.lab import eventually

CHECKOUT = Path(__file__).parents[2]
PASSWORDS = {"REDIS_PASSWORD": "redis0secret", "FLOWER_PASSWORD": "flower0secret"}


def compose_config(passwords):
    try:
        compose = conda_forge.program("docker-compose")
    except Refused as error:
        pytest.skip(str(error))
    return subprocess.run(
        [compose, "--env-file", os.devnull, "config", "--format", "json"],
        cwd=CHECKOUT,
        env={"PATH": os.defpath} | passwords,
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def services():
    done = compose_config(PASSWORDS)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("missing", PASSWORDS)
def test_there_is_no_default_password(missing):
    done = compose_config({name: text for name, text in PASSWORDS.items() if name != missing})

    assert done.returncode != 0
    assert f"{missing} is missing" in done.stderr


def test_only_the_api_and_flower_are_published_and_only_on_loopback(services):
    published = [(name, p["host_ip"]) for name, s in services.items() for p in s.get("ports", [])]
    assert sorted(published) == [("api", "127.0.0.1"), ("flower", "127.0.0.1")]


def test_no_password_is_on_a_command_line(services):
    assert "0secret" not in str([service["command"] for service in services.values()])


class Container:
    """A service as a plain process: volumes become folders, and its network becomes loopback."""

    def __init__(self, service, directory, ports):
        directory.mkdir()
        self.directory = directory
        self._swaps = {"$$": "$", "0.0.0.0": "127.0.0.1", "@redis:": "@127.0.0.1:"}
        self._swaps |= {str(inside): str(outside) for inside, outside in ports.items()}
        for volume in service.get("volumes", []):
            is_bind = volume["type"] == "bind"
            self._swaps[volume["target"]] = volume["source"] if is_bind else str(directory)
        self._service = service
        programs = [Path(sys.executable).parent, conda_forge.program("redis-server").parent]
        self.env = {name: self._local(text) for name, text in service["environment"].items()}
        self.env["PATH"] = os.pathsep.join(map(str, [*programs, os.defpath]))

    def _local(self, text):
        return re.sub("|".join(map(re.escape, self._swaps)), lambda m: self._swaps[m[0]], text)

    def start(self, cleanup):
        command = [self._local(word) for word in self._service["command"]]
        process = Tethered(command, self.directory.with_suffix(".log"), self.env)
        cleanup.callback(process.kill)
        return process

    def is_healthy(self):
        _, check = self._service["healthcheck"]["test"]
        return self.exec("sh", "-c", self._local(check)).returncode == 0

    def exec(self, *argv):
        return subprocess.run(
            argv, cwd=self.directory, env=self.env, capture_output=True, text=True
        )


def test_its_commands_apply_an_update_and_keep_it_across_a_restart(services, tmp_path):
    ports = {6379: free_port(), 5555: free_port(), 8080: free_port()}
    store, worker, flower, api = (
        Container(services[name], tmp_path / name, ports)
        for name in ("redis", "worker", "flower", "api")
    )
    url = worker.env["SLURMROLL_REDIS_URL"]
    page = FlowerClient(ports[5555], flower.env["SLURMROLL_FLOWER_AUTH"])

    def submit(update_id):
        done = worker.exec(
            *("slurmroll", "submit", "grow.yaml", "--cluster", "demo", "--wait", "--id", update_id)
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return Client(url).status(update_id).outcome

    with ExitStack() as running:
        store.start(running)
        eventually(store.is_healthy)
        worker.start(running)
        flower.start(running)
        api_process = api.start(running)
        eventually(lambda: "demo@" in page.request("/workers?json=1")[1], 60)

        assert submit("first") == "applied"
        assert len(page.steps("first")) > 7
        token = api.exec("slurmroll", "token", "create", "me", "--scope=read", "--all-clusters")
        eventually(lambda: "The API is at" in api_process.last_words(), 60)
        caller = Client(f"http://127.0.0.1:{ports[8080]}", token=token.stdout.strip())
        assert caller.status("first").outcome == "applied"
        with pytest.raises(redis.AuthenticationError):
            redis.Redis("127.0.0.1", ports[6379]).ping()

    with ExitStack() as running:
        store.start(running)
        eventually(store.is_healthy)
        worker.start(running)

        assert Client(url).status("first").outcome == "applied"
        assert submit("again") == "unchanged"
