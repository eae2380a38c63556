"""How Slurm's files probably reach the nodes, by what the head node shows."""

from pathlib import Path

from slurmroll.cluster.commands import Runner
from slurmroll.cluster.exports import Exports
from slurmroll.cluster.files import LocalFiles
from slurmroll.revision import Distribution
from slurmroll.site.discovery import serves_files
from slurmroll.site.model import Site

_NETWORK_TYPES = ("nfs", "lustre", "gpfs", "beegfs", "ceph", "cifs", "fuse.glusterfs", "wekafs")


def likely_distribution(site: Site) -> Distribution:
    if site.services.clustermgtd:
        return "shared"
    if site.slurm.conf.exists() and serves_files(site.slurm.conf):
        return "configless"
    return "shared" if _is_shared(site, site.slurm.conf.resolve().parent) else "ssh"


def _is_shared(site: Site, directory: Path) -> bool:
    runner = Runner(site.timing.command)
    mount = runner.run(["findmnt", "--noheadings", "--output=FSTYPE", "--target", directory])
    if any(kind.startswith(_NETWORK_TYPES) for kind in mount.stdout.split()):
        return True
    exported = Exports(site, runner, LocalFiles()).listed() - {"/"}
    return any(map(directory.is_relative_to, exported))
