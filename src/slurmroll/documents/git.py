"""What git knows about a folder."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from slurmroll.documents import refusal

_TIMEOUT = 60


@dataclass(frozen=True)
class Checkout:
    root: Path
    folder: Path

    @classmethod
    def around(cls, folder: Path) -> "Checkout | None":
        real = folder.resolve()
        root = next((path for path in (real, *real.parents) if (path / ".git").exists()), None)
        return cls(root, real if real.is_dir() else real.parent) if root else None

    def files(self) -> list[str]:
        """Those in the folder that are not ignored. A submodule comes as one name."""
        listed = self._git("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return sorted({name.rstrip("/") for name in listed.split("\0") if name})

    def commit(self) -> str | None:
        """None before the first one."""
        arguments = ("--porcelain=v2", "--branch", "--untracked-files=normal", "--", ".")
        lines = self._git("status", *arguments).splitlines()
        commit = next(line.split()[2] for line in lines if line.startswith("# branch.oid "))
        changed = any(not line.startswith("#") for line in lines)
        return None if commit == "(initial)" else commit + "-dirty" * changed

    def _git(self, *arguments: str) -> str:
        # A git hook that submits has these set, for a checkout that may be another.
        hidden = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        environment = {name: text for name, text in os.environ.items() if name not in hidden}
        try:
            done = subprocess.run(
                ["git", "--no-optional-locks", *arguments],
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            why = str(error)
        else:
            if done.returncode == 0:
                return os.fsdecode(done.stdout)
            why = done.stderr.decode(errors="replace").strip()
        message = f"is in a git checkout, and git cannot say what to ignore: {why}"
        raise refusal(str(self.folder), None, "unreadable", message)
