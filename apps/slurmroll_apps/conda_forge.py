"""Programs that this machine lacks, fetched once from conda-forge into the user's cache."""

import asyncio
import fcntl
import os
import shutil
import sys
import tempfile
from pathlib import Path

from slurmroll.errors import Refused


def program(name: str) -> Path:
    """`name` on PATH, else the program of that name in conda-forge's package of that name."""
    if found := shutil.which(name):
        return Path(found)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "slurmroll"
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / name
    complete = prefix / ".complete"
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Fetching {name} from conda-forge into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            with tempfile.TemporaryDirectory(dir=cache) as downloads:
                asyncio.run(_install(name, prefix, Path(downloads)))
            complete.touch()
    return prefix / "bin" / name


async def _install(name: str, prefix: Path, downloads: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise Refused(
            "program_missing",
            f"{name} is not on PATH: install it, or let slurmroll fetch it: pip install py-rattler",
        ) from None
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [name],
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, downloads / "packages", show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise Refused(
            "program_missing", f"{name} is not on PATH, and conda-forge did not give it: {error}"
        ) from error
