"""Slurm's real commands behind a door that a test can shut, to make a lab's update fail or hang."""

import shlex
from pathlib import Path

from tests.support.lab import eventually

_COMMANDS = ("sacctmgr", "scancel", "sinfo", "squeue")


class Sabotage:
    """Give `bin_dir` to the worker as its Slurm's."""

    def __init__(self, directory):
        self.bin_dir = Path(directory) / "bin"
        self.bin_dir.mkdir()
        self._script, self._reached = self.bin_dir / "instead", self.bin_dir / "reached"
        for name in _COMMANDS:
            (self.bin_dir / name).symlink_to(f"/usr/bin/{name}")
        script, reached = shlex.quote(str(self._script)), shlex.quote(str(self._reached))
        scontrol = self.bin_dir / "scontrol"
        scontrol.write_text(
            f'#!/bin/sh\nif [ "$1" = reconfigure ] && [ -e {script} ]; then\n'
            f"  echo $$ >>{reached}; . {script}\nfi\n"
            'exec /usr/bin/scontrol "$@"\n'
        )
        scontrol.chmod(0o755)

    def before_reconfigure(self, shell, *, once=False):
        self._reached.unlink(missing_ok=True)
        self._script.write_text(f"rm {shlex.quote(str(self._script))}; {shell}" if once else shell)

    def fail_reconfigure(self, *, once=False):
        self.before_reconfigure("echo 'scontrol: error: Access denied' >&2; exit 1", once=once)

    def hold_reconfigure(self):
        """Until `mend`."""
        self.before_reconfigure(
            f"while [ -e {shlex.quote(str(self._script))} ]; do sleep 0.02; done"
        )

    def mend(self):
        self._script.unlink(missing_ok=True)

    def times_reached(self):
        return len(self._reached.read_text().split()) if self._reached.exists() else 0

    def await_reached(self):
        eventually(self.times_reached)
