"""ParallelCluster's own verdict, which compares two files as they are written."""

from slurmroll.dialects.parallelcluster.changes import Change, compare
from slurmroll.dialects.parallelcluster.policies import Policy
from slurmroll.dialects.parallelcluster.release import Release
from slurmroll.dialects.parallelcluster.rules import Situation
from slurmroll.dialects.parallelcluster.source import read_source
from slurmroll.dialects.verdict import Check, CheckedChange, Verdict
from slurmroll.documents.yaml_reader import typed
from slurmroll.errors import Refused
from slurmroll.revision import Document
from slurmroll.site.model import Site


def diff(old: Document, new: Document, *, fleet_running: bool, site: Site | None) -> Verdict:
    before, after = read_source(old), read_source(new)
    # A key that the schema rejected would be missing from the comparison.
    if before.rejected or after.rejected:
        raise Refused.because(before.findings + after.findings)
    strategy = after.config.settings.queue_update_strategy
    situation = Situation(before.config, after.config, strategy, fleet_running)
    changes = compare(typed(before.written), typed(after.written), Release.of(site))
    return Verdict(changes=tuple(_checked(change, situation) for change in changes))


def _checked(change: Change, situation: Situation) -> CheckedChange:
    obstacle = situation.obstacle(change)
    check: Check = "SUCCEEDED"
    if obstacle:
        check = "FAILED" if change.policy is Policy.UNSUPPORTED else "ACTION NEEDED"
    return CheckedChange(
        parameter=change.parameter,
        requested_value=change.new,
        current_value=change.old,
        policy=change.policy.value,
        check=check,
        reason=obstacle or "allowed",
    )
