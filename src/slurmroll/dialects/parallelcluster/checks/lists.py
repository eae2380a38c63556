"""Lists whose items are told apart by a key must not repeat it."""

from collections.abc import Iterator
from typing import Any

from slurmroll.dialects.parallelcluster.schema.cluster import ITEM_KEYS
from slurmroll.dialects.parallelcluster.source import Source
from slurmroll.documents.tree import KeyPath, quote
from slurmroll.findings import Finding

_MAY_REPEAT = {"S3Access", "AdditionalIamPolicies"}  # a bucket is listed once for each prefix


def check(source: Source) -> Iterator[Finding]:
    return _repeats(source, source.written, ())


def _repeats(source: Source, section: dict[str, Any], path: KeyPath) -> Iterator[Finding]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _repeats(source, value, (*path, key))
        elif isinstance(value, list) and key in ITEM_KEYS and key not in _MAY_REPEAT:
            first: dict[str, int] = {}
            for index, item in enumerate(value):
                name = item.get(ITEM_KEYS[key])
                if name is not None and first.setdefault(name, index) != index:
                    line = source.tree.locate((*path, key, first[name])).line
                    message = f"{quote(name)} is already used at line {line}"
                    place = (*path, key, index, ITEM_KEYS[key])
                    yield source.tree.finding(place, "duplicate_name", message)
                yield from _repeats(source, item, (*path, key, index))
