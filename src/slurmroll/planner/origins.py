"""Moves findings about generated lines to the user's lines behind them."""

from collections.abc import Iterable, Iterator

from slurmroll.findings import Finding
from slurmroll.planner.files import masked
from slurmroll.revision import Revision
from slurmroll.updates.status import storable


def at_their_origin(findings: Iterable[Finding], revision: Revision) -> Iterator[Finding]:
    for finding in findings:
        key = (finding.path or "").lower()
        on_line = [o for o in revision.origins if (o.path, o.line) == (finding.file, finding.line)]
        candidates = on_line if finding.line else revision.origins
        by_key = [origin for origin in candidates if key and (origin.key or "").lower() == key]
        origins = by_key or sorted(on_line, key=lambda origin: origin.key is not None)
        place = dict(origins[0].location) if origins else {}
        yield finding.model_copy(update=place | {"message": storable(masked(finding.message))})
