"""What the dialects for clusters of ordinary hosts share."""

from collections.abc import Callable
from contextlib import suppress

from slurmroll.dialects.plain.changes import changes
from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.revision import Inputs, Revision, Strategy, Transition
from slurmroll.sealing import without_boxes

_CHANGES_LISTED = 200


def transition(
    old: Inputs | None, new: Inputs, render: Callable[[Inputs], Revision], strategy: Strategy | None
) -> Transition:
    """No machine is replaced, so the planner needs nothing but the files."""
    before = None
    if old and without_boxes(old.model_dump_json()) != without_boxes(new.model_dump_json()):
        with suppress(Refused):
            before = render(old)
    listed = list(map(str, changes(before, render(new)))) if before else []
    if len(listed) > _CHANGES_LISTED:
        listed[_CHANGES_LISTED:] = [f"and {len(listed) - _CHANGES_LISTED} more changes"]
    findings = []
    if before and (before.mounts or before.database):
        message = (
            "this cluster's shared storage or database comes from a ParallelCluster "
            "configuration, and would be taken away; submit such a configuration"
        )
        findings.append(Finding(code="other_dialect", file=new.config.name, message=message))
    return Transition(
        strategy=strategy or Strategy.DRAIN, changes=tuple(listed), findings=tuple(findings)
    )
