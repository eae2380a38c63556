"""`CustomSlurmSettings` of the cluster, queues and compute resources, and the include file."""

from collections.abc import Iterator, Mapping, Set
from itertools import chain

from slurmroll.dialects.parallelcluster import slurm_text
from slurmroll.dialects.parallelcluster.include_file import read_include_file
from slurmroll.dialects.parallelcluster.release import Release
from slurmroll.dialects.parallelcluster.source import SETTINGS, Source
from slurmroll.documents.models import MAX_FINDINGS
from slurmroll.documents.tree import KeyPath, Tree, quote
from slurmroll.findings import Finding
from slurmroll.revision import Document

_CUSTOM = "CustomSlurmSettings"

_DENIED_IN_CLUSTER = {
    "epilog",
    "grestypes",
    "launchparameters",
    "prolog",
    "reconfigflags",
    "resumefailprogram",
    "resumeprogram",
    "resumetimeout",
    "slurmctldhost",
    "slurmctldlogfile",
    "slurmctldparameters",
    "slurmdlogfile",
    "slurmuser",
    "suspendexcnodes",
    "suspendprogram",
    "suspendtime",
    "taskplugin",
    "treewidth",
}
_DENIED_WITH_DATABASE = {
    "accountingstoragehost",
    "accountingstorageport",
    "accountingstoragetype",
    "accountingstorageuser",
    "jobacctgathertype",
}
# On a partition of the user's own, these two concern that partition alone.
_PARTITION_TIMES = {"resumetimeout", "suspendtime"}
_DENIED_IN_QUEUE = {"nodes", "oversubscribe", "partitionname", "state", *_PARTITION_TIMES}
_DENIED_IN_RESOURCE = {"cpus", "gres", "nodeaddr", "nodehostname", "nodename", "state", "weight"}
_SLURM_TRUE = ("yes", "up", "true", "1")


def check(source: Source, release: Release, include_file: Document | None) -> Iterator[Finding]:
    yield from _cluster_settings(source, release, include_file)
    for path, queue in source.queues():
        yield from _pairs(
            source.tree, (*path, _CUSTOM), queue.custom_slurm_settings, _DENIED_IN_QUEUE
        )
    yield from _default_partition(source)
    denied = _DENIED_IN_RESOURCE | (set() if release.allows_node_features else {"features"})
    for path, _, resource in source.resources():
        pairs = resource.custom_slurm_settings
        yield from _pairs(source.tree, (*path, _CUSTOM), pairs, denied)
        if resource.schedulable_memory and (key := _spelling(pairs, "realmemory")):
            message = f"takes the place of SchedulableMemory {resource.schedulable_memory}"
            yield source.tree.finding((*path, _CUSTOM, key), "contradiction", message, "warning")


def _cluster_settings(
    source: Source, release: Release, include_file: Document | None
) -> Iterator[Finding]:
    settings, finding = source.config.settings, source.tree.finding
    if settings.custom_slurm_settings and settings.custom_slurm_settings_include_file:
        message = "cannot be used together with CustomSlurmSettings; keep one of them"
        yield finding((*SETTINGS, "CustomSlurmSettingsIncludeFile"), "two_sources", message)

    denied = _DENIED_IN_CLUSTER | (_DENIED_WITH_DATABASE if settings.database else set())
    if not release.allows_communication_parameters:
        denied |= {"communicationparameters"}
    for index, pairs in enumerate(settings.custom_slurm_settings):
        yield from _cluster_line(source, source.tree, (*SETTINGS, _CUSTOM, index), pairs, denied)
    if include_file:
        lines, faults = read_include_file(include_file)
        found = (_cluster_line(source, line, (), line.data, denied) for line in lines.values())
        yield from faults[:MAX_FINDINGS]
        # An error must not be crowded out by warnings.
        yield from sorted(chain(*found), key=lambda item: item.level != "error")[:MAX_FINDINGS]


def _cluster_line(
    source: Source, tree: Tree, path: KeyPath, pairs: Mapping[str, str], denied: Set[str]
) -> Iterator[Finding]:
    if _spelling(pairs, "partitionname"):
        denied = denied - _PARTITION_TIMES
    # The include file's values are in Slurm's own spelling already.
    yield from _pairs(tree, path, pairs, denied, check_values=tree is source.tree)
    defining = [key for key in pairs if key.lower() in slurm_text.DEFINING_KEYS]
    if len(defining) > 1:
        message = f"{' and '.join(defining)} each need an item of their own"
        yield tree.finding(path or (defining[1],), "bad_setting", message)
    key = _spelling(pairs, "nodename")
    if key and ("-st-" in pairs[key] or "-dy-" in pairs[key]):
        message = f"{quote(pairs[key])} holds -st- or -dy-, which mark ParallelCluster's nodes"
        yield tree.finding((*path, key), "reserved_node_name", message)
    key = _spelling(pairs, "selecttypeparameters")
    by_memory = source.config.settings.enable_memory_based_scheduling
    if key and not defining and ("memory" in pairs[key].lower()) != by_memory:
        message = f"overrides EnableMemoryBasedScheduling, which is {str(by_memory).lower()}"
        yield tree.finding((*path, key), "contradiction", message, "warning")


def _pairs(
    tree: Tree,
    path: KeyPath,
    pairs: Mapping[str, str],
    denied: Set[str],
    *,
    check_values: bool = True,
) -> Iterator[Finding]:
    finding = tree.finding
    spellings: dict[str, str] = {}
    for key, text in pairs.items():
        place = (*path, key)
        if key.lower() in denied:
            message = f"{key} is managed by ParallelCluster and cannot be set here"
            yield finding(place, "denied_setting", message)
        elif fault := slurm_text.key_fault(key):
            yield finding(place, "bad_setting", f"{quote(key)} {fault}")
        elif check_values and (fault := slurm_text.value_fault(text)):
            yield finding(place, "bad_setting", f"{quote(text)} {fault}")
        elif (first := spellings.setdefault(key.lower(), key)) != key:
            yield finding(place, "duplicate_key", f"{key} and {first} are one key to Slurm")


def _default_partition(source: Source) -> Iterator[Finding]:
    """Of several default partitions Slurm takes the last."""
    default = None
    for path, queue in source.queues():
        pairs = queue.custom_slurm_settings
        key = _spelling(pairs, "default")
        if not (pairs[key].lower() in _SLURM_TRUE if key else path[-1] == 0):
            continue
        if key and default is not None:
            message = f"queue {quote(default)} is the default too; give it Default: NO"
            yield source.tree.finding((*path, _CUSTOM, key), "contradiction", message, "warning")
        default = queue.name


def _spelling(pairs: Mapping[str, str], lower_key: str) -> str | None:
    return next((key for key in pairs if key.lower() == lower_key), None)
