"""An inventory's files as they were written, for what Ansible's values no longer show."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from slurmroll.documents import MAX_BYTES, refusal

MAX_FILES = 100_000
MAX_TOTAL_BYTES = 8 * MAX_BYTES

_INLINE_VAULT = re.compile(r"\$ANSIBLE_VAULT;[^\s\\]+(?:(?:\s|\\n)+[0-9a-f]+(?![\w:]))+")
_SET = re.compile(r"""^[ \t]*["']?(openhpc_\w+)["']?[ \t]*[:=]""")
_NUMBER = re.compile(
    r"\b(\w++):[ \t]+(?:&\S+[ \t]+)?([1-9]\d{0,9}(?::[0-5]?\d){0,3})[ \t\r]*(?=$|[,}#])", re.M
)


class Sources:
    def __init__(self, inventory: Path) -> None:
        self._inventory = inventory
        self.texts = dict(_texts(inventory))

    def mention(self, word: str) -> bool:
        return any(word in text for text in self.texts.values())

    def vaults(self) -> list[str]:
        """Each encrypted file and each encrypted value."""
        found = (match for text in self.texts.values() for match in _INLINE_VAULT.findall(text))
        return sorted({"\n".join(match.replace("\\n", " ").split()) for match in found})

    @cached_property
    def places(self) -> dict[str, tuple[str, int]]:
        """Of the variables that are set in one place only."""
        found = defaultdict(list)
        for path, text in self.texts.items():
            for number, line in enumerate(text.split("\n"), 1):
                if match := _SET.match(line):
                    found[match[1]].append((os.path.relpath(path, self._inventory), number))
        return {name: places[0] for name, places in found.items() if len(places) == 1}


def numbers_as_written(texts: list[str]) -> dict[int, set[tuple[str, str]]]:
    """Each key and text that YAML reads as that number: `1:00:00` is 3600 to it."""
    found = defaultdict(set)
    for key, text in (match for whole in texts for match in _NUMBER.findall(whole)):
        parts = reversed(text.split(":"))
        found[sum(int(part) * 60**place for place, part in enumerate(parts))].add((key, text))
    return found


def _texts(inventory: Path) -> Iterator[tuple[Path, str]]:
    # Ansible also reads the variables of the folder in which it runs.
    beside = [inventory.parent] * (not inventory.is_dir()) + [Path()]
    roots = [inventory, *(base / name for base in beside for name in ("group_vars", "host_vars"))]
    seen: set[Path] = set()
    room = MAX_TOTAL_BYTES
    while roots:
        path = roots.pop()
        if len(seen) > MAX_FILES:
            raise refusal(str(inventory), None, "too_large", f"holds over {MAX_FILES:,} files")
        with suppress(OSError, RuntimeError):  # Ansible reports those that it needs
            if (real := path.resolve()) in seen:
                continue
            seen.add(real)
            if path.is_dir():
                roots += (item for item in path.iterdir() if not item.name.startswith("."))
            elif path.is_file():
                room -= (size := path.stat().st_size)
                if size > MAX_BYTES or room < 0:
                    message = (
                        f"passes the limit of {MAX_BYTES // 2**20} MiB for a file "
                        f"and {MAX_TOTAL_BYTES // 2**20} MiB for an inventory"
                    )
                    raise refusal(str(path), None, "too_large", message)
                yield path, path.read_text(errors="replace")
