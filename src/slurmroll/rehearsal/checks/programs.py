"""Programs must exist. Slurm starts without them, then drains nodes or stops saving power."""

import glob
import stat
from collections.abc import Iterator
from pathlib import Path

from slurmroll.findings import Finding
from slurmroll.rehearsal import keys
from slurmroll.rehearsal.candidate import Candidate
from slurmroll.site.model import Site

_MAY_BE_A_PATTERN = {"prolog", "epilog", "prologslurmctld", "epilogslurmctld"}
_MAY_BE_RELATIVE = {"prolog", "epilog"}
_MAY_HAVE_ARGUMENTS = {"rebootprogram"}


def check(candidate: Candidate, site: Site) -> Iterator[Finding]:
    shared = (site.slurm.etc_dir, site.parallelcluster.shared_dir)
    in_effect = candidate.in_effect()
    for setting in candidate.settings():
        name = setting.name
        if name not in keys.CONTROLLER_PROGRAMS | keys.NODE_PROGRAMS or not setting.value:
            continue
        if name not in _MAY_BE_A_PATTERN and setting != in_effect[name]:
            continue
        program = setting.value.partition(" ")[0] if name in _MAY_HAVE_ARGUMENTS else setting.value
        if name in _MAY_BE_RELATIVE and not program.startswith("/") and _finds_relative(candidate):
            program = str(candidate.etc_dir / program)
        # A pattern may match nothing: that is an empty directory of scripts.
        if (
            name in _MAY_BE_A_PATTERN
            and program.startswith("/")
            and glob.escape(program) != program
        ):
            continue
        if program in candidate.staged or not (problem := _problem(program)):
            continue
        seen_by_nodes = any(Path(program).is_relative_to(root) for root in shared)
        if name in keys.NODE_PROGRAMS and program.startswith("/") and not seen_by_nodes:
            message = f"{program} {problem} on the head node; make sure that every node has it"
            yield setting.finding("program_missing", message, "warning")
        else:
            yield setting.finding("program_missing", f"{program} {problem}")


def _finds_relative(candidate: Candidate) -> bool:
    """Beside slurm.conf."""
    return candidate.version() >= (23, 11)


def _problem(program: str) -> str | None:
    if not program.startswith("/"):
        return "is not an absolute path"
    try:
        mode = Path(program).stat().st_mode
    except PermissionError:
        return None
    except OSError:
        return "does not exist"
    return None if stat.S_ISREG(mode) and mode & 0o111 else "is not executable"
