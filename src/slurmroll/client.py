"""The Python client. The command line and the public tasks go through it too."""

import getpass
import os
import socket
import time
from collections.abc import Iterator, Sequence
from typing import Any

from slurmroll.documents import read_document
from slurmroll.errors import Refused, Unreachable
from slurmroll.planner.model import Drift, Plan
from slurmroll.revision import Document, Inputs
from slurmroll.store import reading, watching
from slurmroll.store.board import Board
from slurmroll.store.connection import connect, reaching, redis_url
from slurmroll.store.keys import CLUSTERS
from slurmroll.store.questions import Question, Questions
from slurmroll.store.records import Records
from slurmroll.updates import by_hand
from slurmroll.updates.names import FORWARD, Step
from slurmroll.updates.record import Record
from slurmroll.updates.request import Request, checked, new_id
from slurmroll.updates.status import Error, HistoryEntry, Live, Pause, Status

File = str | os.PathLike[str] | Document

_FILE_FIELDS = ("config", "instance_types", "storage_data", "change_set")
_STARTING_WORKER_GRACE = 3.0


def build_request(**fields: Any) -> Request:
    """A `Request` whose files are read from paths. Fields that are None take their defaults."""
    given = {"submitter": _caller()} | {k: v for k, v in fields.items() if v is not None}
    for name in _FILE_FIELDS:
        if isinstance(given.get(name), str | os.PathLike):
            given[name] = read_document(given[name])
    return checked(lambda: Request(**given))


class Update:
    """A handle on a submitted update."""

    def __init__(self, client: "Client", update_id: str) -> None:
        self._client = client
        self.id = update_id

    def __repr__(self) -> str:
        return f"Update({self.id!r})"

    def status(self) -> Status:
        return self._client.status(self.id)

    def wait(self, timeout: float | None = None, *, rollout: bool = False) -> Status:
        return self._client.wait(self.id, timeout, rollout=rollout)


