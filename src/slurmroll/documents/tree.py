"""Parsed data that remembers where it was written."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from slurmroll.findings import Finding, Location

KeyPath = tuple[str | int, ...]
Level = Literal["error", "warning", "info"]


class LinedDict(dict[str, Any]):
    def __init__(self) -> None:
        self.lines: dict[str | int, int] = {}


class LinedList(list[Any]):
    def __init__(self) -> None:
        self.lines: dict[str | int, int] = {}


@dataclass(frozen=True, slots=True)
class Tree:
    name: str
    data: Any

    def locate(self, path: KeyPath) -> Location:
        """A key that is not there gets the line of the nearest one around it."""
        node, line, label = self.data, None, ""
        for key in path:
            line = getattr(node, "lines", {}).get(key, line)
            node = child(node, key)
            if isinstance(key, int):
                name = child(node, "Name")
                label += f"[{_printable(name) if isinstance(name, str) else key}]"
            else:
                label += f".{_printable(key)}"
        return Location(file=self.name, line=line, path=label.removeprefix(".") or None)

    def finding(self, path: KeyPath, code: str, message: str, level: Level = "error") -> Finding:
        return Finding(**dict(self.locate(path)), level=level, code=code, message=message)


def child(node: Any, key: str | int) -> Any:
    if isinstance(node, dict):
        return node.get(key)
    if isinstance(node, list) and isinstance(key, int) and key < len(node):
        return node[key]
    return None


def without_nulls(node: Any) -> Any:
    """A plain copy that shares nothing, in which a key without a value is absent."""
    if isinstance(node, dict):
        return {key: without_nulls(value) for key, value in node.items() if value is not None}
    if isinstance(node, list):
        return [without_nulls(item) for item in node]
    return node


def null_keys(node: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    if isinstance(node, dict):
        for key, value in node.items():
            if value is None:
                yield (*path, key)
            else:
                yield from null_keys(value, (*path, key))
    elif isinstance(node, list):
        for index, item in enumerate(node):
            yield from null_keys(item, (*path, index))


def quote(text: object, limit: int = 80) -> str:
    """User text for a message: short, on one line, and harmless to a terminal."""
    text = str(text)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def _printable(text: str) -> str:
    return text if text.isprintable() and 0 < len(text) <= 80 else quote(text)
