"""`slurmroll flower` as a process, and a client for it."""

import base64
import json
import os
import socket
import urllib.error
import urllib.request

from slurmroll.store.connection import connect
from slurmroll_apps.demo.terminal import SLURMROLL
from slurmroll_apps.tethered import Tethered
from tests.support.lab import eventually

LOGIN = "admin:flower-secret"
LISTING = "/tasks/datatable?draw=1&start=0&length=100&order[0][column]=0"

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class FlowerClient:
    def __init__(self, port, login=None):
        self.port, self.login = port, login
        self.url = f"http://127.0.0.1:{port}"

    def request(self, path, body=None):
        """The status, None if nothing listens, and the text."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data)
        if self.login:
            token = base64.b64encode(self.login.encode()).decode()
            request.add_header("Authorization", f"Basic {token}")
        try:
            response = _direct.open(request, timeout=30)
        except urllib.error.HTTPError as error:
            response = error
        except urllib.error.URLError as error:
            return None, str(error)
        with response:
            return response.status, response.read().decode()

    def send(self, task, kwargs, **options):
        return self.request(f"/api/task/send-task/{task}", {"kwargs": kwargs, **options})

    def listing(self):
        """What fills the task page. Unlike the API, it is open when there is no login."""
        return self.request(LISTING)[1]

    def tasks(self):
        return json.loads(self.request("/api/tasks")[1])

    def steps(self, update_id, last="finish"):
        """Its tasks in order, once they have all ended."""

        def states():
            return {task["name"]: task["state"] for task in self._tasks_of(update_id)}

        eventually(lambda: states().get(f"slurmroll.{last}") == "SUCCESS")
        eventually(lambda: set(states().values()) <= {"SUCCESS", "FAILURE"})
        return sorted(self._tasks_of(update_id), key=lambda task: task["received"])

    def _tasks_of(self, update_id):
        return [task for key, task in self.tasks().items() if key.startswith(f"{update_id}@")]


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
            eventually(lambda: _subscribers(redis) - before or not self.process.running, 60)
        assert self.process.running, self.process.last_words()
        return self

    def __exit__(self, *_):
        self.process.kill()


def _subscribers(redis):
    return {client["id"] for client in redis.client_list() if client["psub"] != "0"}
