"""Putting a user's text on a Slurm line so that it stays one value."""

import re

# A line that starts with one of these defines something, and takes further keys.
DEFINING_KEYS = ("nodename", "partitionname", "nodeset", "downnodes", "frontendname")

_KEY = re.compile(r"[A-Za-z][A-Za-z0-9_.]*")
_QUOTED = re.compile(r'"[^"]*"')
_FURTHER_SETTING = re.compile(r" [A-Za-z][A-Za-z0-9_.]* *[-*+/]?=")


def key_fault(key: str) -> str | None:
    if key.lower() == "include":
        return "would pull in a file that nothing checks; write its settings here"
    return None if _KEY.fullmatch(key) else "is not a Slurm key, which has only letters and digits"


def value_fault(text: str) -> str | None:
    if not text.isprintable():
        return "holds a line break or another control character"
    if _QUOTED.fullmatch(text):
        return None
    if '"' in text:
        return "holds a double quote, which Slurm allows only around a whole value"
    if _FURTHER_SETTING.search(text):
        return "holds a further setting; give that its own key, or put double quotes in the value"
    return None


def value(text: str) -> str:
    """Slurm's spelling of a text that has no `value_fault`."""
    # After a bare `Key=`, Slurm would take the next pair as the value.
    if (not text or " " in text) and not _QUOTED.fullmatch(text):
        text = f'"{text}"'
    return escaped(text)


def escaped(text: str) -> str:
    return re.sub(r"[\\#]", r"\\\g<0>", text)
