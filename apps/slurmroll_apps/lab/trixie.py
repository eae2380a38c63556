"""Slurm 24.11, from a Debian 13 tree that is fetched once and kept in the user's cache."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from slurmroll.errors import Fault

# No Python: the lab lays this tree's /usr over the machine's, whose own must show through.
_PACKAGES = "slurmctld,slurmd,slurm-client,munge,iproute2,systemd"


def trixie_tree() -> Path:
    """Takes about a minute and 400 MB the first time."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "slurmroll"
    cache.mkdir(parents=True, exist_ok=True)
    tree, unfinished = cache / "trixie", cache / "trixie.unfinished"
    with (cache / "trixie.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tree.exists():
            shutil.rmtree(unfinished, ignore_errors=True)
            # In namespaces, so that its mounts and any daemon that it starts end with it.
            _run(
                *("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"),
                *("debootstrap", "--variant=minbase", f"--include={_PACKAGES}"),
                *("trixie", str(unfinished), *_configured_mirror()),
            )
            unfinished.rename(tree)
    return tree


def _configured_mirror() -> list[str]:
    """apt's Debian mirror. Without one, debootstrap has a default."""
    if not shutil.which("apt-get"):
        return []
    return _run("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split()[:1]


def _run(*argv: str) -> str:
    done = subprocess.run(argv, capture_output=True, text=True, timeout=1800, check=False)
    if done.returncode:
        output = (done.stdout + done.stderr)[-2000:]
        raise Fault("lab_failed", f"cannot fetch Slurm 24.11: {output}", command=" ".join(argv))
    return done.stdout
