"""Writing Slurm's lines from the role's mappings."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from slurmroll.slurm import hostlist

OMIT = "omit"

# For these, YAML's false was written as OFF.
_SWITCHED_OFF = {"preemptmode", "autodetect", "cpubind"}
# The role has no other way to add such a line than as one long value.
_WHOLE_LINES = {"nodename", "partitionname", "nodeset", "downnodes", "frontendname"}
_ONE_VALUE = re.compile(r'"[^"]*"|[^"\s]\S*', re.ASCII)


def merged(*layers: Mapping[str, str | None]) -> dict[str, str]:
    """A later value takes an earlier one's place, whatever the key's case. `omit` removes it."""
    by_key = {key.lower(): (key, value) for layer in layers for key, value in layer.items()}
    return {key: value for key, value in by_key.values() if value is not None and value != OMIT}


def value_of(settings: Mapping[str, str], key: str) -> str | None:
    return next((value for name, value in settings.items() if name.lower() == key.lower()), None)


def written(key: str, value: str) -> str:
    """As given, unless Slurm would misread it."""
    if value == "NO" and key.lower() in _SWITCHED_OFF:
        return "OFF"
    value = re.sub(
        r"(?s)\\.|[#\\]", lambda m: m[0] if len(m[0]) == 2 else f"\\{m[0]}", value.strip()
    )
    return value if _stands_alone(key, value) else f'"{value}"'


def check_writable(key: str, value: str) -> None:
    if '"' in value and not _stands_alone(key, value.strip()):
        raise ValueError(f"{key} needs quotes and holds one, which Slurm has no way to write")


def _stands_alone(key: str, value: str) -> bool:
    return bool(_ONE_VALUE.fullmatch(value) or (value and key.lower() in _WHOLE_LINES))


def pairs(settings: Mapping[str, str]) -> list[str]:
    return [f"{key}={written(key, value)}" for key, value in settings.items()]


def line(*layers: Mapping[str, str | None]) -> str:
    return " ".join(pairs(merged(*layers)))


def host_lists(names: Iterable[str]) -> list[str]:
    """One for each stem, in the order and with the brackets that the role's files have."""
    by_stem: defaultdict[str, list[str]] = defaultdict(list)
    others: list[str] = []
    for name in names:
        stem = name.rstrip("0123456789")
        (by_stem[stem] if stem and stem != name else others).append(name)
    return [
        hostlist.fold(same) if len(same) > 1 else f"{stem}[{same[0].removeprefix(stem)}]"
        for stem, same in by_stem.items()
    ] + others
