"""`slurmroll flower` as a process, and a client for it."""

import base64
import json
import os
import socket
import time
import urllib.error
import urllib.request
from contextlib import suppress

from slurmroll.store.connection import connect
from slurmroll_apps.demo.terminal import SLURMROLL
from slurmroll_apps.tethered import Tethered

LOGIN = "admin:flower-secret"

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(look, timeout=60):
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := look():
                return found
        time.sleep(0.05)
    raise AssertionError(f"{look} stayed false for {timeout} s")


class FlowerClient:
    def __init__(self, port, login=None):
        self.port, self.login = port, login
        self.url = f"http://127.0.0.1:{port}"

    def request(self, path, body=None):
        """The status and the text."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data)
        if self.login:
            token = base64.b64encode(self.login.encode()).decode()
            request.add_header("Authorization", f"Basic {token}")
        try:
            response = _direct.open(request, timeout=30)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def send(self, task, kwargs, **options):
        return self.request(f"/api/task/send-task/{task}", {"kwargs": kwargs, **options})

    def tasks(self):
        return json.loads(self.request("/api/tasks")[1])

    def steps(self, update_id):
        """Its tasks in order, once the last of them has ended."""

        def ended():
            tasks = [t for key, t in self.tasks().items() if key.startswith(f"{update_id}@")]
            tasks.sort(key=lambda task: task["received"] or 0)
            last = ("slurmroll.start-clustermgtd", "slurmroll.finish")
            failed = any(task["state"] == "FAILURE" for task in tasks)
            done = tasks and tasks[-1]["state"] == "SUCCESS"
            return done and tasks[-1]["name"] == last[not failed] and tasks

        return eventually(ended)


class FlowerServer(FlowerClient):
    def __init__(self, redis_url, directory, login=LOGIN, **variables):
        super().__init__(free_port(), login)
        self._redis_url = redis_url
        self.log = directory / "flower.log"
        self._env = os.environ | variables
        self._env |= {"SLURMROLL_REDIS_URL": redis_url, "XDG_STATE_HOME": str(directory)}
        self._env["SLURMROLL_FLOWER_AUTH"] = login or ""

    def __enter__(self):
        with connect(self._redis_url) as redis:
            before = _subscribers(redis)
            command = [*SLURMROLL, "flower", "--port", str(self.port)]
            self.process = Tethered(command, self.log, self._env)
            eventually(lambda: _subscribers(redis) - before or not self.process.running)
        assert self.process.running, self.process.last_words()
        return self

    def __exit__(self, *_):
        self.process.kill()


def _subscribers(redis):
    return {client["id"] for client in redis.client_list() if client["psub"] != "0"}
