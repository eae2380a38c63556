"""Updates as plain JSON, from Redis. Without pydantic, so that `status` starts quickly."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from slurmroll.store import isolation, reading, watching
from slurmroll.store.connection import Connection
from slurmroll_apps.cli.output import Json
from slurmroll_apps.cli.views.listings import update_lines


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
        def read(names: Sequence[str]) -> list[Json]:
            found, _ = reading.page(redis, names, limit)
            list(update_lines(found))  # with no model, this is what tells a spoilt record
            return found

        with self.redis() as redis:
            return isolation.of_readable(read, reading.chosen(reading.clusters(redis), cluster))

    def log(self, any_id: str) -> list[Json]:
        with self.redis() as redis:
            return reading.log(redis, any_id)

    def follow(self, any_id: str, timeout: float | None, *, rollout: bool) -> Iterator[Json]:
        with self.redis() as redis:
            yield from watching.follow(redis, any_id, timeout, rollout=rollout)
