"""Names, counts and launch settings of queues and compute resources."""

import re
from collections.abc import Iterator

from slurmroll.dialects.parallelcluster.nodes import node_ranges
from slurmroll.dialects.parallelcluster.schema.scheduling import ComputeResource, Queue
from slurmroll.dialects.parallelcluster.source import QUEUES, Source
from slurmroll.documents.tree import KeyPath, quote
from slurmroll.findings import Finding
from slurmroll.slurm.hostlist import MAX_RANGE

MAX_QUEUES = 50
MAX_RESOURCES = 50
MAX_LOGIN_POOLS = 10
MAX_NAME_LENGTH = 25

_ON_DEMAND_STRATEGIES = ("lowest-price", "prioritized")


def check(source: Source) -> Iterator[Finding]:
    yield from _totals(source)
    yield from _shared_node_names(source)
    for path, queue in source.queues():
        yield from _name(source, path, queue.name)
        yield from _priorities(source, path, queue)
        if path not in source.rejected:
            yield from _launch_settings(source, path, queue)
    for path, queue, resource in source.resources():
        yield from _name(source, path, resource.name)
        # A rejected key has fallen back to its default, about which the user said nothing.
        if path not in source.rejected:
            yield from _counts(source, path, queue, resource)
            yield from _instance_types(source, path, resource)


def _totals(source: Source) -> Iterator[Finding]:
    config = source.config
    pools = config.login_nodes.pools if config.login_nodes else ()
    for path, what, count, limit in (
        (QUEUES, "queues", len(config.queues), MAX_QUEUES),
        (QUEUES, "compute resources", len(list(source.resources())), MAX_RESOURCES),
        (("LoginNodes", "Pools"), "login pools", len(pools), MAX_LOGIN_POOLS),
    ):
        if count > limit:
            message = f"has {count} {what}; a cluster may have {limit}"
            yield source.tree.finding(path, "too_many", message)


def _name(source: Source, path: KeyPath, name: str) -> Iterator[Finding]:
    if name == "default":
        rule = "is reserved"
    elif len(name) > MAX_NAME_LENGTH:
        rule = f"is longer than {MAX_NAME_LENGTH} characters"
    elif name and not re.fullmatch(r"[a-z][a-z0-9-]*", name):
        rule = "must be a lower-case letter followed by lower-case letters, digits and hyphens"
    else:
        return
    yield source.tree.finding((*path, "Name"), "bad_name", f"the name {quote(name)} {rule}")


def _shared_node_names(source: Source) -> Iterator[Finding]:
    """Queue `a` with resource `b-dy-c` and queue `a-dy-b` with `c` would name the same nodes."""
    owners: dict[str, str] = {}
    for path, queue, resource in source.resources():
        for nodes in node_ranges(queue, resource):
            if (owner := owners.setdefault(nodes.prefix, queue.name)) != queue.name:
                message = f"its nodes {quote(nodes)} have the names of some in queue {quote(owner)}"
                yield source.tree.finding((*path, "Name"), "duplicate_name", message)


def _priorities(source: Source, path: KeyPath, queue: Queue) -> Iterator[Finding]:
    resources = queue.compute_resources
    static = {item.name: item.static_node_priority for item in resources if item.min_count}
    dynamic = {
        item.name: item.dynamic_node_priority
        for item in resources
        if item.max_count > item.min_count
    }
    if not static or not dynamic:
        return
    highest, lowest = max(static.values()), min(dynamic.values())
    if highest >= lowest:
        late = ", ".join(f"{quote(name)} ({n})" for name, n in static.items() if n >= lowest)
        early = ", ".join(f"{quote(name)} ({n})" for name, n in dynamic.items() if n <= highest)
        message = (
            f"StaticNodePriority of {late} is not below DynamicNodePriority of {early}, "
            "so Slurm may start dynamic nodes while static ones are idle"
        )
        yield source.tree.finding(path, "node_priority", message, "warning")


def _launch_settings(source: Source, path: KeyPath, queue: Queue) -> Iterator[Finding]:
    strategy, capacity = queue.allocation_strategy, queue.capacity_type
    if "allocation_strategy" in queue.model_fields_set and (
        capacity == "CAPACITY_BLOCK"
        or (capacity == "ONDEMAND" and strategy not in _ON_DEMAND_STRATEGIES)
        or (capacity == "SPOT" and strategy == "prioritized")
    ):
        message = f"{strategy} cannot be used with CapacityType {capacity}"
        yield source.launch_fault((*path, "AllocationStrategy"), "allocation_strategy", message)

    subnets, place = queue.networking.subnet_ids, (*path, "Networking", "SubnetIds")
    single = [quote(item.name) for item in queue.compute_resources if item.instance_type]
    if len(subnets) > 1 and single:
        message = f"several subnets need Instances in place of InstanceType in {', '.join(single)}"
        yield source.launch_fault(place, "subnets", message)
    flexible = any(item.instances for item in queue.compute_resources)
    if source.head_node_form and flexible and "networking" not in queue.model_fields_set:
        yield source.tree.finding(place, "missing_key", "is required with Instances")


def _counts(
    source: Source, path: KeyPath, queue: Queue, resource: ComputeResource
) -> Iterator[Finding]:
    least, most = resource.min_count, resource.max_count
    if least > most:
        message = f"MinCount {least} is above MaxCount {most}"
        yield source.tree.finding((*path, "MinCount"), "node_count", message)
    elif max(least, most - least) > MAX_RANGE:
        message = f"Slurm takes at most {MAX_RANGE:,} static and as many dynamic nodes in a range"
        yield source.tree.finding((*path, "MaxCount"), "node_count", message)
    elif queue.capacity_type == "CAPACITY_BLOCK" and least != most:
        message = f"a capacity block needs MinCount equal to MaxCount, not {least} and {most}"
        yield source.launch_fault((*path, "MinCount"), "node_count", message)


def _instance_types(source: Source, path: KeyPath, resource: ComputeResource) -> Iterator[Finding]:
    reserved = resource.capacity_reservation_target.capacity_reservation_id
    if resource.instance_type and resource.instances:
        message = "takes InstanceType or Instances, not both"
        yield source.tree.finding(path, "instance_type", message)
    elif not (resource.instance_type or resource.instances or reserved):
        yield source.tree.finding(path, "instance_type", "needs InstanceType or Instances")
