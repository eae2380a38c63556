"""Flower, set up to show update chains and to be safe on a head node."""

# Flower ships no types.
# mypy: disable-error-code="import-untyped"

import ast
import hashlib
import ipaddress
import logging
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any

from flower import urls
from flower.api.tasks import TaskSend
from flower.app import Flower
from flower.options import options
from tornado.ioloop import PeriodicCallback
from tornado.web import HTTPError, RedirectHandler, RequestHandler

from slurmroll import broker
from slurmroll.errors import Refused, Unreachable
from slurmroll.store import reading
from slurmroll.store.connection import connect, reaching, without_password
from slurmroll.store.keys import queue_name

_SAVE_INTERVAL_MS = 2000
_TASKS_KEPT = 5000  # a save writes them all; Redis has the lasting records
_COLUMNS = "name,state,result,kwargs,uuid,received"
_ROOM_FOR_RESULTS = """
.tasks-table td { padding: 0.4rem 0.6rem !important; font-size: 0.8125rem; }
.tasks-table td:first-child { white-space: nowrap; }
.tasks-table td:is(:nth-child(3), :nth-child(4), :nth-child(5)), .task-uuid-full {
  white-space: normal !important; overflow-wrap: anywhere; min-width: 11rem;
}
.tasks-table td:nth-child(3) { min-width: 24rem; }
"""


def run_flower(
    url: str, *, address: str, port: int, db: Path | None, basic_auth: str | None
) -> None:
    """Serve until SIGTERM or Ctrl-C. `basic_auth` is USER:PASSWORD; without it nothing is sent."""
    _check_access(address, basic_auth)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    os.umask(0o077)  # the saved tasks hold configurations, and are loaded with pickle
    db = db or _default_db(url)
    _check_writable(db)

    options.address, options.port = address, port
    options.basic_auth = [basic_auth] if basic_auth else []
    # Whoever can send a task is root on the cluster, and every user can reach loopback.
    options.read_only = not basic_auth
    options.persistent, options.db, options.max_tasks = True, str(db), _TASKS_KEPT
    options.tasks_columns, options.format_task = _COLUMNS, _with_failure_as_result
    options.enable_events = False  # it works by remote control, which workers have off

    server = _Server(url)
    try:
        port = server.start_http_server()
    except (OSError, OverflowError) as error:
        raise Refused("cannot_listen", f"cannot listen on {address}:{port}: {error}") from error
    host = f"[{address}]" if ":" in address else address
    access = "" if basic_auth else " (read-only, since it has no login)"
    print(f"Flower is at http://{host}:{port}/tasks{access}", flush=True)
    server.serve()


class _Server(Flower):  # type: ignore[misc]
    def __init__(self, url: str) -> None:
        celery = broker.create_app(url)
        super().__init__(capp=celery, options=options, redis_url=url, **urls.settings)
        self.add_handlers(
            ".*",
            [
                ("/", RedirectHandler, {"url": "/tasks", "permanent": False}),
                # A worker's own page would need remote control.
                ("/worker/(.+)", RedirectHandler, {"url": "/tasks?worker={0}", "permanent": False}),
                ("/static/css/flower.css", _StyleSheet),
                ("/api/task/send-task/(.+)", _SendToCluster),
            ],
        )
        self._saved_events = self._task_events()

    def serve(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            self.io_loop.asyncio_loop.add_signal_handler(number, self.stop)
        PeriodicCallback(self._save_news, _SAVE_INTERVAL_MS).start()
        self.start()

    def update_workers(self, workername: str | None = None) -> None:
        """Workers answer no inspection."""

    def _save_news(self) -> None:
        # Flower's own timer would rewrite every task each time, even when idle.
        if (seen := self._task_events()) != self._saved_events:
            self.events.save_state()
            self._saved_events = seen

    def _task_events(self) -> int:
        counters = self.events.state.counter.values()
        return sum(n for seen in counters for kind, n in seen.items() if kind.startswith("task-"))


class _StyleSheet(RequestHandler):
    def get(self) -> None:
        self.set_header("Content-Type", "text/css")
        self.write(Path(self.settings["static_path"], "css/flower.css").read_bytes())
        self.write(_ROOM_FOR_RESULTS)


class _SendToCluster(TaskSend):  # type: ignore[misc]
    """Flower would accept a task that names no queue, and put it where no worker reads."""

    def get_task_args(self) -> tuple[Any, Any, dict[str, Any]]:
        args, kwargs, sending = super().get_task_args()
        if not sending.get("queue"):
            try:
                sending["queue"] = queue_name(self._cluster(kwargs))
            except (KeyError, TypeError, Refused):
                raise HTTPError(400, "kwargs name no cluster or known update") from None
            except Unreachable as error:
                raise HTTPError(503, "%s", error) from None
        return args, kwargs, sending

    def _cluster(self, kwargs: Any) -> str:
        if self.path_args != [broker.RETRY]:
            return str(kwargs["cluster"])
        url = self.settings["redis_url"]
        with reaching(url), connect(url) as redis:
            return reading.locate(redis, str(kwargs["id"]))[0]


def _with_failure_as_result(task: Any) -> Any:
    """So that one column says what came of every step. `task` is a copy."""
    with suppress(ValueError, SyntaxError):
        task.result = str(ast.literal_eval(task.result))  # Celery sends its repr
    task.result = task.result or task.exception
    return task


def _check_access(address: str, basic_auth: str | None) -> None:
    if basic_auth:
        user, _, password = basic_auth.partition(":")
        if not (user and password and basic_auth.isascii()):
            raise Refused("bad_login", "Flower's login is USER:PASSWORD, in ASCII")
    elif not _is_loopback(address):
        raise Refused(
            "login_needed",
            f"{address or 'every interface'} is not loopback, so Flower needs a login "
            "(USER:PASSWORD): its pages show the configurations that were sent as tasks",
        )


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"


def _default_db(url: str) -> Path:
    """One for each Redis, so that two installations do not mix their tasks."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    digest = hashlib.sha256(without_password(url).encode()).hexdigest()[:12]
    return state / "slurmroll" / f"flower-{digest}"


def _check_writable(db: Path) -> None:
    with suppress(OSError):
        db.parent.mkdir(parents=True, exist_ok=True)
    if db.is_dir() or not (db.parent.is_dir() and os.access(db.parent, os.W_OK)):
        raise Refused("bad_flower_db", f"cannot keep Flower's tasks in the file {db}")
