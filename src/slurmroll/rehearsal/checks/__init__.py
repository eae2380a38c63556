"""What a scratch controller misses, or is not shown. These read files and run nothing."""

from slurmroll.findings import Finding
from slurmroll.rehearsal.candidate import Candidate
from slurmroll.rehearsal.checks import cgroup, controller, gres, plugins, programs
from slurmroll.site.model import Site


def check_files(candidate: Candidate, live: Candidate, site: Site) -> list[Finding]:
    return [
        *(finding for found in candidate.unreadable.values() for finding in found),
        *controller.check(candidate, live),
        *plugins.check(candidate, site),
        *plugins.check_scheduler_parameters(candidate, live, site),
        *programs.check(candidate, site),
        *gres.check(candidate),
        *cgroup.check(candidate),
    ]
