"""`submit`'s verdict on going from one configuration to another."""

from collections.abc import Iterator
from contextlib import suppress

from slurmroll.dialects.parallelcluster import reach
from slurmroll.dialects.parallelcluster.changes import Change
from slurmroll.dialects.parallelcluster.effective import effective_changes
from slurmroll.dialects.parallelcluster.mounts import mounts
from slurmroll.dialects.parallelcluster.policies import Policy
from slurmroll.dialects.parallelcluster.ready_made import read_change_set
from slurmroll.dialects.parallelcluster.release import Release
from slurmroll.dialects.parallelcluster.rules import Situation
from slurmroll.dialects.parallelcluster.source import Source, read_source
from slurmroll.dialects.parallelcluster.storage_changes import StorageChanges, changes_mounts
from slurmroll.dialects.parallelcluster.storage_data import StorageData, read_storage_data
from slurmroll.documents.tree import Level
from slurmroll.errors import Refused
from slurmroll.findings import Finding, has_errors
from slurmroll.revision import Document, Inputs, Strategy, Transition
from slurmroll.site.model import Site

_REPLACING = (Policy.QUEUE_STRATEGY, Policy.PLACEMENT_GROUP, Policy.MANAGED_FSX)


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
    before, old_data, findings = _baseline(old)

    changes = []
    if before and old and old.config.text != new.config.text:
        changes = effective_changes(before, after, release)
    if change_set and before:
        findings += _passed_over(change_set, changes, release)
    elif change_set:
        changes = read_change_set(change_set, release)

    # Without the old file, whatever the change set does not mention is as it was.
    situation = Situation((before or after).config, after.config, strategy, fleet_running)
    storage = StorageChanges(
        situation,
        old=mounts(before.config, old_data) if before else {},
        new=mounts(after.config, read_storage_data(new.storage_data)),
    )
    changes += storage.in_the_data(changes)
    for change in changes:
        path = change.path_in(after.tree.data)
        findings += [
            after.tree.finding(path, code, f"{change.brief}: {message}", level)
            for code, message, level in _judge(change, storage, release, provisioned=provisioned)
        ]
    # The first error names the refusal, and provisioning is the last thing to arrange.
    findings.sort(key=lambda finding: finding.code == "needs_provisioning")
    return Transition(
        strategy=strategy,
        changes=(*map(str, changes), *_include_file(old, new), *_default_queue(situation)),
        replaced_partitions=_replaced(changes, situation),
        cloud_resources=tuple(_cloud_resources(changes, storage)),
        baseline_known=before is not None or change_set is not None,
        findings=tuple(findings),
    )


def _baseline(old: Inputs | None) -> tuple[Source | None, StorageData, list[Finding]]:
    data = StorageData()
    if old is None:
        return None, data, []
    try:
        source = read_source(old.config)
    except Refused as refused:
        return None, data, list(map(_left_out, refused.findings))
    with suppress(Refused):
        data = read_storage_data(old.storage_data)
    rejected = ("unknown_key", "bad_value")
    return source, data, [_left_out(fault) for fault in source.findings if fault.code in rejected]


def _left_out(fault: Finding) -> Finding:
    message = f"left out of the comparison with the new configuration: {fault.message}"
    update = {"level": "warning", "code": "baseline_unreadable", "message": message}
    return fault.model_copy(update=update)


def _passed_over(change_set: Document, found: list[Change], release: Release) -> Iterator[Finding]:
    """Beside the old file a change set adds nothing, and a stale one would replace nodes again."""
    covered = {place for change in found for place in change.places}
    entries = read_change_set(change_set, release)
    if stale := [change for change in entries if change.subject not in covered]:
        message = f"passed over, since the configurations show no such change: {stale[0]}"
        if len(stale) > 1:
            message += f", and {len(stale) - 1} more"
        yield Finding(file=change_set.name, level="info", code="stale_change_set", message=message)


def _judge(
    change: Change, storage: StorageChanges, release: Release, *, provisioned: bool
) -> Iterator[tuple[str, str, Level]]:
    situation = storage.situation
    # The planner judges a resize, by the jobs that it would hit.
    if change.policy is not Policy.RESIZE and (obstacle := situation.obstacle(change)):
        yield "update_policy", f"{obstacle} ({change.policy})", "error"
        if change.policy in (Policy.UNSUPPORTED, Policy.READ_ONLY_BUCKET):
            return
    if not provisioned and (resource := reach.needed_resource(change, situation.new)):
        message = f"needs {resource}; once that exists, pass --provisioned"
        yield "needs_provisioning", message, "error"
    if reason := reach.why_no_effect(change, release):
        yield "not_applied", reason, "warning"
    yield from storage.remarks(change)


def _cloud_resources(changes: list[Change], storage: StorageChanges) -> Iterator[str]:
    for change in changes:
        needed = reach.needed_resource(change, storage.situation.new)
        created = "new storage" if storage.uncreated(change) else None
        if resource := needed or created or reach.freed_resource(change):
            yield f"{change}: {resource}"


def _replaced(changes: list[Change], situation: Situation) -> tuple[str, ...]:
    if not situation.replaces_nodes:
        return ()
    everywhere = any(map(changes_mounts, changes))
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


def _include_file(old: Inputs | None, new: Inputs) -> Iterator[str]:
    before, after = old.include_file if old else None, new.include_file
    if before and after and before.text != after.text:
        yield f"the content of the settings file {after.name} changes"


def _default_queue(situation: Situation) -> Iterator[str]:
    for old, new in zip(situation.old.queues[:1], situation.new.queues[:1], strict=False):
        if old.name != new.name:
            yield f"the first queue (the default one) changes from {old.name!r} to {new.name!r}"
