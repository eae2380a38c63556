"""The changes that take effect, whatever the form or the spelling of the two files."""

from typing import Any

from slurmroll.dialects.parallelcluster.changes import FREE_FORM, Change, compare
from slurmroll.dialects.parallelcluster.release import Release
from slurmroll.dialects.parallelcluster.source import Source
from slurmroll.documents.yaml_reader import typed


def effective_changes(old: Source, new: Source, release: Release) -> list[Change]:
    """With defaults filled in most sections are always there, so none hides its members."""
    mixed_forms = old.head_node_form != new.head_node_form
    changes = compare(_values(old, release), _values(new, release), release)
    return [
        change
        for change in changes
        if not (mixed_forms and change.key in FREE_FORM and _same_once_typed(change))
    ]


def _values(source: Source, release: Release) -> dict[str, Any]:
    values = source.config.model_dump(mode="json", by_alias=True, exclude_none=True)
    timeouts = values["DevSettings"]["Timeouts"]
    for key in ("HeadNodeBootstrapTimeout", "ComputeNodeBootstrapTimeout"):
        timeouts.setdefault(key, release.bootstrap_timeout)
    for item, written in zip(source.config.shared_storage, values["SharedStorage"], strict=True):
        written["MountDir"] = item.directory
    return values


def _same_once_typed(change: Change) -> bool:
    """The head-node form has been through a YAML 1.1 reader, which makes `false` of `NO`."""
    return bool(typed(change.old) == typed(change.new))
