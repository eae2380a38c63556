"""The files that ParallelCluster's own daemons and hook scripts read."""

import json
import shlex
from typing import Any

from slurmroll.dialects.parallelcluster.nodes import queue_nodes
from slurmroll.dialects.parallelcluster.release import Release
from slurmroll.dialects.parallelcluster.schema.cluster import Config
from slurmroll.dialects.parallelcluster.schema.scheduling import (
    ComputeResource,
    Queue,
    ReservationTarget,
)
from slurmroll.dialects.parallelcluster.slurm_files import bootstrap_timeout, head_host
from slurmroll.dialects.parallelcluster.source import Source
from slurmroll.dialects.parallelcluster.storage_data import StorageData
from slurmroll.revision import ManagedFile
from slurmroll.site.model import Site

_CAPACITY_TYPES = {"ONDEMAND": "on-demand", "SPOT": "spot", "CAPACITY_BLOCK": "capacity-block"}
_HOOKS = ("preinstall", "postinstall", "postupdate")
_HOOK_RUNNER = "/opt/parallelcluster/scripts/fetch_and_run"


def daemon_files(source: Source, storage: StorageData, site: Site) -> list[ManagedFile]:
    queues, host = source.config.queues, head_host(site)
    plugin = site.parallelcluster.etc_dir / "slurm_plugin"
    mapping = site.slurm.etc_dir / "pcluster/parallelcluster_partition_nodelist_mapping.json"
    documents = {
        mapping: {queue.name: queue_nodes(queue) for queue in queues},
        plugin / "fleet-config.json": {
            queue.name: {item.name: _launch(queue, item) for item in queue.compute_resources}
            for queue in queues
        },
    }
    files = [
        ManagedFile(
            host=host, path=str(path), content=json.dumps(data, indent=4) + "\n", syntax="json"
        )
        for path, data in documents.items()
    ]
    settings: dict[str, tuple[str, object]] = {
        "clustermgtd": ("node_replacement_timeout", bootstrap_timeout(source, site))
    }
    if Release.of(site).has_scaling_strategy:
        settings["slurm_resume"] = ("scaling_strategy", source.config.scheduling.scaling_strategy)
    files += [
        ManagedFile(
            host=host,
            path=str(plugin / f"parallelcluster_{program}.conf"),
            content=f"[{program}]\n{key} = {value}\n",
            syntax="assignments",
            owned_keys=(key,),
        )
        for program, (key, value) in settings.items()
    ]
    return [*files, _cfnconfig(source.config, storage, site)]


def _launch(queue: Queue, resource: ComputeResource) -> dict[str, Any]:
    launch: dict[str, Any] = {"CapacityType": _CAPACITY_TYPES[queue.capacity_type]}
    # A resource's target hides its queue's, even if it names only a group.
    target = resource.capacity_reservation_target
    if target == ReservationTarget():
        target = queue.capacity_reservation_target
    if target.capacity_reservation_id:
        launch["CapacityReservationId"] = target.capacity_reservation_id
    launch["Api"] = "create-fleet" if resource.instances else "run-instances"
    launch["Instances"] = [{"InstanceType": name} for name in resource.instance_types]
    if resource.instances:
        launch["Networking"] = {"SubnetIds": queue.networking.subnet_ids}
        if queue.capacity_type != "CAPACITY_BLOCK":
            launch["AllocationStrategy"] = queue.allocation_strategy
        if queue.capacity_type == "SPOT" and resource.spot_price:
            launch["MaxPrice"] = resource.spot_price
    return launch


def _cfnconfig(config: Config, storage: StorageData, site: Site) -> ManagedFile:
    volumes = [item for item in config.shared_storage if item.ebs_settings and not item.raid]
    ids = [address.ids[0] for item in volumes if (address := storage.address(item, None))]
    # The ids on disk are replaced only if all are known.
    ids_known = len(ids) == len(volumes)

    lines = [f"stack_name={site.cluster}"]
    for hook in _HOOKS:
        lines += [f'cfn_{hook}="{_HOOK_RUNNER} -{hook}"', f"cfn_{hook}_args=()"]
    values = {
        "cfn_region": config.region,
        "cfn_scheduler": "slurm",
        "cfn_scheduler_slots": "vcpus",
        "cfn_ephemeral_dir": config.head_node.local_storage.ephemeral_volume.mount_dir,
        "cfn_ebs_shared_dirs": ",".join(item.mount_dir for item in volumes),
        "cfn_proxy": config.head_node.networking.proxy.http_proxy_address or "NONE",
        "cfn_node_type": "HeadNode",
        "cfn_volume": ",".join(ids) if ids_known else "",
    }
    lines += [f"{key}={shlex.quote(text) if text else ''}" for key, text in values.items()]
    return ManagedFile(
        host=head_host(site),
        path=str(site.parallelcluster.etc_dir / "cfnconfig"),
        content="\n".join(lines) + "\n",
        syntax="assignments",
        owned_keys=("cfn_ebs_shared_dirs", "cfn_volume") if ids_known else ("cfn_ebs_shared_dirs",),
    )
