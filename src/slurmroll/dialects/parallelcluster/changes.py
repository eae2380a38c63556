"""The differences between two configurations, as entries of a change set."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from slurmroll.dialects.parallelcluster.policies import Policy, policy_of
from slurmroll.dialects.parallelcluster.release import Release
from slurmroll.dialects.parallelcluster.schema.cluster import ITEM_KEYS
from slurmroll.documents.tree import KeyPath, child

ABSENT_SECTION = "-"
FREE_FORM = ("CustomSlurmSettings", "AdditionalSssdConfigs")  # compared whole

_BRACKETS = re.compile(r"\[([^\]]*)\]")
_STEP = re.compile(r"([^.\[]+)(?:\[([^\]]*)\])?")
_MAX_SHOWN = 100
_MAY_HOLD_SECRETS = (
    "AdditionalSssdConfigs",
    "Args",
    "Sequence",
    "HttpProxyAddress",
    "Uri",
    "CustomSlurmSettingsIncludeFile",
)


@dataclass(frozen=True, slots=True)
class Change:
    parameter: str  # Scheduling.SlurmQueues[cpu].ComputeResources[small].MaxCount
    old: Any
    new: Any
    policy: Policy

    @property
    def shape(self) -> str:
        return shape_of(self.parameter)

    @property
    def key(self) -> str:
        return self.shape.rpartition(".")[2]

    @property
    def item(self) -> dict[str, Any] | None:
        """The list item that is added or removed."""
        item = self.new or self.old
        return item if self.key in ITEM_KEYS and isinstance(item, dict) else None

    @property
    def adds_item(self) -> bool:
        return self.item is not None and not self.old

    @property
    def subject(self) -> str:
        """The parameter, with the name of the item that is added or removed."""
        if self.item is None:
            return self.parameter
        return f"{self.parameter}[{self.item.get(ITEM_KEYS[self.key], '')}]"

    def name_in(self, list_key: str) -> str | None:
        """The item of this list that the change is about."""
        match = re.search(rf"(?:^|\.){list_key}\[([^\]]*)\]", self.subject)
        return match[1] if match else None

    @property
    def places(self) -> list[str]:
        """The subject, and everything that it lies in."""
        return [self.subject[: step.end()] for step in _STEP.finditer(self.subject)]

    def path_in(self, node: Any) -> KeyPath:
        """Its place in a file's data. An item that is not there has that of its list."""
        path: list[str | int] = []
        for key, name in (step.groups() for step in _STEP.finditer(self.subject)):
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

    def within(self, *shapes: str) -> bool:
        shape = self.shape
        return any(shape == outer or shape.startswith(f"{outer}.") for outer in shapes)

    @property
    def brief(self) -> str:
        """For a message that gives the path by itself."""
        name = self.subject.removeprefix(self.parameter)
        return f"{_shown(self.key + name)} {self._event}"

    def __str__(self) -> str:
        return f"{self.subject if self.subject.isprintable() else repr(self.subject)} {self._event}"

    @property
    def _event(self) -> str:
        if self.adds_item or self.old == ABSENT_SECTION:
            return "is added"
        if self.item is not None or self.new == ABSENT_SECTION:
            return "is removed"
        if self.key in _MAY_HOLD_SECRETS:
            return "changes"
        return f"changes from {_shown(self.old)} to {_shown(self.new)}"


def shape_of(parameter: str) -> str:
    return _BRACKETS.sub("[]", parameter)


def compare(
    old: dict[str, Any], new: dict[str, Any], release: Release, place: str = ""
) -> Iterator[Change]:
    """A section that comes or goes is one entry, under its own policy."""
    for key in new | old:
        before, after = old.get(key), new.get(key)
        if before == after:
            continue
        parameter = f"{place}.{key}".removeprefix(".")
        policy = policy_of(shape_of(parameter), release)
        if key in ITEM_KEYS:
            yield from _compare_items(before or [], after or [], release, parameter, policy)
        elif key in FREE_FORM or not isinstance(after if before is None else before, dict):
            if policy is not Policy.IGNORED:
                yield Change(parameter, before, after, policy)
        elif (before and after) or policy is Policy.IGNORED:
            yield from compare(before or {}, after or {}, release, parameter)
        elif before or after:
            yield Change(parameter, before or ABSENT_SECTION, after or ABSENT_SECTION, policy)


def _compare_items(
    old: list[Any], new: list[Any], release: Release, parameter: str, policy: Policy
) -> Iterator[Change]:
    key = ITEM_KEYS[parameter.rpartition(".")[2]]
    unmatched: dict[str, list[Any]] = {}
    for item in old:
        unmatched.setdefault(str(item.get(key, "")), []).append(item)
    for item in new:
        name = str(item.get(key, ""))
        if namesakes := unmatched.get(name):
            before = namesakes.pop(namesakes.index(item) if item in namesakes else 0)
            # A bracket in a tag's key would end the name early.
            yield from compare(before, item, release, f"{parameter}[{name.replace(']', ')')}]")
        else:
            yield Change(parameter, None, item, policy)
    for items in unmatched.values():
        yield from (Change(parameter, item, None, policy) for item in items)


def _shown(value: Any) -> str:
    if value is None or value in ([], {}):
        return "nothing"
    text = value if isinstance(value, str) and value.isprintable() else json.dumps(value)
    return text if len(text) <= _MAX_SHOWN else text[:_MAX_SHOWN] + "..."
