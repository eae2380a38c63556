"""A simulated ParallelCluster head node, as it is when the cluster has just been created."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from slurmroll import dialects
from slurmroll.cluster.accounting import with_password
from slurmroll.cluster.files import LocalFiles
from slurmroll.cluster.interface import FileState
from slurmroll.revision import Inputs
from slurmroll.simulator.cluster import SimulatedCluster
from slurmroll.site.model import Site

_BASE_SLURM_CONF = """\
ClusterName={cluster}
AuthType=auth/munge
SlurmUser=slurm
StateSaveLocation={state}
MessageTimeout=60
SlurmctldTimeout=300
SlurmdTimeout=180
ReturnToService=1
ReconfigFlags=KeepPartState

SelectType=select/cons_tres
GresTypes=gpu
EnforcePartLimits=ALL

PrivateData=cloud
SlurmctldParameters=idle_on_node_suspend,power_save_min_interval=30
ResumeProgram=/bin/true
ResumeRate=0
SuspendProgram=/bin/true
SuspendRate=0
SuspendTimeout=120

include slurm_parallelcluster.conf
include pcluster/custom_slurm_settings_include_file_slurm.conf
"""


def site_in(directory: Path | str, cluster: str = "lab", **overrides: Any) -> Site:
    """Overrides are keys of the site file. A dict changes only the keys that it names."""
    root = Path(directory).resolve()
    settings: dict[str, Any] = {
        "cluster": cluster,
        "state_dir": root / "state",
        "fstab": root / "fstab",
        "slurm": {f"{part}_dir": root / "slurm" / part for part in ("etc", "bin", "sbin")},
        "services": {"clustermgtd": {"manager": "supervisord", "url": f"unix://{root}/none.sock"}},
        "parallelcluster": {
            "etc_dir": root / "parallelcluster",
            "shared_dir": root / "shared",
            "head_hostname": "head",
            "head_ip": "192.0.2.1",
            "gpu_driver": True,
        },
        "storage": {
            "exports": root / "exports",
            "export_networks": ["192.0.2.0/24"],
            "volume_dir": root / "volumes",
            "mdadm_conf": root / "mdadm.conf",
        },
        "munge": {"key_file": root / "munge/munge.key"},
        "simulator": {},
    }
    for key, value in overrides.items():
        if isinstance(value, BaseModel):
            value = value.model_dump(exclude_unset=True)
        is_section = isinstance(value, dict) and key in settings
        settings[key] = settings[key] | value if is_section else value
    return Site.model_validate(settings)


def create_head_node(
    site: Site,
    inputs: Inputs,
    *,
    adopt: bool = True,
    shared: bool = False,
    password: str = "first-password",
    munge_key: bytes | None = None,
) -> SimulatedCluster:
    """With `adopt`, the inputs are left where ParallelCluster keeps its copy of them.

    `password` is the database's, if the inputs have one. The munge key is random by default.
    """
    revision = dialects.render(inputs, site)
    etc, shared_dir = site.slurm.etc_dir, site.parallelcluster.shared_dir
    _write(
        site.slurm.conf, _BASE_SLURM_CONF.format(cluster=site.cluster, state=etc.parent / "spool")
    )
    _write(etc / "gres.conf", "include slurm_parallelcluster_gres.conf\n")
    _write(etc / "cgroup.conf", "ConstrainCores=yes\ninclude slurm_parallelcluster_cgroup.conf\n")
    for file in revision.files:
        _write(Path(file.path), file.content, file.mode)
    if database := revision.database:
        holder = Path(database.password_file)
        _write(holder, with_password(holder.read_text(), password), 0o600)
        if not (etc / "slurmdbd.conf").exists():
            _write(etc / "slurmdbd.conf", f"include {holder}\n", 0o600)
    key = (munge_key or os.urandom(128)).decode(errors="surrogateescape")
    for path in (site.munge.key_file, shared_dir / ".munge/.munge.key"):
        _write(path, key, 0o600)
    copies = {
        shared_dir / "cluster-config.yaml": inputs.config,
        shared_dir / "instance-types-data.json": inputs.instance_types,
        site.parallelcluster.etc_dir / "shared_storages_data.yaml": inputs.storage_data,
    }
    for path, document in copies.items():
        if adopt and document:
            _write(path, document.text)

    cluster = (SimulatedCluster.shared(site) if shared else SimulatedCluster(site)).boot()
    for mount in revision.mounts:
        cluster.admin.mount(mount)
    if database:
        cluster.admin.create_database(database.user, password)
        cluster.admin.set_up_accounting()
    elif external := revision.external_slurmdbd:
        cluster.admin.set_external_slurmdbd(external.host, external.port)
        cluster.admin.set_up_accounting(external=True)
    return cluster


def _write(path: Path, content: str, mode: int = 0o644) -> None:
    LocalFiles().write(str(path), FileState(content, None, None, mode))
