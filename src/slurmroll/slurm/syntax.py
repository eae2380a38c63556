"""The syntax that slurm.conf, gres.conf and their like share."""

import posixpath
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from slurmroll.errors import Refused
from slurmroll.findings import Finding

Reader = Callable[[str], str | None]
Pairs = tuple[tuple[str, str], ...]
Version = Callable[[], tuple[int, int]]

MAX_INCLUDE_DEPTH = 16
MAX_INCLUDES = 10_000
# With each include counted as often as it is read.
MAX_CHARACTERS = 32 * 2**20
MAX_LINES_AND_KEYS = 1_000_000
MAX_FAULTS = 200

_PATH_MAX = 4096
_WORTH_KEEPING = 50_000  # characters
_SPACE = " \t\n\r\v\f"  # to Slurm, a no-break space is part of a word
_BEFORE_COMMENT = re.compile(r"(?:[^#\\]+|\\.?)*+")
_ESCAPE = re.compile(r"\\(.)")
_INCLUDE = re.compile(r"include\s+(\S+)", re.IGNORECASE | re.ASCII)
_PAIR = re.compile(r'\s*([A-Za-z0-9_.]+)\s*([-*+/]?)=\s*(?:"([^"]*)"(?=\s|$)|(\S+))', re.ASCII)


@dataclass(frozen=True, slots=True)
class Line:
    path: str
    number: int
    pairs: Pairs  # keys as written

    @property
    def kind(self) -> str:
        return self.pairs[0][0].lower()

    def refusal(self, code: str, message: str) -> Refused:
        return _refusal(code, message, self.path, self.number)


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines with continuations joined and without comments, each with its first line number."""
    start, joined = 0, ""
    for number, physical in enumerate([*text.split("\n"), ""], 1):
        start = start or number
        match = _BEFORE_COMMENT.match(physical)
        code = match[0].rstrip(_SPACE) if match else ""
        if (len(code) - len(code.rstrip("\\"))) % 2:
            joined += code[:-1]
            continue
        if line := _ESCAPE.sub(r"\1", joined + code).strip(_SPACE):
            yield start, line
        start, joined = 0, ""


def read_lines(
    top: str, read: Reader, version: Version | None = None, faults: list[Finding] | None = None
) -> tuple[list[Line], list[str]]:
    """The lines of a file with its includes in place, and the path of every file read.

    `version` is called only for an include that versions of Slurm look for in different places.
    Without it, both are tried. With `faults`, bad lines are noted there and passed over.
    """
    content = read(top)
    if content is None:
        raise _refusal("slurm_conf_missing", "does not exist", top, None)
    reading = _Reading(top, read, version, faults)
    reading.visit(top, content, 0)
    return reading.lines, reading.paths


class _Include(NamedTuple):
    number: int
    name: str


class _BadLine(NamedTuple):
    number: int
    message: str


class _Reading:
    def __init__(
        self, top: str, read: Reader, version: Version | None, faults: list[Finding] | None
    ) -> None:
        self._top, self._read, self._version, self._faults = top, read, version, faults
        self.lines: list[Line] = []
        self.paths: list[str] = []
        self._characters = self._lines_and_keys = 0
        self._cluster_name = "%c"

    def visit(self, path: str, text: str, depth: int) -> None:
        self._characters += len(text)
        self._lines_and_keys += text.count("\n") + text.count("=")
        if self._characters > MAX_CHARACTERS or self._lines_and_keys > MAX_LINES_AND_KEYS:
            limits = f"{MAX_CHARACTERS // 2**20} MiB, or {MAX_LINES_AND_KEYS:,} lines and keys"
            raise _refusal("too_large", f"has over {limits}, with its includes", self._top, None)
        self.paths.append(path)
        parse = _parse_once if len(text) > _WORTH_KEEPING else _parse
        for item in parse(path, text):
            if isinstance(item, Line):
                self.lines.append(item)
                for key, value in item.pairs:
                    if key.lower() == "clustername":
                        self._cluster_name = value.lower()
            elif isinstance(item, _Include):
                self._include(path, item, depth)
            else:
                self._fault("slurm_syntax", item.message, path, item.number)

    def _include(self, path: str, include: _Include, depth: int) -> None:
        # A limit ends the reading, since going on could take exponential time.
        name = include.name[:_PATH_MAX].replace("%c", self._cluster_name[:_PATH_MAX])
        included, number = self._locate(name, path), include.number
        if depth >= MAX_INCLUDE_DEPTH:
            message = f"{included} includes itself, or lies over {MAX_INCLUDE_DEPTH} includes deep"
            raise _refusal("include_loop", message, path, number)
        if len(self.paths) >= MAX_INCLUDES:
            raise _refusal("include_loop", f"over {MAX_INCLUDES:,} includes", path, number)
        if (content := self._read(included)) is None:
            self._fault("include_missing", f"{included} does not exist", path, number)
        else:
            self.visit(included, content, depth + 1)

    def _locate(self, name: str, includer: str) -> str:
        old, new = (
            posixpath.normpath(posixpath.join(posixpath.dirname(file), name))
            for file in (includer, self._top)
        )
        if old == new:
            return new
        is_new = self._version() > (22, 5) if self._version else self._read(new) is not None
        return new if is_new else old

    def _fault(self, code: str, message: str, path: str, number: int) -> None:
        if self._faults is None:
            raise _refusal(code, message, path, number)
        if len(self._faults) >= MAX_FAULTS:
            message = f"has over {MAX_FAULTS} errors, and was read no further"
            raise _refusal("too_many", message, path, number)
        self._faults += _refusal(code, message, path, number).findings


def _parse(path: str, text: str) -> Iterator[Line | _Include | _BadLine]:
    shared: dict[tuple[str, str], tuple[str, str]] = {}  # node lines repeat most of their pairs
    faults = 0
    for number, line in logical_lines(text):
        if match := _INCLUDE.fullmatch(line):
            yield _Include(number, match[1])
            continue
        try:
            pairs = tuple([shared.setdefault(pair, pair) for pair in _pairs(line)])
        except ValueError as error:
            yield _BadLine(number, str(error))
            if (faults := faults + 1) > MAX_FAULTS:
                return
        else:
            yield Line(path, number, pairs)


@lru_cache(maxsize=2)
def _parse_once(path: str, text: str) -> tuple[Line | _Include | _BadLine, ...]:
    """An update reads a file's old and new text a dozen times."""
    return tuple(_parse(path, text))


