"""One cluster's records. Every change is a compare-and-set, so no writer loses another's."""

import json
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from importlib.resources import files

from slurmroll.errors import Refused, Unreachable
from slurmroll.store import changes, events
from slurmroll.store.connection import Connection, execute_replicated
from slurmroll.store.keys import UPDATE_IDS, Keys
from slurmroll.updates.names import Outcome, State
from slurmroll.updates.record import AT_ONCE, Place, Record
from slurmroll.updates.request import Request
from slurmroll.updates.status import Pause, utc_now

_SAVE = events.emitting(files(__package__).joinpath("save.lua").read_text())


class Stale(Exception):
    """The record is gone, or has moved on, so the change does not apply."""


@dataclass(frozen=True)
class Line:
    """Where a cluster's updates stand."""

    active: str | None
    next: str | None  # the first that a pause does not hold
    parked: frozenset[str]
    finished: int


class Records:
    def __init__(self, redis: Connection, cluster: str, owner: str | None = None) -> None:
        """With `owner`, writes are refused while another machine holds the cluster's lease."""
        self._redis = redis
        self._cluster = cluster
        self._keys = Keys.of(cluster)
        self._owner = owner
        self._script = redis.register_script(_SAVE)

    def create(self, record: Record, request: Request | None) -> bool:
        """False if the same update exists already."""
        digest = request.digest() if request else ""
        fields = {"digest": digest} | ({"request": request.model_dump_json()} if request else {})
        line = f"submitted by {record.submitter or 'an unnamed caller'}"
        if (reply := self._save(record, 0, None, [line], fields)) == "saved":
            return True
        if reply == "changed" and self._field(record.id, "digest") == digest:
            return False
        raise Refused("id_in_use", f"the id {record.id} belongs to an update with other content")

    def get(self, update_id: str) -> Record | None:
        text = self._field(update_id, "record")
        return Record.model_validate_json(text) if text else None

    def request(self, update_id: str) -> Request:
        if not (text := self._field(update_id, "request")):
            raise Refused("no_request", f"no valid request is stored for update {update_id}")
        return Request.model_validate_json(text)

    def plan_json(self, update_id: str) -> str | None:
        return self._field(update_id, "plan")

    def change(
        self,
        update_id: str,
        edit: Callable[[Record], None],
        log: Sequence[str] = (),
        fields: Mapping[str, str] | None = None,
    ) -> Record:
        """Apply `edit` to the current record. It may run more than once, or raise `Stale`."""
        while True:
            version, text = self._redis.hmget(self._keys.update(update_id), "version", "record")
            if text is None:
                raise Stale
            record = Record.model_validate_json(text)
            before = changes.States.of(record)
            edit(record)
            reply = self._save(record, int(version), before, log, fields or {})
            if reply == "saved":
                return record
            if reply == "busy":
                raise Stale

    def alias(self, task_id: str, update_id: str) -> None:
        """Let a public task's id stand for its update, for about as long as Flower shows it."""
        self._redis.set(self._keys.task(task_id), update_id, ex=timedelta(days=30))

    def line(self) -> Line:
        keys = self._keys
        batch = self._redis.pipeline()
        batch.get(keys.active).exists(keys.paused).smembers(keys.parked).llen(keys.finished)
        batch.zrange(keys.queue, 0, 0).zrange(keys.urgent, 0, 0)
        active, paused, parked, finished, first, first_urgent = batch.execute()
        eligible = first_urgent if paused else first
        return Line(active, eligible[0] if eligible else None, frozenset(parked), finished)

    def in_order_of_arrival(self, update_ids: Collection[str]) -> list[str]:
        """One that Redis has forgotten counts as the latest."""
        ids = list(update_ids)
        positions = self._redis.zmscore(self._keys.updates, ids) if ids else []
        ranked = zip((position or math.inf for position in positions), ids, strict=True)
        return [update_id for _, update_id in sorted(ranked)]

    def queued_urgent(self) -> list[str]:
        return list(self._redis.zrange(self._keys.urgent, 0, -1))

    def forget_oldest(self, count: int, but: Collection[str]) -> None:
        keys = self._keys

        def forget(batch: Connection) -> None:
            oldest = batch.lrange(keys.finished, 0, count - 1)
            batch.multi()
            for update_id in set(oldest) - set(but):
                batch.delete(keys.update(update_id), keys.log(update_id))
                batch.lrem(keys.finished, 1, update_id).zrem(keys.updates, update_id)
                batch.hdel(keys.rollouts, update_id).rpush(keys.forgotten, update_id)

        # Watched, since a retry takes its update off that list.
        self._redis.transaction(forget, keys.finished)

    def _field(self, update_id: str, name: str) -> str | None:
        text: str | None = self._redis.hget(self._keys.update(update_id), name)
        return text

    def _save(
        self,
        record: Record,
        version: int,
        before: changes.States | None,
        log: Sequence[str],
        fields: Mapping[str, str],
    ) -> str:
        keys, progress = self._keys, record.progress
        at, pause = utc_now().isoformat(), _automatic_pause(record)
        change = {
            "id": record.id,
            "cluster": self._cluster,
            "ids": UPDATE_IDS,
            "version": version,
            "events": changes.of_record(before, record),
            "place": progress.place,
            "urgent": progress.urgent,
            "owner": self._owner or False,
            "wake": progress.due == AT_ONCE or progress.place is not Place.ACTIVE,
            "log": [json.dumps({"at": at, "message": message}) for message in log],
            "pause": pause.model_dump_json() if pause else False,
            "pause_event": changes.of_pause(record.cluster, pause),
            "lift_automatic_pause": record.state is State.SUCCEEDED,
        }
        values = {"record": record.model_dump_json(), **fields}
        save = partial(
            self._script,
            keys=[
                *(keys.update(record.id), keys.log(record.id), keys.active, keys.queue),
                *(keys.urgent, keys.parked, keys.finished, keys.updates, keys.sequence),
                *(keys.events, keys.wake, keys.owner, keys.paused, keys.forgotten),
            ],
            args=[json.dumps(change), *(part for pair in values.items() for part in pair)],
        )
        is_submission = version == 0 and self._owner is None
        reply = self._replicated(save, record) if is_submission and self._redis.replicas else save()
        if reply == "not_owner":
            raise Unreachable("not_owner", f"another machine's worker owns {record.cluster}")
        return str(reply)

    def _replicated(self, save: Callable[..., object], record: Record) -> object:
        batch = self._redis.pipeline(transaction=False)
        save(client=batch)
        batch.incr(self._keys.sequence)  # a repeated submission writes nothing to wait for
        advice = f"update {record.id} may run; to be sure, submit it again with that id"
        return execute_replicated(self._redis, batch, advice)[0]


def _automatic_pause(record: Record) -> Pause | None:
    if not record.is_final or record.outcome is not Outcome.NEEDS_ATTENTION:
        return None
    reason = f"update {record.id} needs attention"
    return Pause(by="slurmroll", reason=reason, automatic=True, back_to=record.base_revision)
