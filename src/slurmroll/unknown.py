"""The errors for names that name nothing."""

from collections.abc import Sequence

from slurmroll.errors import Refused


def unknown_update(any_id: str) -> Refused:
    return Refused("unknown_update", f"there is no update {any_id!r}; see: slurmroll list")


def unknown_cluster(name: str, known: Sequence[str]) -> Refused:
    names = ", ".join(known[:20]) or "none"
    return Refused("unknown_cluster", f"no cluster is named {name}; known: {names}")