def format_pairs(pairs: Iterable[tuple[str, str]]) -> str:
    """One line that reads back as these pairs."""
    # A value with a quote in it was read without quotes, so it holds no space.
    line = " ".join(f"{key}={text}" if '"' in text else f'{key}="{text}"' for key, text in pairs)
    return line.replace("\\", "\\\\").replace("#", "\\#")


def _pairs(line: str) -> list[tuple[str, str]]:
    if "\0" in line:  # Slurm would stop reading there
        raise ValueError("the line holds a NUL character")
    pairs: list[tuple[str, str]] = []
    position = 0
    while position < len(line):
        match = _PAIR.match(line, position)
        if not match and pairs and (key := pairs[-1][0]).lower().endswith("pass"):
            # What follows is likely the rest of the password, so it is not shown.
            raise ValueError(f"text follows the value of {key}; put one with spaces in quotes")
        if not match:
            word = line[position:].strip(_SPACE).partition(" ")[0][:80]
            raise ValueError(f"expected Key=Value, found {word!r}")
        pairs.append((sys.intern(match[1]), match[4] if match[3] is None else match[3]))
        position = match.end()
    return pairs


def _refusal(code: str, message: str, path: str, number: int | None) -> Refused:
    return Refused.because([Finding(code=code, message=message, file=path, line=number)])
