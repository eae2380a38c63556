"""Slurm 24.11, from a Debian 13 tree that is fetched once and kept in the user's cache."""

import shutil
from pathlib import Path

from slurmroll_apps.lab.cache import cached, run_outside

# No Python: the lab lays this tree's /usr over the machine's, whose own must show through.
_PACKAGES = "slurmctld,slurmd,slurmdbd,slurm-client,munge,iproute2,systemd"


def trixie_tree() -> Path:
    """Takes about a minute and 400 MB the first time."""
    return cached("trixie", _PACKAGES, _fetch)


def _fetch(tree: Path) -> None:
    # In namespaces, so that its mounts and any daemon that it starts end with it.
    run_outside(
        *("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"),
        *("debootstrap", "--variant=minbase", f"--include={_PACKAGES}"),
        *("trixie", str(tree), *_configured_mirror()),
    )


def _configured_mirror() -> list[str]:
    """apt's Debian mirror. Without one, debootstrap has a default."""
    if not shutil.which("apt-get"):
        return []
    listed = run_outside("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian")
    return listed.split()[:1]
