"""How much one token may ask at a time, so that a caller gone wild holds up no other."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from slurmroll.errors import Unreachable

BURST_SECONDS = 10  # of its rate, which a token that was quiet may spend at once
MOST_OPEN = 1000
MOST_OPEN_IN_ALL = 4000  # each holds one of Redis's 10,000 connections, which workers need too
MOST_LARGE = 4
LARGE_BODY = 2**20


@dataclass
class _Use:
    spent: float = 0
    at: float = field(default_factory=time.monotonic)
    open: int = 0
    large: int = 0


class Limits:
    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._uses: defaultdict[str, _Use] = defaultdict(_Use)
        self._open = 0
        self._lock = threading.Lock()

    @contextmanager
    def admitting(self, name: str, *, large: bool = False) -> Iterator[None]:
        """Holds one request of the token `name`, or refuses it."""
        token = f"the token {name}"
        with self._lock:
            use, now = self._uses[name], time.monotonic()
            use.spent, use.at = max(0, use.spent - (now - use.at) * self._rate), now
            if use.spent + 1 > self._rate * BURST_SECONDS:
                raise _too_busy(f"{token} sends more than {self._rate:,} requests a second")
            if use.open >= MOST_OPEN:
                raise _too_busy(f"{token} has {MOST_OPEN:,} requests open")
            if self._open >= MOST_OPEN_IN_ALL:
                raise _too_busy(f"the API has {MOST_OPEN_IN_ALL:,} requests open")
            if large and use.large >= MOST_LARGE:
                raise _too_busy(f"{token} has {MOST_LARGE} large requests open")
            use.spent, use.open, use.large = use.spent + 1, use.open + 1, use.large + large
            self._open += 1
        try:
            yield
        finally:
            with self._lock:
                use.open, use.large = use.open - 1, use.large - large
                self._open -= 1


def _too_busy(why: str) -> Unreachable:
    return Unreachable("too_busy", f"{why}; nothing was done, so send it again")
