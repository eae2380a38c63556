"""What Redis says about a cluster as a whole: its worker, its pause, and the journal's mirror."""

import json
import time
from collections.abc import Iterable

from slurmroll.revision import Inputs
from slurmroll.store import changes, events, reading
from slurmroll.store.connection import Connection
from slurmroll.store.keys import CLUSTERS, FORMAT, Keys
from slurmroll.updates.status import Facts, HistoryEntry, Live, Pause, RolloutStatus

LEASE_SECONDS = 15
_RENEW_AFTER_SECONDS = 2  # not at every claim, since Redis may sync each write to its disk

# CLUSTERS is not among KEYS, for which a cluster's own user would need every right.
_CLAIM = f"""
local owner, cluster, sealing_key = unpack(ARGV)
local holder, published = unpack(redis.call('MGET', KEYS[1], KEYS[2]))
if holder and holder ~= owner then return holder end
local is_fresh = redis.call('PTTL', KEYS[1]) > {(LEASE_SECONDS - _RENEW_AFTER_SECONDS) * 1000}
if not is_fresh or published ~= sealing_key then
    redis.call('SET', KEYS[1], owner, 'EX', {LEASE_SECONDS})
    redis.call('SET', KEYS[2], sealing_key)
    redis.call('SETNX', KEYS[3], {FORMAT})
    redis.call('SADD', '{CLUSTERS}', cluster)
end
return owner
"""
_RESUME = events.emitting("""
if redis.call('DEL', KEYS[1]) == 1 then emit(KEYS[2], {cjson.decode(ARGV[1])}) end
redis.call('RPUSH', KEYS[3], '')
""")
_MIRROR_ROLLOUT = events.emitting("""
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then
    redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
    redis.call(ARGV[4], KEYS[3], ARGV[1])
    emit(KEYS[2], {cjson.decode(ARGV[3])})
end
""")


class Board:
    def __init__(self, redis: Connection, cluster: str, sealing_key: str = "") -> None:
        """A worker gives its public `sealing_key`, which goes out with each claim."""
        self._sealing_key = sealing_key
        self._redis = redis
        self._cluster = cluster
        self._keys = Keys.of(cluster)
        self._claim = redis.register_script(_CLAIM)

    def claim(self, owner: str) -> str:
        """Take or renew the lease, and make the cluster known. Returns whoever holds the lease."""
        holder: str = self._claim(
            keys=[self._keys.owner, self._keys.sealing_key, self._keys.format],
            args=[owner, self._cluster, self._sealing_key],
        )
        return holder

    def release(self, owner: str) -> None:
        if self._redis.get(self._keys.owner) == owner:
            self._redis.delete(self._keys.owner)

    def live(self) -> Live:
        return Live.model_validate(reading.live(self._redis, self._cluster))

    def pause(self, pause: Pause) -> None:
        batch = self._redis.pipeline().set(self._keys.paused, pause.model_dump_json())
        events.emit(batch, self._cluster, changes.of_pause(self._cluster, pause))
        batch.execute()

    def resume(self) -> None:
        keys, event = self._keys, json.dumps(changes.of_pause(self._cluster, None))
        self._redis.eval(_RESUME, 3, keys.paused, keys.events, keys.wake, event)

    def sleep(self, seconds: float) -> str:
        """Until something needs the worker. Returns the ticket of a question, if it is that."""
        woken = self._redis.blpop([self._keys.wake], seconds)
        return woken[1] if woken else ""

    def publish_facts(self, facts: Facts) -> None:
        # Scored by time, so that a slow observer cannot overwrite a newer look.
        key, batch = self._keys.facts, self._redis.pipeline()
        batch.zremrangebyscore(key, time.time() + 1, "+inf")  # left by a clock that was set back
        batch.zadd(key, {facts.model_dump_json(): facts.observed_at.timestamp()})
        batch.zremrangebyrank(key, 0, -2).execute()

    def mirrored_revisions(self) -> set[int]:
        return set(map(int, self._redis.hkeys(self._keys.history)))

    def mirror_revisions(
        self, added: Iterable[tuple[HistoryEntry, Inputs | None]], dropped: Iterable[int]
    ) -> None:
        keys, batch = self._keys, self._redis.pipeline()
        for entry, inputs in added:
            batch.hset(keys.history, entry.revision, entry.model_dump_json())
            if inputs:
                batch.hset(keys.inputs, entry.revision, inputs.model_dump_json())
        for number in dropped:
            batch.hdel(keys.history, number).hdel(keys.inputs, number)
        batch.execute()

    def history(self) -> list[HistoryEntry]:
        entries = map(HistoryEntry.model_validate_json, self._redis.hvals(self._keys.history))
        return sorted(entries, key=lambda entry: entry.revision)

    def inputs(self, revision: int) -> Inputs | None:
        text = self._redis.hget(self._keys.inputs, revision)
        return Inputs.model_validate_json(text) if text else None

    def mirror_rollout(self, update_id: str, status: RolloutStatus) -> None:
        keys, text = self._keys, status.model_dump_json()
        event = json.dumps(changes.of_rollout(self._cluster, update_id, status))
        listing = "SREM" if status.state in ("done", "aborted") else "SADD"
        touched = (keys.rollouts, keys.events, keys.rolling)
        self._redis.eval(_MIRROR_ROLLOUT, 3, *touched, update_id, text, event, listing)

    def mirrored_rollout(self, update_id: str) -> RolloutStatus | None:
        text = self._redis.hget(self._keys.rollouts, update_id)
        return RolloutStatus.model_validate_json(text) if text else None
