"""Updates as plain JSON, from Redis. Without pydantic, so that `status` starts quickly."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

from slurmroll.store import reading, watching
from slurmroll.store.connection import Connection
from slurmroll_apps.cli.output import Json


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
