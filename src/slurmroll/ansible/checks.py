"""Faults in an inventory's files that Ansible would take hours over, let pass, or not place."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path

import yaml

from slurmroll.dialects.openhpc.schema import PREFIX
from slurmroll.documents import refusal
from slurmroll.documents.tree import quote
from slurmroll.findings import Finding

MAX_HOSTS = 1_000_000  # from the ranges of one file, in which a host may come many times
MAX_RANGE = 100_000
MAX_DEPTH = 40
MAX_VALUES = 2_000_000

_HOST_PATTERN = re.compile(r"""(?m)^[ \t]*+["']?((?:[\w.-]*+\[\w++:\w++(?::\d++)?\])++)""")
_RANGE = re.compile(r"\[(\w+):(\w+)(?::(\d+))?\]")


def check_files(texts: Mapping[Path, str]) -> list[Finding]:
    """Raises `Refused`. Returns what may be why, should Ansible fail: it need not read them all."""
    suspects = []
    for path, text in texts.items():
        name, is_variables = str(path), bool({"group_vars", "host_vars"}.intersection(path.parts))
        if path.name.lower() == "slurm.conf":
            message = "must be named slurm.conf, and lie at the top of the directory that you give"
            raise refusal(name, None, "unsupported_input", message)
        if not is_variables:
            _check_ranges(name, text)
        is_yaml = path.suffix in (".yml", ".yaml", ".json") or (is_variables and not path.suffix)
        if text.startswith("\ufffd\ufffd") or (text.startswith("\ufeff") and not is_yaml):
            message = "begins with a byte order mark; save it as plain UTF-8"
            suspects.append(Finding(file=name, line=1, code="unreadable", message=message))
        elif is_yaml or not path.suffix:
            try:
                _check_yaml(name, text)
            except yaml.YAMLError as error:
                if is_yaml and isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
                    line, message = error.problem_mark.line + 1, f"not valid YAML: {error.problem}"
                    suspects.append(Finding(file=name, line=line, code="syntax", message=message))
    return suspects


def _check_ranges(name: str, text: str) -> None:
    total = 0
    for match in _HOST_PATTERN.finditer(text):
        hosts = prod(_length(*parts) for parts in _RANGE.findall(match[1])[:20])
        total += hosts
        if hosts > MAX_RANGE or total > MAX_HOSTS:
            message = (
                f"{quote(match[1])} passes the limit of {MAX_RANGE:,} hosts on a line "
                f"and {MAX_HOSTS:,} in a file"
            )
            raise refusal(name, text.count("\n", 0, match.start()) + 1, "too_many_nodes", message)


def _length(first: str, last: str, step: str) -> int:
    if first.isdecimal() and last.isdecimal():
        span = int(last[:30]) - int(first[:30])
    else:
        span = abs(ord(last[0]) - ord(first[0]))
    return max(span, 0) // (int(step[:30] or 1) or 1) + 1


@dataclass
class _Collection:
    anchor: str | None
    values_before: int
    is_ours: bool  # it lies within one of the role's variables
    keys: set[str] | None  # None for a list
    key: str = ""
    items: int = 0


def _check_yaml(name: str, text: str) -> None:
    """From the parser's events, which take no recursion and expand no alias."""
    around = [_Collection(None, 0, is_ours=False, keys=None)]
    sizes: dict[str | None, int] = {}
    values = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        parent, line = around[-1], event.start_mark.line + 1 if event.start_mark else None
        if isinstance(event, yaml.CollectionEndEvent):
            sizes[parent.anchor] = values - around.pop().values_before
        if not isinstance(event, yaml.NodeEvent):
            continue
        if parent.keys is not None and parent.items % 2 == 0:
            parent.key = event.value if isinstance(event, yaml.ScalarEvent) else "<<"
        is_ours = parent.is_ours or parent.key.startswith(PREFIX)
        if parent.keys is not None and parent.items % 2 == 0 and is_ours and parent.key != "<<":
            if parent.key in parent.keys:
                raise refusal(name, line, "duplicate_key", f"{quote(parent.key)} is set twice")
            parent.keys.add(parent.key)
        parent.items += 1
        if isinstance(event, yaml.CollectionStartEvent):
            keys: set[str] | None = set() if isinstance(event, yaml.MappingStartEvent) else None
            around.append(_Collection(event.anchor, values, is_ours, keys))
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(around) > MAX_DEPTH + 1:
            raise refusal(name, line, "too_deep", f"is nested over {MAX_DEPTH} levels deep")
        if values > MAX_VALUES:
            message = f"holds over {MAX_VALUES:,} values with its aliases expanded"
            raise refusal(name, line, "too_large", message)
