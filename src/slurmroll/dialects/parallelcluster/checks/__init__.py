"""The rules that reach beyond a single key's type."""

from slurmroll.dialects.parallelcluster.checks import (
    accounting,
    custom_settings,
    hardware,
    lists,
    queues,
    storage,
)
from slurmroll.dialects.parallelcluster.instances import Catalog
from slurmroll.dialects.parallelcluster.release import Release
from slurmroll.dialects.parallelcluster.source import Source
from slurmroll.findings import Finding
from slurmroll.revision import Document
from slurmroll.site.model import Site


def check(
    source: Source, catalog: Catalog, site: Site | None, include_file: Document | None
) -> list[Finding]:
    return [
        *lists.check(source),
        *queues.check(source),
        *hardware.check(source, catalog),
        *custom_settings.check(source, Release.of(site), include_file),
        *accounting.check(source, site),
        *storage.check(source),
    ]
