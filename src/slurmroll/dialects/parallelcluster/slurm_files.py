"""The files that slurm.conf, gres.conf and cgroup.conf include, and those of slurmdbd."""

import math
from collections.abc import Mapping
from typing import Any

from slurmroll.dialects.parallelcluster import database, slurm_text
from slurmroll.dialects.parallelcluster.include_file import read_include_file
from slurmroll.dialects.parallelcluster.instances import Catalog, hardware
from slurmroll.dialects.parallelcluster.nodes import node_ranges, queue_nodes, static_nodes
from slurmroll.dialects.parallelcluster.release import Release
from slurmroll.dialects.parallelcluster.schema.scheduling import ComputeResource, Queue
from slurmroll.dialects.parallelcluster.source import SETTINGS, Source
from slurmroll.documents.tree import KeyPath
from slurmroll.findings import Location
from slurmroll.revision import Database, Document, ManagedFile, Origin
from slurmroll.site.model import Site

HEADER = "# Written by slurmroll. Change the cluster configuration, not this file."
SLURMDBD_PORT = 6819

_DATABASE_FILE = "slurm_parallelcluster_slurmdbd.conf"


def head_host(site: Site) -> str:
    return site.parallelcluster.head_hostname or "head-node"


class SlurmFile:
    """Lines in the making, each tied to the place in the user's file that it comes from."""

    def __init__(self, source: Source, site: Site, name: str, header: str = HEADER) -> None:
        self.path = str(site.slurm.etc_dir / name)
        self.origins: list[Origin] = []
        self.options: dict[str, Any] = {}
        self._source = source
        self._host = head_host(site)
        self._lines = [header]

    def add(self, line: str, origin: KeyPath = ()) -> None:
        self._lines.append(line)
        if origin:
            self._note(None, origin)

    def extend(self, pairs: Mapping[str, str], origin: KeyPath) -> None:
        """Put custom settings at the end of the last line."""
        for key, text in pairs.items():
            self._lines[-1] = f"{self._lines[-1]} {key}={slurm_text.value(text)}".lstrip()
            self._note(key, (*origin, key))

    def paste(self, document: Document) -> None:
        """Add a file of Slurm's own syntax as it is."""
        above = len(self._lines)
        self._lines += document.text.removesuffix("\n").split("\n")
        for number, line in read_include_file(document).lines.items():
            for key in (None, *line.data):
                location = Location(file=document.name, line=number, path=key)
                self.origins.append(
                    Origin(path=self.path, line=above + number, key=key, location=location)
                )

    def include(self, other: "SlurmFile") -> None:
        self.add(f"include {other.path}")

    def managed(self) -> ManagedFile:
        content = "\n".join(self._lines) + "\n"
        return ManagedFile(
            host=self._host, path=self.path, content=content, syntax="slurm", **self.options
        )

    def _note(self, key: str | None, origin: KeyPath) -> None:
        location = self._source.tree.locate(origin)
        line = len(self._lines)
        if location.line:
            self.origins.append(Origin(path=self.path, line=line, key=key, location=location))


def slurm_files(
    source: Source, catalog: Catalog, site: Site, include_file: Document | None = None
) -> list[SlurmFile]:
    main = _controller_settings(source, site)
    gres = SlurmFile(source, site, "slurm_parallelcluster_gres.conf")
    cgroup = SlurmFile(source, site, "slurm_parallelcluster_cgroup.conf")
    if source.config.settings.enable_memory_based_scheduling:
        cgroup.add("ConstrainRAMSpace=yes", (*SETTINGS, "EnableMemoryBasedScheduling"))
    custom = custom_settings_file(source, site, include_file)
    files = [main, gres, cgroup, *_slurmdbd_files(source, site), custom]
    for path, queue in source.queues():
        partition, queue_gres = _queue_files(source, catalog, site, path, queue)
        main.include(partition)
        gres.include(queue_gres)
        files += [partition, queue_gres]
    if static := static_nodes(source.config.queues):
        main.add(f"SuspendExcNodes={static}")
    return files


def custom_settings_file(
    source: Source, site: Site, include_file: Document | None = None
) -> SlurmFile:
    file = SlurmFile(source, site, "pcluster/custom_slurm_settings_include_file_slurm.conf")
    settings = source.config.settings
    if include_file:
        file.paste(include_file)
    elif settings.custom_slurm_settings_include_file:
        file.options["create_only"] = True
    for index, item in enumerate(settings.custom_slurm_settings):
        path = (*SETTINGS, "CustomSlurmSettings", index)
        pairs = _ordered(source, item)
        if first := next((key for key in pairs if key.lower() in slurm_text.DEFINING_KEYS), None):
            file.add("", path)
            file.extend({first: pairs[first]} | pairs, path)
            continue
        # Slurm takes only one plain setting on a line.
        for key, text in pairs.items():
            file.add("", (*path, key))
            file.extend({key: text}, path)
    return file


def bootstrap_timeout(source: Source, site: Site) -> int:
    given = source.config.dev_settings.timeouts.compute_node_bootstrap_timeout
    return given or Release.of(site).bootstrap_timeout


def accounting_database(source: Source, site: Site) -> Database | None:
    if not (settings := source.config.settings.database):
        return None
    host, port = database.split_uri(settings.uri)
    return Database(
        host=host,
        port=port or database.DEFAULT_PORT,
        user=settings.user_name,
        name=settings.database_name or (site.aws.stack_name or site.cluster).replace("-", "_"),
        password_secret=settings.password_secret_arn,
        password_file=str(site.slurm.etc_dir / _DATABASE_FILE),
    )


