"""How long this cluster's nodes have taken to come back, for forecasts."""

from collections.abc import Sequence

from slurmroll.frozen import Frozen
from slurmroll.journal.journal import Journal

_KEPT = 50


class Experience(Frozen):
    turn_times: tuple[float, ...] = ()


def turn_times(journal: Journal) -> tuple[float, ...]:
    return (journal.read("turn-times", Experience) or Experience()).turn_times


def note(journal: Journal, seconds: Sequence[float]) -> None:
    if seconds:
        journal.write(
            "turn-times", Experience(turn_times=(*turn_times(journal), *seconds)[-_KEPT:])
        )
