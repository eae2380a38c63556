"""Bringing one systemd unit to where it runs the files on disk."""

import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from slurmroll.cluster.commands import Runner
from slurmroll.cluster.files import LocalFiles
from slurmroll.cluster.interface import FileState, content_of
from slurmroll.cluster.systemd import SystemdService
from slurmroll.errors import Fault

# Longer than the worker may take to stop.
RUNNER = Runner(timeout=240)

_UNITS = Path("/etc/systemd/system")
_START_TIMEOUT = 60


class Unit:
    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.path = _UNITS / name
        self._text = text

    def write(self) -> bool:
        """False if it was there already."""
        files = LocalFiles()
        if content_of(files.read(str(self.path))) == self._text:
            return False
        if self.path.is_symlink():
            raise Fault("unit_linked", f"{self.path} is masked or a link: remove it first")
        files.write(str(self.path), FileState(self._text, None, None, 0o644))
        return True

    def is_enabled(self) -> bool:
        return self._shown("UnitFileState") == "enabled"

    def is_active(self) -> bool:
        return self._shown("ActiveState") == "active"

    def enable(self) -> None:
        systemctl("enable", self.name)

    def is_older_than(self, files: Iterable[Path]) -> bool:
        """Not "did this run change one?": a restart may be owed by pip, an edit or a crash."""
        since_boot = int(self._shown("InactiveExitTimestampMonotonic")) / 1e6
        started = time.time() - time.monotonic() + since_boot
        return any(file.exists() and file.stat().st_ctime > started for file in (self.path, *files))

    def restart(self, answers: Callable[[], bool]) -> None:
        """Also starts it. Raises `Fault`, with its last words, unless it comes to answer."""
        result = RUNNER.run(["systemctl", "restart", self.name])
        deadline = time.monotonic() + _START_TIMEOUT
        while result.ok and self.is_active() and time.monotonic() < deadline:
            if answers():
                return
            time.sleep(0.1)
        output = SystemdService(self.name, RUNNER).recent_output() or result.output
        message = f"{self.name} did not start; see: journalctl -u {self.name}"
        raise Fault("unit_failed", message, output=output)

    def _shown(self, name: str) -> str:
        return re.sub(r"^\w+=", "", systemctl("show", f"--property={name}", self.name)).strip()


def systemctl(*args: str) -> str:
    result = RUNNER.run(["systemctl", *args])
    if not result.ok:
        raise result.fault(Fault, "service_refused")
    return result.stdout