def _controller_settings(source: Source, site: Site) -> SlurmFile:
    file = SlurmFile(source, site, "slurm_parallelcluster.conf")
    settings, facts = source.config.settings, site.parallelcluster
    address = f"({facts.head_ip})" if facts.head_ip else ""
    file.add(f"SlurmctldHost={head_host(site)}{address}")
    idle = settings.scaledown_idletime
    file.add(f"SuspendTime={-1 if idle < 0 else idle * 60}", (*SETTINGS, "ScaledownIdletime"))
    file.add(
        f"ResumeTimeout={bootstrap_timeout(source, site)}",
        ("DevSettings", "Timeouts", "ComputeNodeBootstrapTimeout"),
    )
    resources = "CR_CPU_Memory" if settings.enable_memory_based_scheduling else "CR_CPU"
    file.add(f"SelectTypeParameters={resources}", (*SETTINGS, "EnableMemoryBasedScheduling"))
    external = settings.external_slurmdbd
    if settings.database or external:
        origin = (*SETTINGS, "ExternalSlurmdbd" if external else "Database")
        file.add("AccountingStorageType=accounting_storage/slurmdbd", origin)
        file.add(f"AccountingStorageHost={external.host if external else head_host(site)}", origin)
        file.add(f"AccountingStoragePort={external.port if external else SLURMDBD_PORT}", origin)
        file.add(f"AccountingStorageUser={slurm_text.value(facts.slurmdbd_user)}", origin)
        file.add("JobAcctGatherType=jobacct_gather/cgroup", origin)
    return file


def _slurmdbd_files(source: Source, site: Site) -> list[SlurmFile]:
    file = SlurmFile(source, site, _DATABASE_FILE)
    if not (target := accounting_database(source, site)):
        return [file]
    path, owner = (*SETTINGS, "Database"), site.parallelcluster.slurmdbd_user
    file.add(f"DbdHost={head_host(site)}")
    file.add(f"StorageHost={target.host}", (*path, "Uri"))
    file.add(f"StoragePort={target.port}", (*path, "Uri"))
    file.add(f"StorageLoc={target.name}", (*path, "DatabaseName"))
    file.add(f"StorageUser={slurm_text.value(target.user)}", (*path, "UserName"))
    file.add("StoragePass=dummy")
    file.options = {"owner": owner, "mode": 0o600, "secret_keys": ("StoragePass",)}

    # Without a LogFile, the reason for a failed start is in the service's own output.
    main = SlurmFile(source, site, "slurmdbd.conf", "# Made by slurmroll, and yours to edit.")
    main.add("AuthType=auth/munge")
    main.add(f"DbdPort={SLURMDBD_PORT}")
    main.add(f"SlurmUser={slurm_text.value(owner)}")
    main.add("StorageType=accounting_storage/mysql")
    main.include(file)
    main.options = {"owner": owner, "mode": 0o600, "create_only": True}
    return [file, main]


def _queue_files(
    source: Source, catalog: Catalog, site: Site, path: KeyPath, queue: Queue
) -> tuple[SlurmFile, SlurmFile]:
    stem = f"pcluster/slurm_parallelcluster_{queue.name}"
    partition = SlurmFile(source, site, f"{stem}_partition.conf")
    gres = SlurmFile(source, site, f"{stem}_gres.conf")
    facts = site.parallelcluster
    for index, resource in enumerate(queue.compute_resources):
        origin = (*path, "ComputeResources", index)
        machine = hardware(resource, catalog)
        memory = resource.schedulable_memory or math.floor(machine.memory * facts.memory_ratio)
        features = ",".join(_features(resource, has_gpus=machine.gpus > 0))
        for nodes in node_ranges(queue, resource):
            kind = "static" if nodes.static else "dynamic"
            weight = (
                resource.static_node_priority if nodes.static else resource.dynamic_node_priority
            )
            line = (
                f"NodeName={nodes} CPUs={machine.cpus} RealMemory={memory} State=CLOUD"
                f" Feature={kind},{features} Weight={weight}"
            )
            if machine.gpus and facts.gpu_driver is not False:
                line += f" Gres=gpu:{machine.gpu_type}:{machine.gpus}"
                devices = f"File=/dev/nvidia[0-{machine.gpus - 1}]"
                gres.add(f"NodeName={nodes} Name=gpu Type={machine.gpu_type} {devices}", origin)
            partition.add(line, origin)
            custom = _ordered(source, resource.custom_slurm_settings)
            partition.extend(custom, (*origin, "CustomSlurmSettings"))

    partition.add(f"NodeSet={queue.name}_nodes Nodes={queue_nodes(queue)}", path)
    line = f"PartitionName={queue.name} Nodes={queue.name}_nodes MaxTime=INFINITE State=UP"
    if queue is source.config.queues[0]:
        line += " Default=YES"
    if queue.job_exclusive_allocation:
        line += " OverSubscribe=EXCLUSIVE"
    partition.add(line, path)
    partition.extend(_ordered(source, queue.custom_slurm_settings), (*path, "CustomSlurmSettings"))
    return partition, gres


def _features(resource: ComputeResource, *, has_gpus: bool) -> list[str]:
    types = resource.instance_types
    features = [*types, resource.name] if len(types) == 1 else [resource.name]
    if resource.efa.enabled:
        features.append("efa")
    if has_gpus:
        features.append("gpu")
    return features


def _ordered(source: Source, pairs: dict[str, str]) -> dict[str, str]:
    """In the head-node form's order, so that both forms give the same files."""
    return pairs if source.head_node_form else dict(sorted(pairs.items()))
