"""`submit`'s verdict on going from one configuration to another."""

import re
from collections.abc import Iterator

from slurmroll.dialects.parallelcluster import reach
from slurmroll.dialects.parallelcluster.changes import Change
from slurmroll.dialects.parallelcluster.effective import effective_changes
from slurmroll.dialects.parallelcluster.mounts import StorageData, read_storage_data
from slurmroll.dialects.parallelcluster.policies import Policy
from slurmroll.dialects.parallelcluster.ready_made import read_change_set
from slurmroll.dialects.parallelcluster.release import Release
from slurmroll.dialects.parallelcluster.rules import Situation
from slurmroll.dialects.parallelcluster.schema.cluster import ITEM_KEYS
from slurmroll.dialects.parallelcluster.source import SETTINGS, Source, read_source
from slurmroll.documents.tree import KeyPath, child
from slurmroll.errors import Refused
from slurmroll.findings import Finding, has_errors
from slurmroll.revision import Document, Inputs, Strategy, Transition
from slurmroll.site.model import Site

_REPLACING = (Policy.QUEUE_STRATEGY, Policy.PLACEMENT_GROUP, Policy.MANAGED_FSX)
_STEP = re.compile(r"([^.\[]+)(?:\[([^\]]*)\])?")
_TAKEN_AS_SET_UP = {
    "Database": "slurmdbd and its password are",
    "MungeKeySecretArn": "the munge key is",
    "CustomSlurmSettingsIncludeFile": "the file's copy on the head node is",
}


def transition(
    old: Inputs | None,
    new: Inputs,
    site: Site,
    *,
    change_set: Document | None,
    strategy: Strategy | None,
    fleet_running: bool,
    provisioned: bool,
) -> Transition:
    after, release = read_source(new.config), Release.of(site)
    if has_errors(after.findings):
        raise Refused.because(after.findings)
    strategy = strategy or after.config.settings.queue_update_strategy
    before, findings = _baseline(old, after)

    changes = []
    if before and old and old.config.text != new.config.text:
        changes = effective_changes(before, after, release)
    if change_set:
        changes += _news(read_change_set(change_set, release), changes)

    # Without the old file, whatever the change set does not mention is as it was.
    situation = Situation((before or after).config, after.config, strategy, fleet_running)
    storage = read_storage_data(new.storage_data)
    for change in changes:
        findings += _judge(change, situation, after, storage, provisioned=provisioned)
    # The first error names the refusal, and provisioning is the last thing to arrange.
    findings.sort(key=lambda finding: finding.code == "needs_provisioning")
    return Transition(
        strategy=strategy,
        changes=(*map(str, changes), *_default_queue(situation)),
        replaced_partitions=_replaced(changes, situation),
        baseline_known=before is not None or change_set is not None,
        findings=tuple(findings),
    )


def _baseline(old: Inputs | None, new: Source) -> tuple[Source | None, list[Finding]]:
    findings: list[Finding] = []
    if old:
        try:
            source = read_source(old.config)
        except Refused as refused:
            findings += map(_left_out, refused.findings)
        else:
            rejected = ("unknown_key", "bad_value")
            return source, [_left_out(fault) for fault in source.findings if fault.code in rejected]
    settings = child(child(new.written, "Scheduling"), "SlurmSettings")
    for key, what in _TAKEN_AS_SET_UP.items():
        if child(settings, key):
            message = f"{what} left as found; slurmroll does not set that up"
            findings.append(new.tree.finding((*SETTINGS, key), "not_applied", message, "warning"))
    return None, findings


def _left_out(fault: Finding) -> Finding:
    message = f"left out of the comparison with the new configuration: {fault.message}"
    update = {"level": "warning", "code": "baseline_unreadable", "message": message}
    return fault.model_copy(update=update)


def _news(ready_made: list[Change], found: list[Change]) -> list[Change]:
    """The entries that say something that the comparison has not."""
    covered = {
        change.subject[: step.end()] for change in found for step in _STEP.finditer(change.subject)
    }
    return [change for change in ready_made if change.subject not in covered]


def _judge(
    change: Change, situation: Situation, new: Source, storage: StorageData, *, provisioned: bool
) -> Iterator[Finding]:
    path, finding = _path(new, change), new.tree.finding
    if reason := reach.unsupported(change, new.config, storage):
        yield finding(path, "unsupported_change", f"{change.brief}: {reason}")
        return
    # The planner judges a resize, by the jobs that it would hit.
    if change.policy is not Policy.RESIZE and (obstacle := situation.obstacle(change)):
        yield finding(path, "update_policy", f"{change.brief}: {obstacle} ({change.policy})")
        if change.policy in (Policy.UNSUPPORTED, Policy.READ_ONLY_BUCKET):
            return
    if not provisioned and (resource := reach.cloud_resource(change, new.config)):
        message = f"{change.brief}: needs {resource}; once that exists, pass --provisioned"
        yield finding(path, "needs_provisioning", message)
    if reach.has_no_effect(change):
        message = (
            f"{change.brief}: ParallelCluster reads this from a file that slurmroll does not write"
        )
        yield finding(path, "not_applied", message, "warning")
    if _adds_storage(change) and situation.fleet_running and not situation.replaces_nodes:
        message = (
            "nodes that run now will lack this storage; "
            "set QueueUpdateStrategy to DRAIN or TERMINATE to replace them"
        )
        yield finding(path, "nodes_lack_storage", message, "warning")


def _replaced(changes: list[Change], situation: Situation) -> tuple[str, ...]:
    if not situation.replaces_nodes:
        return ()
    everywhere = any(map(_adds_storage, changes))
    touched = {change.name_in("SlurmQueues") for change in changes if change.policy in _REPLACING}
    added = {
        change.name_in("SlurmQueues")
        for change in changes
        if change.key == "SlurmQueues" and change.adds_item
    }
    return tuple(
        queue.name
        for queue in situation.new.queues
        if queue.name not in added and (everywhere or queue.name in touched)
    )


def _adds_storage(change: Change) -> bool:
    return change.key == "SharedStorage" and change.adds_item


def _default_queue(situation: Situation) -> Iterator[str]:
    for old, new in zip(situation.old.queues[:1], situation.new.queues[:1], strict=False):
        if old.name != new.name:
            yield f"the first queue (the default one) changes from {old.name!r} to {new.name!r}"


def _path(source: Source, change: Change) -> KeyPath:
    """The place of a change in the new file. A removed item has that of its list."""
    node, path = source.tree.data, []
    for key, name in (step.groups() for step in _STEP.finditer(change.subject)):
        node = child(node, key)
        path.append(key)
        if name is not None:
            items = node if isinstance(node, list) else []
            names = [child(item, ITEM_KEYS.get(key, "Name")) for item in items]
            if name not in names:
                break
            path.append(index := names.index(name))
            node = items[index]
    return tuple(path)
