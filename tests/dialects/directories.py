"""Slurm etc directories for tests."""

import subprocess

from slurmroll import dialects
from slurmroll.configs import open_config
from slurmroll.sealing.opening import Secrets
from slurmroll.site.model import Site

ETC = "/etc/slurm"
SLURM_CONF = """\
ClusterName=lab
SlurmctldHost=head
SlurmUser=slurm
NodeName=n[1-4] CPUs=2
PartitionName=batch Nodes=ALL Default=YES
"""
SLURMDBD_CONF = "DbdHost=localhost\nSlurmUser=slurm\nStoragePass=correct-horse\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def etc(folder, files=()):
    return write(folder, {"slurm.conf": SLURM_CONF} | dict(files))


def site(distribution="ssh"):
    return Site(cluster="lab", distribution=distribution, slurm={"etc_dir": ETC})


def inputs(folder):
    return dialects.inputs_from(open_config(folder))


def rendered(folder, distribution="ssh"):
    return dialects.render(inputs(folder), site(distribution))


def opened(revision):
    return {file.path: file for file in Secrets(None).revision(revision).files}


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    command = ["git", *identity, "-C", folder, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
