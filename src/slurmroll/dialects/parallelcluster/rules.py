"""When each update policy allows a change."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from slurmroll.dialects.parallelcluster.changes import Change
from slurmroll.dialects.parallelcluster.policies import Policy
from slurmroll.dialects.parallelcluster.schema.cluster import Config
from slurmroll.dialects.parallelcluster.schema.scheduling import PlacementGroup, Queue
from slurmroll.dialects.parallelcluster.schema.storage import Storage, directory
from slurmroll.documents.tree import child, quote
from slurmroll.revision import Strategy

_STOP_FLEET = "stop the compute fleet first"
_STOP_LOGIN = "stop the login nodes first"
_STOP_OR_REPLACE = f"set QueueUpdateStrategy to DRAIN or TERMINATE, or {_STOP_FLEET}"
_NEVER = "it cannot change on an existing cluster; restore it, or make a new cluster"
_LIVE_CHEF_ATTRIBUTES = (
    ("cluster", "slurm", "reconfigure_timeout"),
    ("cluster", "cluster_readiness_check_enabled"),
    ("cluster", "cluster_readiness_check_ignore_failure"),
)


@dataclass(frozen=True, slots=True)
class Situation:
    old: Config
    new: Config
    strategy: Strategy
    fleet_running: bool

    def obstacle(self, change: Change) -> str | None:
        """What would allow the change, or None if it is allowed."""
        return _RULES[change.policy](self, change)

    @property
    def replaces_nodes(self) -> bool:
        return self.strategy is not Strategy.COMPUTE_FLEET_STOP

    def login_nodes_run(self, pool_name: str | None = None) -> bool:
        """Nothing reports on login nodes, so they count as running while the fleet does."""
        pools = self.old.login_nodes.pools if self.old.login_nodes else ()
        return self.fleet_running and any(
            pool.count and pool_name in (None, pool.name) for pool in pools
        )


def _fleet_stop(situation: Situation, change: Change) -> str | None:
    return _STOP_FLEET if situation.fleet_running else None


def _login_stop(situation: Situation, change: Change) -> str | None:
    return _STOP_LOGIN if situation.login_nodes_run() else None


def _pool_stop(situation: Situation, change: Change) -> str | None:
    running = situation.login_nodes_run(change.name_in("Pools"))
    return "stop this pool's login nodes first" if running else None


def _fleet_and_login_stop(situation: Situation, change: Change) -> str | None:
    if situation.login_nodes_run():
        return "stop the compute fleet and the login nodes first"
    return _fleet_stop(situation, change)


def _queue_strategy(situation: Situation, change: Change) -> str | None:
    if change.name_in("SlurmQueues") is None:
        return _fleet_stop(situation, change)
    return _STOP_OR_REPLACE if situation.fleet_running and not situation.replaces_nodes else None


def _resize(situation: Situation, change: Change) -> str | None:
    if not situation.fleet_running or situation.strategy is Strategy.TERMINATE or change.adds_item:
        return None
    name = change.name_in("ComputeResources")
    old, new = (queue and queue.resource(name) for queue in _queues(situation, change))
    if old and new:
        growth = new.max_count - old.max_count
        if change.key == "MaxCount" and growth >= 0:
            return None
        max_spelled_anew = "max_count" in old.model_fields_set ^ new.model_fields_set
        max_changed = growth != 0 or max_spelled_anew
        if change.key == "MinCount" and max_changed and growth >= new.min_count - old.min_count:
            return None
    return f"nodes may go away: set QueueUpdateStrategy to TERMINATE, or {_STOP_FLEET}"


def _placement_group(situation: Situation, change: Change) -> str | None:
    old, new = map(_in_managed_group, _queues(situation, change))
    resource = change.name_in("ComputeResources")
    if situation.old is situation.new:  # only a change set says what was there
        was_managed = change.old in (True, {"Enabled": True})
        losing = was_managed and not (resource in new if resource else new)
    elif resource:
        losing = resource in old and resource not in new
    else:
        losing = any(inherited and name not in new for name, inherited in old.items())
    if situation.fleet_running and losing:
        return f"a placement group that ParallelCluster manages goes away: {_STOP_FLEET}"
    return _queue_strategy(situation, change)


def _in_managed_group(queue: Queue | None) -> dict[str, bool]:
    """The names of such resources, and whether each has the setting from its queue."""
    if queue is None:
        return {}
    members = {}
    for resource in queue.compute_resources:
        group = resource.networking.placement_group
        if inherited := group == PlacementGroup():
            group = queue.networking.placement_group
        if group.enabled and not (group.name or group.id):
            members[resource.name] = inherited
    return members


def _managed_fsx(situation: Situation, change: Change) -> str | None:
    old, new = (
        {item.name for item in config.shared_storage if _is_managed_lustre(item)}
        for config in (situation.old, situation.new)
    )
    if kept := old & new:
        return (
            f"the Lustre file system {quote(min(kept))} would be replaced and its data lost; "
            "restore the subnets"
        )
    before, after = (ids if isinstance(ids, list) else [] for ids in (change.old, change.new))
    if all(subnet in after for subnet in before):
        return None
    return _queue_strategy(situation, change)


def _is_managed_lustre(item: Storage) -> bool:
    return item.storage_type == "FsxLustre" and not item.existing_id


def _storage(situation: Situation, change: Change) -> str | None:
    name = change.name_in("SharedStorage")
    items = list(filter(None, (situation.old.storage(name), situation.new.storage(name))))
    mount_dirs = [child(change.item, "MountDir"), *(item.mount_dir for item in items)]
    if any(directory(str(mount_dir)) == "/home" for mount_dir in mount_dirs):
        return "the storage at /home cannot change on an existing cluster; restore it"
    if items and all(item.storage_type != "Ebs" and item.existing_id for item in items):
        return None
    if situation.fleet_running and not situation.replaces_nodes:
        return _STOP_OR_REPLACE + (f", and {_STOP_LOGIN}" if situation.login_nodes_run() else "")
    return _login_stop(situation, change)


def _chef_attributes(situation: Situation, change: Change) -> str | None:
    try:
        old, new = (_leaves(json.loads(str(text or "{}"))) for text in (change.old, change.new))
    except (ValueError, RecursionError):
        return "it must be valid JSON"
    if all(path in _LIVE_CHEF_ATTRIBUTES for path in old | new if old.get(path) != new.get(path)):
        return None
    return f"only {', '.join(map('.'.join, _LIVE_CHEF_ATTRIBUTES))} can change; restore the rest"


def _leaves(node: Any, path: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    if not isinstance(node, dict):
        return {path: node}
    return {
        leaf: value
        for key, inner in node.items()
        for leaf, value in _leaves(inner, (*path, key)).items()
    }


def _unless_isolated(situation: Situation, change: Change) -> str | None:
    region = situation.new.region or situation.old.region or ""
    return _NEVER if region.startswith("us-iso") else None


def _queues(situation: Situation, change: Change) -> tuple[Queue | None, Queue | None]:
    name = change.name_in("SlurmQueues")
    return situation.old.queue(name), situation.new.queue(name)


_Rule = Callable[[Situation, Change], str | None]


def _unless_added(rule: _Rule) -> _Rule:
    return lambda situation, change: None if change.adds_item else rule(situation, change)


_RULES: dict[Policy, _Rule] = {
    Policy.IGNORED: lambda situation, change: None,
    Policy.SUPPORTED: lambda situation, change: None,
    Policy.UNSUPPORTED: lambda situation, change: _NEVER,
    Policy.READ_ONLY_BUCKET: lambda situation, change: _NEVER,
    Policy.FLEET_STOP: _fleet_stop,
    Policy.FLEET_STOP_ON_REMOVE: _unless_added(_fleet_stop),
    Policy.QUEUE_STRATEGY: _queue_strategy,
    Policy.RESIZE: _resize,
    Policy.MAX_COUNT: _resize,
    Policy.PLACEMENT_GROUP: _placement_group,
    Policy.MANAGED_FSX: _managed_fsx,
    Policy.STORAGE: _storage,
    Policy.FLEET_AND_LOGIN_STOP: _fleet_and_login_stop,
    Policy.LOGIN_STOP: _login_stop,
    Policy.POOL_STOP: _pool_stop,
    Policy.POOLS: _unless_added(_login_stop),
    Policy.CHEF_ATTRIBUTES: _chef_attributes,
    Policy.UNLESS_ISOLATED: _unless_isolated,
}
