"""From inputs to findings, and to a revision if none of them is an error."""

from dataclasses import dataclass

from slurmroll.dialects.parallelcluster import checks
from slurmroll.dialects.parallelcluster.daemon_files import daemon_files
from slurmroll.dialects.parallelcluster.instances import Catalog, read_catalog
from slurmroll.dialects.parallelcluster.mounts import mounts
from slurmroll.dialects.parallelcluster.nodes import static_nodes
from slurmroll.dialects.parallelcluster.slurm_files import accounting_database, slurm_files
from slurmroll.dialects.parallelcluster.source import Source, read_source
from slurmroll.dialects.parallelcluster.storage_data import StorageData, read_storage_data
from slurmroll.errors import Refused
from slurmroll.findings import Finding, has_errors
from slurmroll.revision import Document, Endpoint, Inputs, Revision
from slurmroll.site.model import Site


@dataclass(frozen=True, slots=True)
class _Checked:
    source: Source
    catalog: Catalog
    storage: StorageData
    include_file: Document | None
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
    storage, external = checked.storage, config.settings.external_slurmdbd
    if not inputs.storage_data:
        findings += _unknown_addresses(source, storage)
    includes = slurm_files(source, checked.catalog, site, checked.include_file)
    return Revision(
        files=(*(file.managed() for file in includes), *daemon_files(source, storage, site)),
        mounts=tuple(mounts(config, storage).values()),
        database=accounting_database(source, site),
        external_slurmdbd=Endpoint(host=external.host, port=external.port) if external else None,
        munge_key_secret=config.settings.munge_key_secret_arn or None,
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
            findings += _unknown_addresses(source, storage)
    wanted = source.config.settings.custom_slurm_settings_include_file
    include_file = inputs.include_file if wanted else None
    findings += checks.check(source, catalog, site, include_file)
    findings.sort(key=lambda finding: (finding.file != source.tree.name, finding.line or 0))
    return _Checked(source, catalog, storage, include_file, findings)


def _unknown_addresses(source: Source, storage: StorageData) -> list[Finding]:
    message = "no storage data gives its address, so slurmroll leaves its mount alone"
    return [
        source.tree.finding(path, "incomplete_record", message, "warning")
        for path, item in source.storage()
        if not storage.address(item, source.config.region)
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
