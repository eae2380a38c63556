"""Describing a head node that has no site file yet. Only files are read."""

import os
import re
import shutil
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from slurmroll.cluster.commands import search_path
from slurmroll.errors import Refused
from slurmroll.site.discovery import slurm_cluster_name
from slurmroll.site.distribution import likely_distribution
from slurmroll.site.model import (
    ClusterName,
    ParallelClusterSettings,
    Services,
    Site,
    SlurmPaths,
)
from slurmroll.site.supervised import configuration_files, supervised

_PACKAGED_ETC_DIRS = (Path("/etc/slurm"), Path("/etc/slurm-llnl"))


def inspect_head_node(cluster: str | None = None) -> Site:
    """Without what `discovery.completed` adds. Raises `Refused` where there is no Slurm."""
    slurm, parallelcluster = _slurm_paths(), _parallelcluster()
    files = configuration_files()
    site = Site(
        cluster=_cluster_name(cluster, slurm, parallelcluster),
        slurm=slurm,
        services=Services(
            slurmctld=supervised("slurmctld", files) or Services().slurmctld,
            clustermgtd=supervised("clustermgtd", files),
        ),
        parallelcluster=parallelcluster,
    )
    return site.model_copy(update={"distribution": likely_distribution(site)})


def _slurm_paths() -> SlurmPaths:
    usual = SlurmPaths()
    # sudo's PATH lacks ParallelCluster's Slurm.
    bin_dir = _directory_of("scontrol", search_path(), usual.bin_dir)
    # The daemon that was installed with these clients comes before any other on PATH.
    sbin_dir = _directory_of("slurmctld", bin_dir.parent / "sbin", search_path(), usual.sbin_dir)
    return SlurmPaths(etc_dir=_etc_dir(bin_dir), bin_dir=bin_dir, sbin_dir=sbin_dir)


def _directory_of(program: str, *places: str | Path) -> Path:
    found = shutil.which(program, path=os.pathsep.join(map(str, places)))
    if found is None:
        message = f"{program} is not on PATH; run this on the controller, with Slurm on PATH"
        raise Refused("no_slurm", message)
    return Path(found).resolve().parent


def _etc_dir(bin_dir: Path) -> Path:
    if named := os.environ.get("SLURM_CONF"):
        conf = Path(named).absolute()
        if conf.name != "slurm.conf" or not os.access(conf, os.F_OK):
            raise Refused("no_slurm", f"SLURM_CONF is {conf}, and must be an existing slurm.conf")
        return conf.parent
    places = dict.fromkeys((bin_dir.parent / "etc", *_PACKAGED_ETC_DIRS, SlurmPaths().etc_dir))
    for directory in places:
        if os.access(directory / "slurm.conf", os.F_OK):
            return directory
    for directory in _PACKAGED_ETC_DIRS:  # installed, and waiting for a first submission
        if directory.is_dir():
            return directory
    tried = ", ".join(map(str, places))
    raise Refused("no_slurm", f"there is no slurm.conf in {tried}; name it with SLURM_CONF")


def installed_parallelcluster(settings: ParallelClusterSettings) -> str | None:
    """The version that built this machine's image."""
    return _search(r"\b(3\.\d+\.\d+)", settings.shared_dir.parent / ".bootstrapped")


def _parallelcluster() -> ParallelClusterSettings:
    usual = ParallelClusterSettings()
    return ParallelClusterSettings(version=installed_parallelcluster(usual) or usual.version)


def _cluster_name(given: str | None, slurm: SlurmPaths, settings: ParallelClusterSettings) -> str:
    # ParallelCluster names the accounting database after the stack, so its name comes first.
    stack = _search(r"""(?m)^stack_name=["']?([^\s"']+)""", settings.etc_dir / "cfnconfig")
    if given is None and not stack and not slurm.conf.exists():
        message = f"there is no {slurm.conf} to name the cluster yet; give --cluster"
        raise Refused("bad_cluster_name", message)
    name = given if given is not None else stack or slurm_cluster_name(slurm.conf) or ""
    try:
        return TypeAdapter[str](ClusterName).validate_python(name)
    except ValidationError:
        message = (
            f"{name!r} cannot name a cluster; give --cluster a letter followed by at most 59 "
            "letters, digits, - and _"
        )
        raise Refused("bad_cluster_name", message) from None


def _search(pattern: str, file: Path) -> str | None:
    try:
        match = re.search(pattern, file.read_text(errors="replace"))
    except OSError:
        return None
    return match[1] if match else None
