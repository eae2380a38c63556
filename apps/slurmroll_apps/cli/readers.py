"""Updates as plain JSON. From Redis they come without pydantic, so that `status` starts quickly."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from slurmroll.store import reading, watching
from slurmroll.store.connection import Connection
from slurmroll_apps.cli.output import Json

if TYPE_CHECKING:
    from slurmroll.client import Client


@dataclass(frozen=True)
class RedisReader:
    redis: Callable[[], AbstractContextManager[Connection]]

    def clusters(self) -> list[str]:
        with self.redis() as redis:
            return reading.clusters(redis)

    def status(self, any_id: str) -> Json:
        with self.redis() as redis:
            return reading.status(redis, any_id)

    def recent(self, cluster: str | None, limit: int) -> list[Json]:
        with self.redis() as redis:
            return reading.recent(redis, cluster, limit)

    def log(self, any_id: str) -> list[Json]:
        with self.redis() as redis:
            return reading.log(redis, any_id)

    def follow(self, any_id: str, timeout: float | None, *, rollout: bool) -> Iterator[Json]:
        with self.redis() as redis:
            yield from watching.follow(redis, any_id, timeout, rollout=rollout)


@dataclass(frozen=True)
class ApiReader:
    client: Client

    def clusters(self) -> list[str]:
        return [cluster.name for cluster in self.client.clusters()]

    def status(self, any_id: str) -> Json:
        return self.client.status(any_id).model_dump(mode="json")

    def recent(self, cluster: str | None, limit: int) -> list[Json]:
        return [status.model_dump(mode="json") for status in self.client.updates(cluster, limit)]

    def log(self, any_id: str) -> list[Json]:
        return self.client.logs(any_id)

    def follow(self, any_id: str, timeout: float | None, *, rollout: bool) -> Iterator[Json]:
        for status in self.client.watch(any_id, timeout, rollout=rollout):
            yield status.model_dump(mode="json")
