"""ParallelCluster's node daemons, in an environment of their own in the user's cache."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

VERSION = "3.16.1"


def clustermgtd_program():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "slurmroll"
    cache.mkdir(parents=True, exist_ok=True)
    venv = cache / f"aws-parallelcluster-node-{VERSION}"
    installed = venv / "installed"
    with (cache / f"{venv.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
            requirement = f"aws-parallelcluster-node=={VERSION}"
            subprocess.run([venv / "bin/pip", "install", "--quiet", requirement], check=True)
            installed.touch()
    return venv / "bin/clustermgtd"
