"""The syntax that slurm.conf, gres.conf and their like share."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from slurmroll.errors import Refused
from slurmroll.findings import Finding

Reader = Callable[[str], str | None]
Version = Callable[[], tuple[int, int]]

MAX_INCLUDE_DEPTH = 16
MAX_INCLUDES = 10_000
# With each include counted as often as it is read.
MAX_CHARACTERS = 32 * 2**20
MAX_LINES_AND_KEYS = 1_000_000
MAX_FAULTS = 200

_PATH_MAX = 4096
_SPACE = " \t\n\r\v\f"  # to Slurm, a no-break space is part of a word
_BEFORE_COMMENT = re.compile(r"(?:[^#\\]+|\\.?)*+")
_ESCAPE = re.compile(r"\\(.)")
_INCLUDE = re.compile(r"include\s+(\S+)", re.IGNORECASE | re.ASCII)
_PAIR = re.compile(r'\s*([A-Za-z0-9_.]+)\s*([-*+/]?)=\s*(?:"([^"]*)"(?=\s|$)|(\S+))', re.ASCII)


@dataclass(frozen=True, slots=True)
class Line:
    path: str
    number: int
    pairs: tuple[tuple[str, str], ...]  # keys as written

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
    lines: list[Line] = []
    paths: list[str] = []
    characters = lines_and_keys = 0
    cluster_name = "%c"

    def locate(name: str, includer: str) -> str:
        old, new = (
            posixpath.normpath(posixpath.join(posixpath.dirname(file), name))
            for file in (includer, top)
        )
        if old == new:
            return new
        return new if (version() > (22, 5) if version else read(new) is not None) else old

    def visit(path: str, text: str, depth: int) -> None:
        nonlocal characters, lines_and_keys
        characters += len(text)
        lines_and_keys += text.count("\n") + text.count("=")
        if characters > MAX_CHARACTERS or lines_and_keys > MAX_LINES_AND_KEYS:
            limits = f"{MAX_CHARACTERS // 2**20} MiB, or {MAX_LINES_AND_KEYS:,} lines and keys"
            raise _refusal("too_large", f"has over {limits}, with its includes", top, None)
        paths.append(path)
        for number, line in logical_lines(text):
            try:
                visit_line(path, number, line, depth)
            except Refused as refused:
                # A limit ends the reading, since going on could take exponential time.
                if faults is None or refused.code in ("include_loop", "too_large", "too_many"):
                    raise
                if len(faults) >= MAX_FAULTS:
                    message = f"has over {MAX_FAULTS} errors, and was read no further"
                    raise _refusal("too_many", message, path, number) from None
                faults.extend(refused.findings)

    def visit_line(path: str, number: int, line: str, depth: int) -> None:
        nonlocal cluster_name
        match = _INCLUDE.fullmatch(line)
        if match is None:
            lines.append(Line(path, number, _pairs(line, path, number)))
            for key, text in lines[-1].pairs:
                if key.lower() == "clustername":
                    cluster_name = text.lower()
            return
        included = locate(match[1][:_PATH_MAX].replace("%c", cluster_name[:_PATH_MAX]), path)
        if depth >= MAX_INCLUDE_DEPTH:
            message = f"{included} includes itself, or lies over {MAX_INCLUDE_DEPTH} includes deep"
            raise _refusal("include_loop", message, path, number)
        if len(paths) >= MAX_INCLUDES:
            raise _refusal("include_loop", f"over {MAX_INCLUDES:,} includes", path, number)
        if (content := read(included)) is None:
            raise _refusal("include_missing", f"{included} does not exist", path, number)
        visit(included, content, depth + 1)

    content = read(top)
    if content is None:
        raise _refusal("slurm_conf_missing", "does not exist", top, None)
    visit(top, content, 0)
    return lines, paths


def format_pairs(pairs: Iterable[tuple[str, str]]) -> str:
    """One line that reads back as these pairs."""
    # A value with a quote in it was read without quotes, so it holds no space.
    line = " ".join(f"{key}={text}" if '"' in text else f'{key}="{text}"' for key, text in pairs)
    return line.replace("\\", "\\\\").replace("#", "\\#")


def _pairs(line: str, path: str, number: int) -> tuple[tuple[str, str], ...]:
    if "\0" in line:  # Slurm would stop reading there
        raise _refusal("slurm_syntax", "the line holds a NUL character", path, number)
    pairs: list[tuple[str, str]] = []
    position = 0
    while position < len(line):
        match = _PAIR.match(line, position)
        if not match and pairs and pairs[-1][0].lower().endswith("pass"):
            # What follows is likely the rest of the password, so it is not shown.
            message = f"text follows the value of {pairs[-1][0]}; put one with spaces in quotes"
            raise _refusal("slurm_syntax", message, path, number)
        if not match:
            word = line[position:].strip(_SPACE).partition(" ")[0][:80]
            raise _refusal("slurm_syntax", f"expected Key=Value, found {word!r}", path, number)
        pairs.append((match[1], match[4] if match[3] is None else match[3]))
        position = match.end()
    return tuple(pairs)


def _refusal(code: str, message: str, path: str, number: int | None) -> Refused:
    return Refused.because([Finding(code=code, message=message, file=path, line=number)])
