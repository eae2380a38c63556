"""Who keeps a mount busy."""

import re
from contextlib import suppress

from slurmroll.cluster.commands import Runner
from slurmroll.errors import Fault

_MOST_NAMED = 10
_PATIENCE = 10


def processes_using(directory: str, runner: Runner) -> list[str]:
    """Such as "alice (vim, pid 7)". Arguments are left out, since they can hold secrets."""
    with suppress(Fault):
        found = runner.run(["fuser", "--mount", directory], timeout=_PATIENCE).stdout
        if pids := re.findall(r"\d+", found):
            listing = ["ps", "-o", "user:32=,pid=,comm=", "-p", ",".join(pids[:_MOST_NAMED])]
            rows = re.findall(r"(?m)^\s*(\S+)\s+(\d+) (.*)$", runner.run(listing).stdout)
            named = [f"{user} ({program}, pid {pid})" for user, pid, program in rows]
            more = len(pids) - _MOST_NAMED
            return [*named, f"{more} more processes"] if more > 0 else named
    return []
