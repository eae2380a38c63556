"""Operations that read updates."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field

from slurmroll.client.access import Scope
from slurmroll.client.operation import Seconds, heartbeat, operation
from slurmroll.client.session import Session
from slurmroll.frozen import Frozen
from slurmroll.planner.model import Plan
from slurmroll.store import events, isolation, reading, watching
from slurmroll.store.connection import reaching
from slurmroll.store.events import POSITION_PATTERN, Event
from slurmroll.store.records import Records
from slurmroll.updates.request import Request
from slurmroll.updates.status import Status
from slurmroll.wire import paths

LONGEST_PAGE = 500


class Page(Frozen):
    items: list[Status]
    next: str | None = None  # give it as `after` for the page that follows


class FollowingOperations(Session):
    @operation("GET", paths.STATUS, Scope.READ)
    def status(self, update_id: str) -> Status:
        """An update, and what is true of its cluster now. A task's id will do for the update's."""
        return Status.model_validate(reading.status(self._redis, update_id))

    @operation("GET", "/updates", Scope.READ)
    def page(
        self,
        cluster: str | None = None,
        limit: Annotated[int, Field(ge=1, le=LONGEST_PAGE)] = 20,
        after: Annotated[str, Field(pattern="^[0-9]{1,18}$")] | None = None,
    ) -> Page:
        """Updates, newest first, of one cluster or of all."""

        def read(names: Sequence[str]) -> Page:
            found, following = reading.page(
                self._redis, names, limit, int(after) if after else None
            )
            page = {"items": found, "next": None if following is None else str(following)}
            return Page.model_validate_json(json.dumps(page))  # which also refuses lone surrogates

        return isolation.of_readable(read, reading.chosen(self._visible_clusters(), cluster))

    def updates(self, cluster: str | None = None, limit: int = 20) -> list[Status]:
        found: list[Status] = []
        after = None
        while len(found) < limit:
            page = self.page(cluster, min(limit - len(found), LONGEST_PAGE), after)
            found += page.items
            if (after := page.next) is None:
                break
        return found

    @operation("GET", "/updates/{update_id}/logs", Scope.READ)
    def logs(self, update_id: str) -> list[reading.Json]:
        """Everything that an update did, in order: `at` and `message`."""
        return reading.log(self._redis, update_id)

    @operation("GET", "/updates/{update_id}/plan", Scope.READ)
    def plan_of(self, update_id: str) -> Plan | None:
        """The plan that an update last made."""
        cluster, update_id = self._locate(update_id)
        text = Records(self._redis, cluster).plan_json(update_id)
        return Plan.model_validate_json(text) if text else None

    @operation("GET", "/updates/{update_id}/request", Scope.READ)
    def request_of(self, update_id: str) -> Request:
        """What an update asked for."""
        cluster, update_id = self._locate(update_id)
        return Records(self._redis, cluster).request(update_id)

    @operation("GET", "/updates/{update_id}/watch", Scope.READ)
    def watch(
        self, update_id: str, timeout: Seconds | None = None, *, rollout: bool = False
    ) -> Iterator[Status]:
        """The status after each change, until the update is over, or with `rollout` its nodes."""
        for status in watching.follow(self._redis, update_id, timeout, rollout=rollout):
            yield Status.model_validate(status)

    @operation("GET", "/events", Scope.READ)
    def events(
        self,
        cluster: str | None = None,
        after: Annotated[str, Field(pattern=POSITION_PATTERN)] | None = None,
        timeout: Seconds | None = None,
    ) -> Iterator[Event]:
        """Each change of state from now on, or `after` a position: 0 is the oldest that is kept.

        With a timeout it ends once that has passed and it has caught up.
        """
        if cluster is not None:
            self._check_known(cluster)
        names = self._visible_clusters if cluster is None else lambda: [cluster]
        position = after or events.now(self._redis)
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        for event in events.follow(self._redis, names, position):
            if event is not None:
                position = event.position
            elif time.monotonic() >= deadline:
                return
            yield event or heartbeat(position)

    def wait(
        self, update_id: str, timeout: float | None = None, *, rollout: bool = False
    ) -> Status:
        if self._remote:
            *_, final = self.watch(update_id, timeout, rollout=rollout)
            return final
        with reaching(self._url):
            *_, last = watching.follow(
                self._redis, update_id, timeout, rollout=rollout, every_change=False
            )
        return Status.model_validate(last)
