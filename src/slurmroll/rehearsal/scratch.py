"""Having Slurm itself judge a candidate."""

import marshal
import sys
from dataclasses import dataclass

from slurmroll.cluster.commands import Runner
from slurmroll.errors import Fault
from slurmroll.findings import Finding
from slurmroll.rehearsal import complaints, sandbox
from slurmroll.rehearsal.candidate import SLURM_CONF, Candidate
from slurmroll.rehearsal.disarm import disarm
from slurmroll.site.model import Site

_SECONDS_TO_REPORT = 5


@dataclass(frozen=True, slots=True)
class Trial:
    findings: list[Finding]
    no_sandbox: str = ""  # why only a client has read the files, and no controller


def try_out(candidate: Candidate, live: Candidate, site: Site, runner: Runner) -> Trial:
    files = disarm(candidate, live)
    slurmctld, scontrol = (
        str(site.slurm.sbin_dir / "slurmctld"),
        str(site.slurm.bin_dir / "scontrol"),
    )
    patience = site.timing.controller_start
    result = runner.run(
        [sys.executable, "-I", "-S", sandbox.__file__],
        stdin=marshal.dumps((files, [slurmctld, "-D"], [scontrol, "ping"], patience)),
        timeout=patience + _SECONDS_TO_REPORT,
    )
    if not result.ok:
        raise result.fault(Fault, "rehearsal_failed", f"the rehearsal could not run {slurmctld}")
    verdict, _, log = result.stdout.partition("\n")
    if verdict == sandbox.NO_SANDBOX:
        # A client starts nothing and contacts nobody for this, but it parses every key.
        parsed = runner.run(
            [scontrol, "show", "hostnames", "x"],
            env={"SLURM_CONF": "/dev/stdin"},
            stdin=files[SLURM_CONF],
        )
        ending = None if parsed.ok else "Slurm cannot read it"
        return Trial(complaints.findings(parsed.stderr, candidate, ending), log.strip())
    endings = {
        sandbox.ANSWERED: None,
        sandbox.EXITED: "a scratch slurmctld exited",
        sandbox.STALLED: f"a scratch slurmctld did not answer within {patience:g} s",
    }
    return Trial(complaints.findings(log, candidate, endings[verdict]))
