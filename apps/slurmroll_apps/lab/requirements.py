"""Whether this machine can run a lab."""

import os
import shutil
import subprocess
import sys
from functools import cache

from slurmroll.cluster.commands import search_path

_PACKAGE_OF = {
    "slurmctld": "slurmctld",
    "slurmd": "slurmd",
    "scontrol": "slurm-client",
    "munged": "munge",
    "supervisord": "supervisor",
    "ip": "iproute2",
    "debootstrap": "debootstrap",
    "systemctl": "systemd",
    "slurmdbd": "slurmdbd",
    "mariadbd": "mariadb-server",
    "fuser": "psmisc",
    "mkfs.ext4": "e2fsprogs",
    "openssl": "openssl",
    "ssh": "openssh-client",
    "sshd": "openssh-server",
}
_FOR_EVERY_LAB = ("slurmctld", "slurmd", "scontrol", "munged", "supervisord", "ip")
FOR_ACCOUNTING = ("slurmdbd", "mariadbd")
FOR_HOSTS = ("ssh", "sshd")
_NAMESPACES = ("--mount", "--net", "--pid", "--uts", "--ipc", "--time", "--fork", "--mount-proc")


@cache
def why_no_lab(*further_programs: str) -> str | None:
    """What is missing and how to get it, or None."""
    wanted = (*_FOR_EVERY_LAB, *further_programs)
    if missing := [name for name in wanted if not shutil.which(name, path=search_path())]:
        packages = " ".join(_PACKAGE_OF[name] for name in missing)
        return f"the lab needs {', '.join(missing)}; on Debian: sudo apt-get install {packages}"
    if sys.platform != "linux" or os.geteuid() != 0:
        return "the lab needs root on Linux, to make its namespaces"
    probe = subprocess.run(["unshare", *_NAMESPACES, "true"], capture_output=True, text=True)
    return f"the lab needs namespaces: {probe.stderr.strip()}" if probe.returncode else None
