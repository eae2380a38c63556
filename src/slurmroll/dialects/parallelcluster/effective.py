"""The changes that take effect, whatever the form or the spelling of the two files."""

from typing import Any

from slurmroll.dialects.parallelcluster.changes import FREE_FORM, Change, compare
from slurmroll.dialects.parallelcluster.release import Release
from slurmroll.dialects.parallelcluster.source import Source
from slurmroll.documents.yaml_reader import typed


def effective_changes(old: Source, new: Source, release: Release) -> list[Change]:
    """With defaults filled in most sections are always there, so none hides its members."""
    changes = compare(_values(old, release), _values(new, release), release)
    mixed_forms = old.head_node_form != new.head_node_form
    return [
        change
        for change in changes
        # A file without a region is for whichever one the cluster is in.
        if not (change.shape == "Region" and None in (change.old, change.new))
        and not (mixed_forms and _comes_from_the_form(change))
    ]


def _values(source: Source, release: Release) -> dict[str, Any]:
    config = source.config
    values = config.model_dump(mode="json", by_alias=True)
    timeouts = values["DevSettings"]["Timeouts"]
    for key in ("HeadNodeBootstrapTimeout", "ComputeNodeBootstrapTimeout"):
        timeouts[key] = timeouts[key] or release.bootstrap_timeout
    # The CLI adds tags of its own.
    values["Tags"] = [
        tag for tag in values["Tags"] if not tag["Key"].startswith("parallelcluster:")
    ]
    for item, filled in zip(config.shared_storage, values["SharedStorage"], strict=True):
        filled["MountDir"] = item.directory
    if config.login_nodes:
        for pool, filled in zip(
            config.login_nodes.pools, values["LoginNodes"]["Pools"], strict=True
        ):
            own = pool.ssh.model_dump(by_alias=True, exclude_unset=True)
            filled["Ssh"] = values["HeadNode"]["Ssh"] | own
    return values


def _comes_from_the_form(change: Change) -> bool:
    if change.key in FREE_FORM:
        # The head-node form has been through a YAML 1.1 reader, which makes `false` of `NO`.
        return bool(typed(change.old) == typed(change.new))
    # It also leaves out a file cache's id.
    return change.key == "FileCacheId" and None in (change.old, change.new)
