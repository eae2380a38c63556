"""What a managed file should hold, given what is on disk, and how to show the difference."""

import difflib
import hashlib
import json
import re
from collections.abc import Callable, Iterable

from slurmroll.revision import ManagedFile
from slurmroll.slurm.options import option_value, with_option
from slurmroll.slurm.syntax import logical_lines
from slurmroll.updates.status import storable

MAX_DIFF_LINES = 400
PASSWORD_KEY = "StoragePass"

_SECRET = re.compile(r"""(\b\w*Pass["']?\s*[=:]\s*)(?:"(?:[^"\\\n]|\\.)*"|.*)""", re.IGNORECASE)


def wanted_content(file: ManagedFile, existing: str | None) -> str:
    if existing is None:
        return file.content
    if file.create_only:
        return existing
    if file.owned_option:
        return with_option(existing, file.content, file.owned_option)
    if file.owned_keys:
        return _with_lines(existing, file.content, file.owned_keys)
    return _with_lines(file.content, existing, file.secret_keys)


def released_content(file: ManagedFile, existing: str | None) -> str | None:
    """What is left of a file that is no longer ours."""
    if existing is not None and file.owned_option:
        return re.sub(rf"""[ \t]*{re.escape(file.owned_option)}[= \t]+[^\s"']+""", "", existing)
    return existing if file.owned_keys or file.create_only else None


def says(file: ManagedFile, content: str) -> bool:
    """Whether `content` needs no change to be this file."""
    wanted = wanted_content(file, content)
    return content == wanted if file.verbatim else same_meaning(file, content, wanted)


def has_password(content: str | None) -> bool:
    line = line_of(content or "", PASSWORD_KEY) or ""
    return line.partition("=")[2].strip(' "') not in ("", "dummy")


def same_meaning(file: ManagedFile, one: str, other: str) -> bool:
    return one == other or _meaning(file, one) == _meaning(file, other)


def fingerprint(file: ManagedFile, content: str) -> str:
    """Changes when someone edits the part of the file that is ours."""
    if file.create_only:
        ours = ""
    elif file.owned_option:
        ours = option_value(content, file.owned_keys[0], file.owned_option) or ""
    elif file.owned_keys:
        ours = "\n".join(line_of(content, key) or "" for key in file.owned_keys)
    else:
        ours = without_secrets(file, content)
    return hashlib.sha256(ours.encode(errors="surrogateescape")).hexdigest()


def without_secrets(file: ManagedFile, content: str) -> str:
    """With the file's own placeholders where the secrets were."""
    return _with_lines(content, file.content, file.secret_keys)


def line_of(content: str, key: str) -> str | None:
    lines = _assignment(key).findall(content)
    return lines[-1] if lines else None


def masked(text: str) -> str:
    return _SECRET.sub(r"\1********", text)


def shown_diff(
    file: ManagedFile, before: str | None, after: str | None, hide: Callable[[str], str]
) -> str:
    if file.syntax == "opaque" and not file.mode & 0o004:
        return "(a secret)"
    text = diff(file.path, before and hide(before), after and hide(after))
    return text or ("(a secret, or line ends)" if file.verbatim and before and after else "")


def diff(path: str, before: str | None, after: str | None) -> str:
    old, new = (masked(text or "").splitlines() for text in (before, after))
    old_name, new_name = ("/dev/null" if text is None else path for text in (before, after))
    lines = list(difflib.unified_diff(old, new, old_name, new_name, lineterm="", n=2))
    if len(lines) > MAX_DIFF_LINES:
        lines[MAX_DIFF_LINES:] = [f"... and {len(lines) - MAX_DIFF_LINES} more lines"]
    return storable("\n".join(lines))


def _assignment(key: str) -> re.Pattern[str]:
    return re.compile(rf"^[ \t]*{re.escape(key)}[ \t]*=[^\r\n]*", re.IGNORECASE | re.MULTILINE)


def _with_lines(text: str, source: str, keys: Iterable[str]) -> str:
    """`text`, with the line of each key as `source` has it."""
    for key in keys:
        if (line := line_of(source, key)) is None:
            continue
        text, replaced = _assignment(key).subn(line.replace("\\", "\\\\"), text)
        if not replaced:
            text = _inserted(text, line, source[: source.index(line)])
    return text


def _inserted(text: str, line: str, before_it: str) -> str:
    """In its INI section if it has one, and else at the end."""
    sections = re.findall(r"^\[.+\]$", before_it, re.MULTILINE)
    if sections and f"{sections[-1]}\n" in text:
        return text.replace(f"{sections[-1]}\n", f"{sections[-1]}\n{line}\n", 1)
    return "\n".join([*filter(None, [text.rstrip("\n")]), *sections[-1:], line, ""])


def _meaning(file: ManagedFile, content: str) -> object:
    if file.syntax == "opaque":
        return content
    if file.syntax == "slurm":
        return [
            [word.replace('"', "") for word in re.findall(r'(?:"[^"]*"|\S)+', line)]
            for _, line in logical_lines(content)
        ]
    if file.syntax == "assignments":
        return [[part.strip() for part in line.split("=", 1)] for line in content.splitlines()]
    try:
        return json.loads(content)
    except ValueError:
        return content
