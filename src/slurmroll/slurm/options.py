"""A daemon's options in a sysconfig file: `SLURMD_OPTIONS='-v --conf-server head'`."""

import re

_VALUE = r"""(?:"[^"]*"|'[^']*'|[^\s"'])+"""


def with_option(text: str, ours: str, option: str) -> str:
    """`text`, with this option as the one-line file `ours` has it. Nothing else changes."""
    key = ours.partition("=")[0]
    wanted = option_value(ours, key, option)
    if option_value(text, key, option) == wanted:
        return text
    if (line := _last_assignment(text, key)) is None:
        return text + "\n" * bool(text and not text.endswith("\n")) + ours
    quote, options = _unquoted(line[1])
    options = " ".join(filter(None, [_option(option).sub("", options).strip(), option, wanted]))
    return f"{text[: line.start(1)]}{quote}{options}{quote}{text[line.end(1) :]}"


def option_value(text: str, key: str, option: str) -> str | None:
    line = _last_assignment(text, key)
    values = _option(option).findall(_unquoted(line[1])[1]) if line else []
    return values[-1].strip("\"'") if values else None


def _last_assignment(text: str, key: str) -> re.Match[str] | None:
    value = r"""("[^"]*"|'[^']*'|[^\r\n]*)"""
    pattern = rf"(?m)^[ \t]*(?:export[ \t]+)?{re.escape(key)}[ \t]*=[ \t]*{value}"
    return next(reversed(list(re.finditer(pattern, text))), None)


def _unquoted(value: str) -> tuple[str, str]:
    if len(value) > 1 and value[0] == value[-1] in "\"'":
        return value[0], value[1:-1]
    return '"', value


def _option(option: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|\s+){re.escape(option)}(?:=|\s+)({_VALUE})")
