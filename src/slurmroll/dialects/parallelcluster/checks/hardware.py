"""Compute resources against the records of their instance types."""

from collections.abc import Iterator

from slurmroll.dialects.parallelcluster.instances import Catalog, InstanceRecord
from slurmroll.dialects.parallelcluster.schema.scheduling import ComputeResource
from slurmroll.dialects.parallelcluster.source import Source
from slurmroll.documents.tree import KeyPath, quote
from slurmroll.findings import Finding

_USUAL_MEMORY_SHARE = 0.95
_MEMORY_SPREAD_MIB = 4096
_MEMORY_SPREAD_SHARE = 0.2


def check(source: Source, catalog: Catalog) -> Iterator[Finding]:
    for path, _, resource in source.resources():
        records = {name: catalog[name] for name in resource.instance_types if name in catalog}
        if records:
            yield from _gaps(source, path, records)
            yield from _cpus(source, path, resource, records)
            yield from _memory(source, path, resource, records)


def _gaps(source: Source, path: KeyPath, records: dict[str, InstanceRecord]) -> Iterator[Finding]:
    for name, record in records.items():
        if "count" not in record.cpus.model_fields_set:
            message = f"the record of {name} has no VCpuInfo.DefaultVCpus, so it counts as 1"
            yield source.tree.finding(path, "incomplete_record", message, "warning")
        for gpu in record.gpu_info.gpus:
            if not gpu.is_nvidia:
                maker = quote(gpu.manufacturer)
                message = (
                    f"Slurm is not told of the GPUs of {name}: their maker {maker} is not NVIDIA"
                )
                yield source.tree.finding(path, "gpus_not_counted", message, "warning")


def _cpus(
    source: Source, path: KeyPath, resource: ComputeResource, records: dict[str, InstanceRecord]
) -> Iterator[Finding]:
    cores = resource.disable_simultaneous_multithreading
    counts = {
        name: record.cpus.count // (record.threads if cores else 1)
        for name, record in records.items()
    }
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
        message = f"all types need the same number of {'cores' if cores else 'vCPUs'}: {listed}"
        yield source.launch_fault((*path, "Instances"), "unequal_instances", message)


def _memory(
    source: Source, path: KeyPath, resource: ComputeResource, records: dict[str, InstanceRecord]
) -> Iterator[Finding]:
    finding, wanted = source.tree.finding, resource.schedulable_memory
    if unknown := [name for name, record in records.items() if not record.memory_info.mebibytes]:
        if not wanted:
            message = f"the record of {unknown[0]} has no MemoryInfo.SizeInMiB, so RealMemory is 0"
            yield finding(path, "incomplete_record", message, "warning")
        return
    sizes = [record.memory for record in records.values()]
    least, most = min(sizes), max(sizes)
    place = (*path, "SchedulableMemory")
    if wanted and wanted > least:
        message = f"{wanted} MiB is more than the {least} MiB that its nodes have"
        yield finding(place, "schedulable_memory", message)
    elif wanted and wanted < int(least * _USUAL_MEMORY_SHARE):
        message = f"{wanted} MiB is under 95% of the {least} MiB that its nodes have"
        yield finding(place, "schedulable_memory", message, "info")

    for key, text in resource.custom_slurm_settings.items():
        if key.lower() == "realmemory" and text.isdecimal() and float(text) > least:
            message = f"is more than the {least} MiB that its nodes have"
            yield finding((*path, "CustomSlurmSettings", key), "contradiction", message, "warning")

    spread = most - least
    by_memory = source.config.settings.enable_memory_based_scheduling
    if by_memory and spread > _MEMORY_SPREAD_MIB and spread > most * _MEMORY_SPREAD_SHARE:
        message = f"memory ranges from {least} to {most} MiB, and Slurm schedules by the least"
        yield finding((*path, "Instances"), "memory_spread", message, "warning")
