"""A change set that ParallelCluster's CLI has made."""

from collections.abc import Iterator
from functools import reduce
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from slurmroll.dialects.parallelcluster.changes import ABSENT_SECTION, FREE_FORM, Change, shape_of
from slurmroll.dialects.parallelcluster.policies import Policy, policy_of
from slurmroll.dialects.parallelcluster.release import Release
from slurmroll.dialects.parallelcluster.schema.base import matching
from slurmroll.dialects.parallelcluster.schema.cluster import Config
from slurmroll.dialects.parallelcluster.source import Source
from slurmroll.documents.json_reader import read_json
from slurmroll.documents.models import load_model
from slurmroll.documents.tree import child
from slurmroll.documents.yaml_reader import typed
from slurmroll.revision import Document

MAX_CHANGES = 10_000

_TOP_LEVEL = "|".join(str(field.alias) for field in Config.model_fields.values())
_Parameter = Annotated[
    str,
    matching(
        rf"({_TOP_LEVEL})(\.[A-Za-z0-9]+|\[[^\]\x00-\x1f]*\]){{0,20}}",
        "the path of a parameter, such as Scheduling.SlurmQueues[cpu].Image",
    ),
]


class _Entry(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")

    parameter: _Parameter
    requested_value: Any = None
    current_value: Any = None
    update_policy: Policy


class _ChangeSet(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    change_set: Annotated[list[_Entry], Field(max_length=MAX_CHANGES)]


def read_change_set(document: Document, release: Release) -> list[Change]:
    """Raises `Refused`."""
    entries = load_model(_ChangeSet, read_json(document)).change_set
    return [change for entry in entries for change in _changes(entry, release)]


def leads_to(changes: list[Change], source: Source) -> bool:
    """Whether the configuration is as these changes would have left it."""
    data = typed(source.written)

    def is_made(change: Change) -> bool:
        path = change.path_in(source.written)
        if change.item is not None:
            return isinstance(path[-1], int) == change.adds_item
        found = reduce(child, path, data)
        if change.new in (None, ABSENT_SECTION):
            return not _holds(found, change.old)
        return _holds(found, change.new)

    return all(map(is_made, changes))


def _holds(found: Any, value: Any) -> bool:
    """The head-node form has defaults besides what was written, and has converted scalars."""
    if isinstance(value, dict):
        return all(_holds(child(found, key), inner) for key, inner in value.items())
    if isinstance(value, list):
        same_length = isinstance(found, list) and len(found) == len(value)
        return same_length and all(map(_holds, found, value))
    return found == value or str(found).lower() == str(value).lower()


def _changes(entry: _Entry, release: Release) -> Iterator[Change]:
    own, policy = policy_of(shape_of(entry.parameter), release), entry.update_policy
    # Resizes had other policies before 3.9, and a lax label must not wave a change through.
    if own is Policy.RESIZE or policy in (Policy.SUPPORTED, Policy.IGNORED):
        policy = own
    change = Change(entry.parameter, entry.current_value, entry.requested_value, policy)
    if ABSENT_SECTION in (change.old, change.new) and policy in (Policy.SUPPORTED, Policy.IGNORED):
        yield from _members(change, release)
    elif policy is not Policy.IGNORED:
        yield change


def _members(change: Change, release: Release) -> Iterator[Change]:
    """A section that may come or go freely can have members that may not."""
    added = isinstance(change.new, dict)
    section = change.new if added else change.old
    if not isinstance(section, dict) or change.key in FREE_FORM:
        yield change
        return
    for key, value in section.items():
        parameter = f"{change.parameter}.{key}"
        old, new = (None, value) if added else (value, None)
        policy = policy_of(shape_of(parameter), release)
        yield from _members(Change(parameter, old, new, policy), release)
