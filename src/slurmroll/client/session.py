"""What every operation stands on: the connection, the caller, and finding what it names."""

import copy
import os
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from slurmroll.client.access import Grant, Scope, local_caller
from slurmroll.errors import Unreachable
from slurmroll.store import reading
from slurmroll.store.board import Board
from slurmroll.store.connection import connect, redis_url
from slurmroll.store.questions import Question, Questions
from slurmroll.unknown import unknown_cluster, unknown_update
from slurmroll.variables import API_URL_VARIABLE

if TYPE_CHECKING:
    from slurmroll.client.remote import Remote

_STARTING_WORKER_GRACE = 3.0


class Session:
    _remote: "Remote | None" = None
    _grant: Grant | None = None

    def __init__(self, url: str | None = None, *, token: str | None = None) -> None:
        if url.startswith(("http://", "https://")) if url else os.environ.get(API_URL_VARIABLE):
            from slurmroll.client.remote import Remote

            self._remote = Remote(url, token)
        else:
            self._url = redis_url(url)
            self._redis = connect(self._url)

    def limited_to(self, grant: Grant) -> Self:
        """On the same connection, but with a token's name and no more than its rights."""
        limited = copy.copy(self)
        limited._grant = grant
        return limited

    @property
    def _caller(self) -> str:
        return self._grant.name if self._grant else local_caller()

    def _authorize(self, scope: Scope, arguments: Mapping[str, Any]) -> None:
        if self._grant is None:
            return
        self._grant.check_scope(scope)
        for name, value in arguments.items():
            if name == "update_id":
                self._locate(value)
            elif (cluster := value if name == "cluster" else _cluster_in(value)) is not None:
                self._grant.check_cluster(cluster)

    def _visible_clusters(self) -> list[str]:
        """An operation that names no cluster or update must keep to these."""
        return [name for name in reading.clusters(self._redis) if self._sees(name)]

    def _sees(self, cluster: str) -> bool:
        return self._grant is None or self._grant.covers(cluster)

    def _locate(self, any_id: str) -> tuple[str, str]:
        """The cluster and the update's own id."""
        cluster, update_id = reading.locate(self._redis, any_id)
        if not self._sees(cluster):
            raise unknown_update(any_id)
        return cluster, update_id

    def _board(self, cluster: str) -> Board:
        self._check_known(cluster)
        return Board(self._redis, cluster)

    def _ask(self, cluster: str, question: Question, timeout: float) -> str:
        self._check_known(cluster)
        return Questions(self._redis, cluster).ask(question, timeout)

    def _check_known(self, cluster: str) -> None:
        deadline = time.monotonic() + _STARTING_WORKER_GRACE
        while (stored_format := reading.stored_format(self._redis, cluster)) is None:
            if time.monotonic() < deadline:
                time.sleep(0.05)
            elif reading.clusters(self._redis):
                raise unknown_cluster(cluster, self._visible_clusters())
            else:
                raise Unreachable(
                    "worker_away",
                    "no worker has connected to this Redis; on the head node run: slurmroll worker",
                )
        reading.check_format(cluster, stored_format)


def _cluster_in(body: object) -> str | None:
    return getattr(body, "cluster", None)
