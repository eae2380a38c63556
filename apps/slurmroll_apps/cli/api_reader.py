"""Updates as plain JSON, through the API."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from slurmroll.wire import paths
from slurmroll.wire.connection import ApiConnection
from slurmroll_apps.cli.output import Json

if TYPE_CHECKING:
    from slurmroll.client import Client


@dataclass(frozen=True)
class ApiReader:
    client: Callable[[], Client]  # which takes longer to load than all of `status`

    def clusters(self) -> list[str]:
        return [cluster.name for cluster in self.client().clusters()]

    def status(self, any_id: str) -> Json:
        path = paths.filled(paths.PREFIX + paths.STATUS, {"update_id": any_id})
        with self._api.reaching():
            found: Json = self._api.send("GET", path).json()
            if "steps" not in found:
                raise KeyError("steps")
        return found

    def recent(self, cluster: str | None, limit: int) -> list[Json]:
        return [status.model_dump(mode="json") for status in self.client().updates(cluster, limit)]

    def log(self, any_id: str) -> list[Json]:
        return self.client().logs(any_id)

    def follow(self, any_id: str, timeout: float | None, *, rollout: bool) -> Iterator[Json]:
        for status in self.client().watch(any_id, timeout, rollout=rollout):
            yield status.model_dump(mode="json")

    @cached_property
    def _api(self) -> ApiConnection:
        return ApiConnection()
