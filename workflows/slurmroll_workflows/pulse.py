"""The worker's sign of life, for systemd's watchdog and for `slurmroll recover`."""

import math
import os
import socket
import time
from contextlib import AbstractContextManager, suppress

from slurmroll.journal.lock import Lock
from slurmroll.site.model import Site

SILENCE = 10.0  # after which a worker that still holds its lock counts as frozen


class Pulse:
    def __init__(self, site: Site) -> None:
        self._path = site.state_dir / "pulse"
        self._lock = Lock(site.state_dir / "worker.lock")

    def as_the_only_worker(self) -> AbstractContextManager[None]:
        """Raises `Busy` if another worker uses this state directory."""
        # The wait is for the pool of a killed worker, which dies a moment after it.
        return self._lock.hold(wait=5, limit=math.inf, inheritable=False)

    def beat(self) -> None:
        with suppress(OSError):
            self._path.touch()
        if address := os.environ.get("NOTIFY_SOCKET"):
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                abstract = address.startswith("@")
                systemd.sendto(b"READY=1\nWATCHDOG=1", f"\0{address[1:]}" if abstract else address)

    def is_recent(self) -> bool:
        """True a little beyond a worker's death, which gives its supervisor time to restart it."""
        try:
            return abs(time.time() - self._path.stat().st_mtime) < SILENCE
        except FileNotFoundError:
            return False

    def is_beating(self) -> bool:
        # Not whether the lock is held: the pool of a killed worker holds it a moment longer.
        return self._lock.holder_is_alive() and self.is_recent()