class Client:
    """Raises `Refused`, `Unreachable` or `WaitTimedOut`. A failed update is a status."""

    def __init__(self, url: str | None = None) -> None:
        self._url = redis_url(url)
        self._redis = connect(self._url)

    def submit(self, config: File, *, cluster: str, **options: Any) -> Update:
        """Queue `config` for `cluster`. The options are the other fields of `Request`."""
        return self.send(build_request(config=config, cluster=cluster, **options))

    def send(self, request: Request) -> Update:
        update_id = request.id or new_id()
        with reaching(self._url):
            self._check_known(request.cluster)
            Records(self._redis, request.cluster).create(Record.of(update_id, request), request)
        return Update(self, update_id)

    def request_from(self, update_id: str, **options: Any) -> Request:
        """An earlier update's request with `options` over it. Its consents do not carry over."""
        with reaching(self._url):
            cluster, update_id = reading.locate(self._redis, update_id)
            earlier = dict(Records(self._redis, cluster).request(update_id))
        for name in ("id", "submitter", "expect_revision", "kill_jobs", "force_window", "now"):
            del earlier[name]
        if options.get("kill_jobs"):
            del earlier["wait_for_jobs"]
        return build_request(**earlier | {k: v for k, v in options.items() if v is not None})

    def rollback(self, cluster: str, to: int | None = None, **options: Any) -> Update:
        """Apply an earlier revision: by default the one from before the last update that acted."""
        live = self.live(cluster)
        if to is None:
            to = (live.revision or 0) - (0 if live.uncommitted_files else 1)
            if live.paused and live.paused.back_to is not None:
                to = live.paused.back_to
            if to < 0:
                raise Refused("no_such_revision", f"{cluster} has no earlier revision")
            # "The one before" means another revision once a further update commits.
            if options.get("expect_revision") is None:
                options["expect_revision"] = live.revision
        return self.send(build_request(cluster=cluster, rollback_to=to, **options))

    def plan(self, config: File, *, cluster: str, timeout: float = 300, **options: Any) -> Plan:
        return self.plan_request(build_request(config=config, cluster=cluster, **options), timeout)

    def plan_request(self, request: Request, timeout: float = 300) -> Plan:
        question = Question(kind="plan", request=request)
        return Plan.model_validate_json(self._ask(request.cluster, question, timeout))

    def plan_of(self, update_id: str) -> Plan | None:
        """The plan that an update last made."""
        with reaching(self._url):
            cluster, update_id = reading.locate(self._redis, update_id)
            text = Records(self._redis, cluster).plan_json(update_id)
        return Plan.model_validate_json(text) if text else None

    def drift(self, cluster: str, timeout: float = 300) -> Drift:
        return Drift.model_validate_json(self._ask(cluster, Question(kind="drift"), timeout))

    def status(self, update_id: str) -> Status:
        with reaching(self._url):
            return Status.model_validate(reading.status(self._redis, update_id))

    def updates(self, cluster: str | None = None, limit: int = 20) -> list[Status]:
        with reaching(self._url):
            return [Status.model_validate(u) for u in reading.recent(self._redis, cluster, limit)]

    def logs(self, update_id: str) -> list[reading.Json]:
        with reaching(self._url):
            return reading.log(self._redis, update_id)

    def watch(
        self, update_id: str, timeout: float | None = None, *, rollout: bool = False
    ) -> Iterator[Status]:
        """The status after each change, until the update is over, or with `rollout` its nodes."""
        with reaching(self._url):
            for status in watching.follow(self._redis, update_id, timeout, rollout=rollout):
                yield Status.model_validate(status)

    def wait(
        self, update_id: str, timeout: float | None = None, *, rollout: bool = False
    ) -> Status:
        with reaching(self._url):
            *_, last = watching.follow(
                self._redis, update_id, timeout, rollout=rollout, every_change=False
            )
        return Status.model_validate(last)

    def retry(self, update_id: str, *, step: str | None = None, skip: Sequence[str] = ()) -> Update:
        alone, skipped = _step(step) if step else None, [_step(name) for name in skip]
        with reaching(self._url):
            cluster, update_id = reading.locate(self._redis, update_id)
            revision = Board(self._redis, cluster).live().revision or 0
            Records(self._redis, cluster).change(
                update_id,
                lambda record: by_hand.retry(record, revision, alone, skipped),
                [f"retried by {_caller()}"],
            )
        return Update(self, update_id)

    def cancel(self, update_id: str, reason: str = "") -> Update:
        message = f"cancelled by {_caller()}" + (f": {reason}" if reason else "")
        why = Error(code="cancelled", message=message)
        with reaching(self._url):
            cluster, update_id = reading.locate(self._redis, update_id)
            revision = Board(self._redis, cluster).live().revision or 0
            Records(self._redis, cluster).change(
                update_id, lambda record: by_hand.cancel(record, why, revision), [message]
            )
        return Update(self, update_id)

    def pause(self, cluster: str, reason: str = "") -> None:
        with reaching(self._url):
            self._board(cluster).pause(Pause(by=_caller(), reason=reason))

    def resume(self, cluster: str) -> None:
        with reaching(self._url):
            self._board(cluster).resume()

    def live(self, cluster: str) -> Live:
        with reaching(self._url):
            return self._board(cluster).live()

    def history(self, cluster: str) -> list[HistoryEntry]:
        with reaching(self._url):
            return self._board(cluster).history()

    def show(self, cluster: str, revision: int | None = None) -> Inputs:
        """The inputs of a revision, by default of the live one."""
        with reaching(self._url):
            board = self._board(cluster)
            number = (board.live().revision or 0) if revision is None else revision
            inputs = board.inputs(number)
        if inputs is None:
            raise Refused(
                "no_such_revision",
                f"no input is stored for revision {number}; see: slurmroll history "
                f"--cluster {cluster}",
            )
        return inputs

    def _ask(self, cluster: str, question: Question, timeout: float) -> str:
        with reaching(self._url):
            self._check_known(cluster)
            return Questions(self._redis, cluster).ask(question, timeout)

    def _board(self, cluster: str) -> Board:
        self._check_known(cluster)
        return Board(self._redis, cluster)

    def _check_known(self, cluster: str) -> None:
        deadline = time.monotonic() + _STARTING_WORKER_GRACE
        while (stored_format := self._redis.hget(CLUSTERS, cluster)) is None:
            if time.monotonic() < deadline:
                time.sleep(0.05)
            elif known := reading.clusters(self._redis):
                names = ", ".join(known[:20])
                raise Refused("unknown_cluster", f"no cluster is named {cluster}; known: {names}")
            else:
                raise Unreachable(
                    "worker_away",
                    "no worker has connected to this Redis; on the head node run: slurmroll worker",
                )
        reading.check_format(cluster, stored_format)


def _step(name: str) -> Step:
    if name not in FORWARD:
        raise Refused("unknown_step", f"no step is named {name!r}; they are: {', '.join(FORWARD)}")
    return Step(name)


def _caller() -> str:
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"
