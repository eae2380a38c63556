"""How large a report may be. Each limit is checked before the work that it bounds."""

from collections.abc import Iterator, Sized

from pydantic import Field
from pydantic_core import PydanticSerializationError, to_json

from slurmroll.documents import refusal
from slurmroll.documents.tree import KeyPath, Tree
from slurmroll.errors import Refused

MAX_JSON_BYTES = 2**20
MAX_DEPTH = 32
MAX_ITEMS = 256  # of a list
MAX_FINDINGS = 1024

# A list's length is checked last, after an error has been built for every bad item.
SHORT = Field(max_length=MAX_ITEMS, fail_fast=True)


def check_size(name: str, text: Sized, limit: int = MAX_JSON_BYTES) -> None:
    if len(text) > limit:
        raise refusal(name, None, "too_large", f"is larger than {limit // 2**20} MiB")


def check_count(name: str, findings: Sized, limit: int = MAX_FINDINGS) -> None:
    if len(findings) > limit:
        raise refusal(name, None, "too_large", f"has more than {limit} results")


def check_object(tree: Tree) -> None:
    try:
        text = to_json(tree.data)
    except PydanticSerializationError:
        text = b""
    check_size(tree.name, text)
    # The walk is slow, and most reports have too few brackets to need it.
    if not text or text.count(b"{") + text.count(b"[") > MAX_DEPTH:
        for path, code, message in _flaws(tree.data, ()):
            raise Refused.because([tree.finding(path, code, message)])


def _flaws(value: object, path: KeyPath) -> Iterator[tuple[KeyPath, str, str]]:
    if len(path) > MAX_DEPTH:
        yield path[:3], "too_deep", f"is nested deeper than {MAX_DEPTH} levels"
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _flaws(key, path)
            yield from _flaws(item, (*path, str(key)))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _flaws(item, (*path, index))
    else:
        try:
            to_json(value)
        except PydanticSerializationError:
            what = "half of a surrogate pair" if isinstance(value, str) else type(value).__name__
            yield path, "bad_value", f"holds what JSON cannot: {what}"
