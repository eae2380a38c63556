"""Where things are in Redis. All that belongs to a cluster starts with its queue's name."""

from dataclasses import dataclass
from functools import lru_cache

FORMAT = 1

CLUSTERS = "slurmroll:clusters"  # set of the names that workers have claimed
UPDATE_IDS = "slurmroll:ids"  # hash: update id -> cluster


def queue_name(cluster: str) -> str:
    return f"slurmroll.{cluster}"


@dataclass(frozen=True)
class Keys:
    format: str  # of these keys; there once a worker has connected
    active: str  # the id of the update that runs
    queue: str  # sorted set of ids, in order of arrival
    urgent: str  # those of the queue that a pause does not hold
    parked: str  # set of ids that wait outside the queue
    finished: str  # list of ids, oldest first, for retention
    forgotten: str  # list of ids that retention dropped, and UPDATE_IDS still has
    updates: str  # sorted set of every id, scored by arrival
    sequence: str
    events: str  # stream with an entry for each change
    wake: str  # list on which the reconciler sleeps
    owner: str  # the worker's lease
    sealing_key: str  # the public half of the worker's
    paused: str
    facts: str  # sorted set with one member, scored by the time of observation
    history: str  # hash: revision -> its entry, mirrored from the journal
    inputs: str  # hash: revision -> its inputs, likewise
    rollouts: str  # hash: update id -> its rollout's status, likewise
    rolling: str  # set of the ids whose rollout is open
    prefix: str

    @classmethod
    @lru_cache(maxsize=4096)
    def of(cls, cluster: str) -> "Keys":
        prefix = f"{queue_name(cluster)}:"
        names = (name for name in cls.__dataclass_fields__ if name != "prefix")
        return cls(prefix=prefix, **{name: prefix + name for name in names})

    def update(self, update_id: str) -> str:
        """Hash of version, record, request, digest and plan."""
        return f"{self.prefix}update:{update_id}"

    def log(self, update_id: str) -> str:
        return f"{self.prefix}log:{update_id}"

    def task(self, task_id: str) -> str:
        """Holds the id of the update that a public task concerned."""
        return f"{self.prefix}task:{task_id}"

    def question(self, ticket: str) -> str:
        return f"{self.prefix}question:{ticket}"

    def answer(self, ticket: str) -> str:
        return f"{self.prefix}answer:{ticket}"
