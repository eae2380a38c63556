"""Reading a configuration as far as it can be read."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from slurmroll.dialects.parallelcluster.schema.cluster import Config
from slurmroll.dialects.parallelcluster.schema.scheduling import ComputeResource, Queue
from slurmroll.dialects.parallelcluster.schema.storage import Storage
from slurmroll.documents import refusal
from slurmroll.documents.models import MAX_FINDINGS, explain
from slurmroll.documents.tree import KeyPath, Tree, child, null_keys, without_nulls
from slurmroll.documents.yaml_reader import read_yaml
from slurmroll.findings import Finding
from slurmroll.revision import Document

SETTINGS: KeyPath = ("Scheduling", "SlurmSettings")
QUEUES: KeyPath = ("Scheduling", "SlurmQueues")

# ParallelCluster writes all of these into every compute resource of the head-node form.
_ALWAYS_FILLED = {"min_count", "max_count", "efa", "disable_simultaneous_multithreading"}
# What that form may lack: sections that no file is made from, and an id that it never has.
_OPTIONAL_ON_HEAD_NODE = {"Image", "HeadNode", "Networking", "FileCacheId"}


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    tree: Tree
    written: dict[str, Any]  # without nulls and without what the schema rejected
    config: Config
    head_node_form: bool
    rejected: frozenset[KeyPath]  # the mappings that lost a key to a schema error
    findings: tuple[Finding, ...]

    def queues(self) -> Iterator[tuple[KeyPath, Queue]]:
        for index, queue in enumerate(self.config.queues):
            yield (*QUEUES, index), queue

    def resources(self) -> Iterator[tuple[KeyPath, Queue, ComputeResource]]:
        for path, queue in self.queues():
            for index, resource in enumerate(queue.compute_resources):
                yield (*path, "ComputeResources", index), queue, resource

    def storage(self) -> Iterator[tuple[KeyPath, Storage]]:
        for index, item in enumerate(self.config.shared_storage):
            yield ("SharedStorage", index), item

    def launch_fault(self, path: KeyPath, code: str, message: str) -> Finding:
        """A broken rule that does not stop files from being written correctly.

        It is only a warning in the head-node form, which ParallelCluster has already accepted.
        """
        return self.tree.finding(path, code, message, "warning" if self.head_node_form else "error")


@lru_cache(maxsize=8)
def read_source(document: Document) -> Source:
    """Raises `Refused` if it is no YAML mapping. Schema errors become findings."""
    tree = read_yaml(document)
    if not isinstance(tree.data, dict):
        message = "is empty" if tree.data is None else "is not a mapping of keys to values"
        raise refusal(document.name, None, "not_a_configuration", message)
    written = without_nulls(tree.data)
    findings: list[Finding] = []
    dropped: set[KeyPath] = set()
    while True:
        try:
            config = Config.model_validate(written)
            break
        except ValidationError as error:
            findings += explain(error, Config, tree)
            faults = {_nearest_key(written, detail["loc"]) for detail in error.errors()}
        # What is left is checked further, so that one mistake does not hide the others.
        for path in sorted(faults, key=len, reverse=True):
            _drop(written, path)
        dropped |= faults

    nulls = list(null_keys(tree.data))
    head_node_form = bool(nulls) and _defaults_are_filled_in(config)
    missing = [
        path
        for path in config.missing_keys()
        if path not in dropped and not (head_node_form and path[-1] in _OPTIONAL_ON_HEAD_NODE)
    ]
    findings += [
        tree.finding(path, "missing_key", "is required")
        for path in sorted(missing, key=str)[:MAX_FINDINGS]
    ]
    if not head_node_form:
        findings += [
            tree.finding(path, "no_value", "has no value, so it counts as not set", "warning")
            for path in nulls[:MAX_FINDINGS]
            if path not in missing
        ]
    rejected = frozenset(path[:-1] for path in dropped)
    return Source(tree, written, config, head_node_form, rejected, tuple(findings))


def _defaults_are_filled_in(config: Config) -> bool:
    resources = [resource for queue in config.queues for resource in queue.compute_resources]
    return bool(resources) and all(item.model_fields_set >= _ALWAYS_FILLED for item in resources)


def _nearest_key(node: Any, location: KeyPath) -> KeyPath:
    """A list is dropped whole, since the positions of its items lead back to their lines."""
    length = 0
    for depth, key in enumerate(location, 1):
        if isinstance(node, dict) and key in node:
            length = depth
        node = child(node, key)
    return location[:length]


def _drop(node: Any, path: KeyPath) -> None:
    for key in path[:-1]:
        node = node[key]
    del node[path[-1]]
