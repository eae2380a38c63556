"""A real Redis on a socket that only its owner can open."""

import os
import time
from pathlib import Path
from typing import Literal, Self
from urllib.parse import quote

import redis

from slurmroll.errors import Refused, Unreachable
from slurmroll.store.connection import connect
from slurmroll_apps import conda_forge
from slurmroll_apps.tethered import Tethered

_LONGEST_SOCKET_PATH = 103  # macOS; Linux takes four bytes more
_START_TIMEOUT = 60


class PrivateRedis:
    """Keeps its data in `directory` across restarts, and ends with the process that started it."""

    def __init__(
        self, directory: Path, *, appendfsync: Literal["always", "everysec", "no"] = "everysec"
    ) -> None:
        self.directory = Path(directory).absolute()
        self._socket = self.directory / "redis.sock"
        if len(os.fsencode(self._socket)) > _LONGEST_SOCKET_PATH:
            raise Refused("path_too_long", f"{self._socket} is too long a path for a socket")
        self.url = f"unix://{quote(str(self._socket))}"
        self._appendfsync = appendfsync
        self._server: Tethered | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int | None:
        return self._server.pid if self._server and self._server.running else None

    def start(self) -> None:
        """Returns once the saved data is loaded. Does nothing while the server runs."""
        if self.pid:
            return
        self.kill()
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._server = Tethered(self._command(), self.directory / "redis.log")
        try:
            self._await_answer(self._server)
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        if self._server:
            self._server.stop()

    def kill(self) -> None:
        if self._server:
            self._server.kill()

    def _command(self) -> list[str | Path]:
        return [
            conda_forge.program("redis-server"),
            *("--port", "0", "--unixsocket", self._socket, "--unixsocketperm", "600"),
            *("--dir", self.directory, "--save", ""),
            *("--appendonly", "yes", "--appendfsync", self._appendfsync),
            *("--maxmemory-policy", "noeviction"),
        ]

    def _await_answer(self, server: Tethered) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        with connect(self.url) as connection:
            while server.running and time.monotonic() < deadline:
                try:
                    connection.dbsize()  # refused while the data loads
                except (redis.ConnectionError, redis.TimeoutError):
                    time.sleep(0.005)
                else:
                    return
        raise Unreachable("redis_unreachable", f"Redis did not start:\n{server.last_words()}")
