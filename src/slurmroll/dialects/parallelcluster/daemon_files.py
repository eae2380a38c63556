"""The files that ParallelCluster's own daemons and hook scripts read."""

import json
import shlex
from typing import Any

from slurmroll.dialects.parallelcluster.mounts import StorageData
from slurmroll.dialects.parallelcluster.nodes import queue_nodes
from slurmroll.dialects.parallelcluster.schema.cluster import Config
from slurmroll.dialects.parallelcluster.schema.scheduling import (
    ComputeResource,
    Queue,
    ReservationTarget,
)
from slurmroll.dialects.parallelcluster.slurm_files import bootstrap_timeout, head_host
from slurmroll.dialects.parallelcluster.source import Source
from slurmroll.revision import ManagedFile
from slurmroll.site.model import Site

_CAPACITY_TYPES = {"ONDEMAND": "on-demand", "SPOT": "spot", "CAPACITY_BLOCK": "capacity-block"}
_HOOKS = ("preinstall", "postinstall", "postupdate")
_HOOK_RUNNER = "/opt/parallelcluster/scripts/fetch_and_run"


def daemon_files(source: Source, storage: StorageData | None, site: Site) -> list[ManagedFile]:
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
    clustermgtd = ManagedFile(
        host=host,
        path=str(plugin / "parallelcluster_clustermgtd.conf"),
        content=f"[clustermgtd]\nnode_replacement_timeout = {bootstrap_timeout(source, site)}\n",
        syntax="assignments",
        owned_keys=("node_replacement_timeout",),
    )
    return [*files, clustermgtd, _cfnconfig(source.config, storage, site)]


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


def _cfnconfig(config: Config, storage: StorageData | None, site: Site) -> ManagedFile:
    volumes = [
        item for item in config.shared_storage if item.ebs_settings and not item.ebs_settings.raid
    ]
    ids = [(storage or StorageData()).volume_id(item) for item in volumes]
    # A value on disk is replaced only by one that is known.
    owned = []
    if volumes or storage:
        owned.append("cfn_ebs_shared_dirs")
        if all(ids):
            owned.append("cfn_volume")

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
        "cfn_volume": ",".join(map(str, ids)) if all(ids) else "",
    }
    lines += [f"{key}={shlex.quote(text) if text else ''}" for key, text in values.items()]
    return ManagedFile(
        host=head_host(site),
        path=str(site.parallelcluster.etc_dir / "cfnconfig"),
        content="\n".join(lines) + "\n",
        syntax="assignments",
        owned_keys=tuple(owned),
        create_only=not owned,
    )
