"""Having Slurm itself judge a candidate."""

import marshal
import os
import re
import shutil
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass

from slurmroll.cluster.commands import Runner
from slurmroll.errors import Fault
from slurmroll.findings import Finding
from slurmroll.rehearsal import complaints, sandbox
from slurmroll.rehearsal.candidate import SLURM_CONF, Candidate
from slurmroll.rehearsal.disarm import disarm
from slurmroll.site.model import Site

_SECONDS_TO_REPORT = 5
_MUNGE_SOCKET = "/var/run/munge/munge.socket.2"


@dataclass(frozen=True, slots=True)
class Trial:
    findings: list[Finding]
    no_sandbox: str = ""  # why only a client has read the files, and no controller


def try_out(candidate: Candidate, live: Candidate, site: Site, runner: Runner) -> Trial:
    munged = _scratch_munged(live if SLURM_CONF in live.files else candidate)
    files = disarm(candidate, live, own_munged=bool(munged))
    slurmctld, scontrol = (
        str(site.slurm.sbin_dir / "slurmctld"),
        str(site.slurm.bin_dir / "scontrol"),
    )
    patience = site.timing.controller_start
    result = runner.run(
        [sys.executable, "-I", "-S", sandbox.__file__],
        stdin=marshal.dumps((files, munged, [slurmctld, "-D"], [scontrol, "ping"], patience)),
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


def _scratch_munged(authenticating: Candidate) -> list[str]:
    """Its command, where the head node's own does not run, as before a first deployment."""
    if "munge" not in authenticating.value("authtype", "auth/munge"):
        return []
    named = re.search(r"(?:^|socket=)(/[^,]+)", authenticating.value("authinfo"))
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        probe.setblocking(False)
        probe.connect(named[1] if named else _MUNGE_SOCKET)
        return []
    program = shutil.which("munged", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    private = {"key-file": "slurm.key", "pid-file": "munged.pid", "seed-file": "munged.seed"}
    options = [f"--{option}={sandbox.SCRATCH}/{name}" for option, name in private.items()]
    options += ["--foreground", "--force", f"--socket={sandbox.MUNGE_SOCKET}"]
    return [program, *options] if program else []
