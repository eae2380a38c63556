"""munged, which reads its key only when it starts."""

from hashlib import sha256
from pathlib import Path

from slurmroll.simulator.daemon import Daemon

_KEY_SIZES = range(32, 1025)


class Munge(Daemon):
    def __init__(self, key_file: Path) -> None:
        super().__init__()
        self._key_file = key_file
        self._digest = b""

    def runs_with(self, key: bytes) -> bool:
        return self.state == "running" and self._digest == sha256(key).digest()

    def start_at_once(self) -> None:
        """As if it had been running for long, so even if its key has gone since."""
        self.start()
        self.state = "running"

    def _began(self) -> None:
        try:
            key = self._key_file.read_bytes()
        except OSError as error:
            self.die(f"munged: Error: cannot read {self._key_file}: {error.strerror}")
            return
        self._digest = sha256(key).digest()
        if len(key) not in _KEY_SIZES:
            self.die("munged: Error: the key must have 32 to 1024 bytes")

    def _ended(self, cleanly: bool) -> None:
        self._digest = b""
