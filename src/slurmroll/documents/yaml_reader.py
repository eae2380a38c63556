"""YAML with every scalar kept as written, so that `1:00:00` and `NO` stay text."""

import math
import re
from typing import Any

import yaml

from slurmroll.documents import refusal
from slurmroll.documents.tree import LinedDict, LinedList, Tree, quote
from slurmroll.errors import Refused
from slurmroll.revision import Document

MAX_DEPTH = 40
MAX_VALUES = 100_000  # with aliases expanded
_CHARACTERS_PER_VALUE = 64  # a long text counts as several values

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_TAGS = {None, "!", *(_TAG + name for name in ("str", "int", "float", "bool", "map", "seq"))}
_NULLS = {"", "~", "null", "Null", "NULL"}
_TYPED = {_TAG + name for name in ("int", "float", "bool")}
_SLIPS = {
    "\t": "a tab, and YAML is indented with spaces",
    "\N{NO-BREAK SPACE}": "a no-break space",
    "```": "a Markdown fence",
}
_RESOLVER = yaml.resolver.Resolver()
_CONSTRUCTOR = yaml.constructor.SafeConstructor()


class Quoted(str):
    """A scalar that every YAML reader takes as text."""

    __slots__ = ()


def read_yaml(document: Document) -> Tree:
    """Raises `Refused`. The data is None for a file with nothing in it."""
    try:
        return Tree(document.name, _Reader(document).stream())
    except yaml.MarkedYAMLError as error:
        mark, start = error.problem_mark, error.context_mark
        message = f"not valid YAML: {error.problem}"
        if error.context and start:
            message += f" ({error.context} at line {start.line + 1})"
        if mark:
            message += _likely_cause(document.text, mark.line)
        raise refusal(document.name, mark.line + 1 if mark else None, "syntax", message) from None
    except yaml.reader.ReaderError as error:
        line = document.text.encode().count(b"\n", 0, error.position) + 1
        message = f"not valid YAML: {error.reason} (character {error.character:#04x})"
        raise refusal(document.name, line, "syntax", message) from None
    except UnicodeError as error:
        raise refusal(document.name, None, "syntax", f"not valid text: {error}") from None


def _likely_cause(text: str, index: int) -> str:
    # The parser often notices a slip only on the line after it.
    first = max(index - 1, 0)
    for number, line in enumerate(text.split("\n")[first : index + 1], first + 1):
        for slip, name in _SLIPS.items():
            if slip in line:
                return f"; line {number} has {name}"
    return ""


def typed(node: Any) -> Any:
    """The values that an ordinary YAML 1.1 reader sees, as far as JSON can hold them."""
    if isinstance(node, dict):
        return {str(key): typed(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [typed(item) for item in node]
    if isinstance(node, Quoted):
        return str(node)
    if not isinstance(node, str) or len(node) > _CHARACTERS_PER_VALUE:
        return node
    tag = _RESOLVER.resolve(yaml.ScalarNode, node, (True, False))
    if tag not in _TYPED:
        return node
    try:
        value = _CONSTRUCTOR.yaml_constructors[tag](_CONSTRUCTOR, yaml.ScalarNode(tag, node))
    except ValueError:  # `0x_` looks like a number and is none
        return node
    return value if math.isfinite(value) else node


class _Reader:
    """Builds from the parser's events: its own composer overflows the C stack on deep nesting."""

    def __init__(self, document: Document) -> None:
        self._name = document.name
        self._events = yaml.parse(document.text, _Loader)
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, size and height
        self._values = 0
        self._deepest = 0

    def stream(self) -> Any:
        data = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._node(event, 0)) is not None:
                if data is not None:
                    raise self._refusal(event, "syntax", "a second YAML document starts here")
                data = value
        return data

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                message = f"no anchor &{event.anchor} is complete before this alias"
                raise self._refusal(event, "syntax", message)
            value, size, height = self._anchors[event.anchor]
            self._spend(event, size, depth + height)
            return value
        if event.tag not in _TAGS:
            raise self._refusal(event, "syntax", f"the tag {quote(event.tag)} is not supported")
        if event.anchor is None:
            return self._content(event, depth)
        values, deepest, self._deepest = self._values, self._deepest, depth
        value = self._content(event, depth)
        self._anchors[event.anchor] = (value, self._values - values, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _content(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.ScalarEvent):
            self._spend(event, 1 + len(event.value) // _CHARACTERS_PER_VALUE, depth)
            if event.style or event.tag in ("!", _TAG + "str"):
                return Quoted(event.value)
            return None if event.value in _NULLS else event.value
        self._spend(event, 1, depth)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(depth + 1, in_braces=bool(event.flow_style))
        items = LinedList()
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines[len(items)] = _line(event)
            items.append(self._node(event, depth + 1))
        return items

    def _mapping(self, depth: int, *, in_braces: bool) -> LinedDict:
        mapping = LinedDict()
        merged: list[LinedDict] = []
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._node(event, depth)
            if not isinstance(key, str):
                message = "a key must be text; quote a value that starts with { or ["
                raise self._refusal(event, "syntax", message)
            if key in mapping:
                message = f"{quote(key)} is already set at line {mapping.lines[key]}"
                raise self._refusal(event, "duplicate_key", message)
            value = self._node(next(self._events), depth)
            if key == "<<" and not isinstance(key, Quoted):
                sources = value if isinstance(value, list) else [value]
                if not all(isinstance(source, LinedDict) for source in sources):
                    raise self._refusal(event, "syntax", "<< takes a mapping or a list of them")
                merged += sources
            elif in_braces and value is None and type(key) is str and re.search("[:=]", key):
                # As in {MaxCount:4}. The setting would be lost.
                message = f"{quote(key)} is read as a key without a value; write KEY: VALUE"
                raise self._refusal(event, "syntax", message)
            else:
                mapping[str(key)], mapping.lines[key] = value, _line(event)
        for source in merged:
            for key, value in source.items():
                if key not in mapping:
                    mapping[key], mapping.lines[key] = value, source.lines[key]
        return mapping

    def _spend(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._refusal(event, "too_deep", f"nested more than {MAX_DEPTH} levels deep")
        if self._values > MAX_VALUES:
            message = f"holds more than {MAX_VALUES:,} values, with aliases expanded"
            raise self._refusal(event, "too_large", message)

    def _refusal(self, event: Any, code: str, message: str) -> Refused:
        return refusal(self._name, _line(event), code, message)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
