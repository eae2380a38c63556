"""From inputs to findings, and to a revision if none of them is an error."""

from dataclasses import dataclass

from slurmroll.dialects.parallelcluster import checks
from slurmroll.dialects.parallelcluster.daemon_files import daemon_files
from slurmroll.dialects.parallelcluster.instances import Catalog, read_catalog
from slurmroll.dialects.parallelcluster.mounts import StorageData, read_storage_data
from slurmroll.dialects.parallelcluster.nodes import static_nodes
from slurmroll.dialects.parallelcluster.slurm_files import slurm_files
from slurmroll.dialects.parallelcluster.source import Source, read_source
from slurmroll.errors import Refused
from slurmroll.findings import Finding, has_errors
from slurmroll.revision import Inputs, Revision
from slurmroll.site.model import Site


@dataclass(frozen=True, slots=True)
class _Checked:
    source: Source
    catalog: Catalog
    storage: StorageData
    findings: list[Finding]


def validate(inputs: Inputs, site: Site | None) -> list[Finding]:
    try:
        return _check(inputs, site).findings
    except Refused as refused:
        return list(refused.findings)


def render(inputs: Inputs, site: Site) -> Revision:
    checked = _check(inputs, site)
    findings = [*checked.findings, *_unknown_hardware(inputs, checked)]
    if has_errors(findings):
        raise Refused.because(findings)
    source, config = checked.source, checked.source.config
    includes = slurm_files(source, checked.catalog, site)
    storage = checked.storage if inputs.storage_data else None
    mounts = (checked.storage.mount(item, config.region) for item in config.shared_storage)
    return Revision(
        files=(*(file.managed() for file in includes), *daemon_files(source, storage, site)),
        mounts=tuple(filter(None, mounts)),
        static_nodes=static_nodes(config.queues),
        origins=tuple(origin for file in includes for origin in file.origins),
        findings=tuple(findings),
    )


def _check(inputs: Inputs, site: Site | None) -> _Checked:
    source = read_source(inputs.config)
    findings = list(source.findings)
    catalog: Catalog = {}
    storage = StorageData()
    try:
        catalog, faults = read_catalog(source, inputs.instance_types)
        findings += faults
    except Refused as refused:
        findings += refused.findings
    try:
        storage = read_storage_data(inputs.storage_data)
    except Refused as refused:
        findings += refused.findings
    else:
        if inputs.storage_data:
            findings += _unknown_addresses(source, storage, inputs.storage_data.name)
    findings += checks.check(source, catalog, site)
    findings.sort(key=lambda finding: (finding.file != source.tree.name, finding.line or 0))
    return _Checked(source, catalog, storage, findings)


def _unknown_addresses(source: Source, storage: StorageData, name: str) -> list[Finding]:
    message = f"{name} does not give its address, so slurmroll does not mount it"
    return [
        source.tree.finding(path, "incomplete_record", message, "warning")
        for path, item in source.storage()
        if item.storage_type != "Ebs" and not storage.mount(item, source.config.region)
    ]


def _unknown_hardware(inputs: Inputs, checked: _Checked) -> list[Finding]:
    """What is valid as a configuration, yet too little to write node lines from."""
    tree, findings = checked.source.tree, []
    lacking: set[str] = set()
    for path, _, resource in checked.source.resources():
        lacking |= set(resource.instance_types) - checked.catalog.keys()
        reserved = resource.capacity_reservation_target.capacity_reservation_id
        if reserved and not resource.instance_types:
            message = f"needs InstanceType: slurmroll does not ask EC2 what {reserved!r} holds"
            findings.append(tree.finding(path, "instance_type", message))
    if lacking and not inputs.instance_types:
        message = (
            f"needs EC2's records of {', '.join(sorted(lacking))}; pass them with --instance-types"
        )
        findings.append(tree.finding((), "instance_data_missing", message))
    return findings
