"""All printing. Every line is escaped here, so no one's text can steer the terminal."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import click

Json = dict[str, Any]
# As rich spells them.
Tone = Literal["", "bold", "dim", "green", "yellow", "red", "cyan", "bold red"]

INDENT = "  "
_NARROWEST_COLUMN = 30


class Line(NamedTuple):
    text: str = ""
    tone: Tone = ""
    last_column: int = 0  # where it starts, in a table's row


def escaped(text: str) -> str:
    """With control characters, line breaks among them, written out as in Python."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in text)


def block(text: str, tone: Tone = "") -> list[Line]:
    return [Line(line.removesuffix("\r"), tone) for line in text.rstrip("\n").split("\n")]


def indented(lines: Iterable[Line]) -> list[Line]:
    return [
        Line(INDENT + text, tone, column and column + len(INDENT)) for text, tone, column in lines
    ]


def section(title: str, lines: Iterable[Line]) -> list[Line]:
    """Nothing at all if there are no lines."""
    body = indented(lines)
    return [Line(), Line(title, "bold"), *body] if body else []


def table(rows: Iterable[tuple[Sequence[object], Tone]]) -> Iterator[Line]:
    cells = [([escaped(str(cell)) for cell in row], tone) for row, tone in rows]
    widths = [max(map(len, column)) for column in zip(*(row for row, _ in cells), strict=True)]
    last_column = sum(width + len(INDENT) for width in widths[:-1])
    for row, tone in cells:
        yield Line(INDENT.join(map(str.ljust, row, widths)).rstrip(), tone, last_column)


def fitted(lines: Iterable[Line]) -> Iterator[Line]:
    """For a terminal: a table's last column wraps within itself."""
    width = shutil.get_terminal_size().columns
    for line in lines:
        text, tone, column = line
        if not column or len(text) <= width or width - column < _NARROWEST_COLUMN:
            yield line
            continue
        # Paths and host lists stay whole, so that they can be copied.
        parts = textwrap.wrap(
            text[column:], width - column, break_long_words=False, break_on_hyphens=False
        )
        for index, part in enumerate(parts or [""]):
            yield Line((" " * column if index else text[:column]) + part, tone)


def emit(lines: Iterable[Line], *, err: bool = False) -> None:
    coloured = False
    if is_terminal(err=err):
        lines, coloured = fitted(lines), not os.environ.get("NO_COLOR")
    texts = [_styled(line) if coloured else escaped(line.text) for line in lines]
    if texts:
        click.echo("\n".join(texts), err=err)


def emit_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def report(value: object, lines: Iterable[Line], as_json: bool) -> None:
    if as_json:
        emit_json(value)
    else:
        emit(lines)


def emit_verbatim(text: str) -> None:
    """Exactly these characters into a file or a pipe, and escaped on a terminal."""
    if is_terminal():
        emit(block(text))
    else:
        click.echo(text.encode(), nl=False)


def is_terminal(*, err: bool = False) -> bool:
    return (sys.stderr if err else sys.stdout).isatty()


def _styled(line: Line) -> str:
    words = line.tone.split()
    colour = next((word for word in words if word not in ("bold", "dim")), None)
    bold, dim = "bold" in words or None, "dim" in words or None
    return click.style(escaped(line.text), fg=colour, bold=bold, dim=dim, reset=bool(words))
