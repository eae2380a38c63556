"""What a scratch controller misses, or is not shown. These read files and run nothing."""

from collections.abc import Iterator

from slurmroll.findings import Finding
from slurmroll.rehearsal.candidate import SLURM_CONF, Candidate, is_record, settings_of
from slurmroll.rehearsal.checks import cgroup, controller, gres, plugins, programs
from slurmroll.site.model import Site


def check_files(candidate: Candidate, live: Candidate, site: Site) -> list[Finding]:
    return [
        *(finding for found in candidate.unreadable.values() for finding in found),
        *_crowded_lines(candidate),
        *controller.check(candidate, live),
        *plugins.check(candidate, site),
        *plugins.check_scheduler_parameters(candidate, live, site),
        *programs.check(candidate, site),
        *gres.check(candidate),
        *cgroup.check(candidate),
    ]


def _crowded_lines(candidate: Candidate) -> Iterator[Finding]:
    """Slurm rejects these, but may be shown just one of the two settings."""
    for line in candidate.files[SLURM_CONF]:
        if len(line.pairs) > 1 and not is_record(line):
            yield settings_of(line)[1].finding("slurm_syntax", "needs a line of its own")
