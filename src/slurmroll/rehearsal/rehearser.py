"""The whole rehearsal, and what an update may be blamed for."""

from collections.abc import Mapping
from functools import cache

from slurmroll.cluster.commands import Runner
from slurmroll.cluster.interface import Files, Rehearsal, Slurm, content_of
from slurmroll.errors import Fault
from slurmroll.findings import Finding
from slurmroll.rehearsal import complaints
from slurmroll.rehearsal.candidate import SLURM_CONF, Candidate, load
from slurmroll.rehearsal.checks import check_files, plugins, structure
from slurmroll.rehearsal.scratch import try_out
from slurmroll.site.model import Site

_INCOMPLETE = "rehearsal_incomplete"
# With these a daemon does not start, whoever is to blame.
_FATAL = {
    *(complaints.REJECTED, plugins.FILE_MISSING, "plugin_missing", "slurm_syntax"),
    *("defined_twice", "unknown_node", "cluster_renamed", "no_controller", "unknown_user"),
}


class Rehearser:
    def __init__(self, site: Site, runner: Runner, files: Files, slurm: Slurm) -> None:
        self._site = site
        self._runner = runner
        self._files = files
        self._slurm = slurm

    def rehearse(self, changes: Mapping[str, str | None]) -> Rehearsal:
        @cache
        def on_disk(path: str) -> str | None:
            return content_of(self._files.read(path))

        etc_dir = self._site.slurm.etc_dir
        version = cache(self._slurm.installed_version)
        live = load(etc_dir, on_disk, version)
        candidate = load(
            etc_dir,
            lambda path: changes[path] if path in changes else on_disk(path),
            version,
            staged={path for path, text in changes.items() if text is not None},
        )
        rehearsal = self._judge(candidate, live)
        if SLURM_CONF in candidate.files and SLURM_CONF in live.files:
            return self._excusing_old_faults(rehearsal, live)
        return rehearsal

    def _judge(self, candidate: Candidate, live: Candidate) -> Rehearsal:
        if SLURM_CONF not in candidate.files:
            return Rehearsal(candidate.unreadable[SLURM_CONF], complete=False)
        checked = check_files(candidate, live, self._site)
        if any(f.code == plugins.FILE_MISSING and "topology.conf" in f.message for f in checked):
            return Rehearsal(checked, complete=False)  # Slurm would wait a minute for the file
        trial = try_out(candidate, live, self._site, self._runner)
        if trial.no_sandbox:
            message = (
                f"no scratch slurmctld was run, since namespaces are not allowed here "
                f"({trial.no_sandbox}); only syntax, nodes, partitions and files were checked"
            )
            checked += structure.check(candidate)
            checked.append(Finding(level="warning", code=_INCOMPLETE, message=message))
        # Where both fault a key, Slurm's own words are enough.
        faulted = {
            (f.file, f.line, f.path) for f in trial.findings if f.level == "error" and f.line
        }
        findings = [
            *trial.findings,
            *(f for f in checked if (f.file, f.line, f.path) not in faulted),
        ]
        return Rehearsal(findings, complete=not trial.no_sandbox)

    def _excusing_old_faults(self, rehearsal: Rehearsal, live: Candidate) -> Rehearsal:
        if all(finding.code == _INCOMPLETE for finding in rehearsal.findings):
            return rehearsal
        old = {_identity(finding) for finding in self._judge(live, live).findings}
        findings, complete = [], rehearsal.complete
        for finding in rehearsal.findings:
            if finding.code == _INCOMPLETE or _identity(finding) not in old:
                findings.append(finding)
            elif finding.code in _FATAL and not self._runs_files_on_disk():
                findings.append(_noting(finding, "error", "the live files have this fault too"))
            elif finding.code == complaints.REJECTED:
                # The live controller runs with it, so the scratch one's surroundings are at fault.
                note = "the live controller runs with this, so the rest went unrehearsed"
                findings.append(_noting(finding, "warning", note))
                complete = False
            elif finding.level == "error":
                findings.append(_noting(finding, "warning", "already so in the live files"))
        return Rehearsal(findings, complete)

    def _runs_files_on_disk(self) -> bool:
        try:
            return self._slurm.ping() and self._slurm.live_config().matches_disk
        except Fault:
            return False


def _identity(finding: Finding) -> tuple[str | None, ...]:
    """Without the line, which an unrelated change may move."""
    per_node = finding.code == complaints.COMPLAINT
    message = complaints.gist(finding.message) if per_node else finding.message
    return finding.code, finding.file, finding.path, message


def _noting(finding: Finding, level: str, note: str) -> Finding:
    return finding.model_copy(update={"level": level, "message": f"{finding.message} ({note})"})
