"""The names of a compute resource's nodes."""

from dataclasses import dataclass

from slurmroll.dialects.parallelcluster.schema.scheduling import ComputeResource, Queue


@dataclass(frozen=True, slots=True)
class NodeRange:
    prefix: str
    count: int
    static: bool

    def __str__(self) -> str:
        return f"{self.prefix}[1-{self.count}]"


def node_ranges(queue: Queue, resource: ComputeResource) -> list[NodeRange]:
    static, dynamic = resource.min_count, resource.max_count - resource.min_count
    ranges = (
        NodeRange(f"{queue.name}-st-{resource.name}-", static, static=True),
        NodeRange(f"{queue.name}-dy-{resource.name}-", dynamic, static=False),
    )
    return [nodes for nodes in ranges if nodes.count > 0]


def queue_ranges(queue: Queue) -> list[NodeRange]:
    return [nodes for item in queue.compute_resources for nodes in node_ranges(queue, item)]


def queue_nodes(queue: Queue) -> str:
    return ",".join(map(str, queue_ranges(queue)))


def static_nodes(queues: tuple[Queue, ...]) -> str:
    return ",".join(str(nodes) for queue in queues for nodes in queue_ranges(queue) if nodes.static)
