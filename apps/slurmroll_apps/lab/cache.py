"""Directories that are slow to make, kept in the user's cache."""

import fcntl
import os
import shutil
import subprocess
import zlib
from collections.abc import Callable
from pathlib import Path

from slurmroll.cluster.commands import search_path
from slurmroll.errors import Fault


def cached(subject: str, recipe: str, make: Callable[[Path], object]) -> Path:
    """Another `recipe` gives another directory."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "slurmroll"
    cache.mkdir(parents=True, exist_ok=True)
    finished = cache / f"{subject}-{zlib.crc32(recipe.encode()):08x}"
    unfinished = finished.with_suffix(".unfinished")
    with finished.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(unfinished, ignore_errors=True)
            make(unfinished)
            unfinished.rename(finished)
    return finished


def run_outside(*argv: str) -> str:
    env = {**os.environ, "PATH": search_path()}
    done = subprocess.run(argv, capture_output=True, text=True, timeout=1800, env=env, check=False)
    if done.returncode:
        output = (done.stdout + done.stderr)[-2000:]
        raise Fault("lab_failed", f"cannot prepare the lab: {output}", command=" ".join(argv))
    return done.stdout
