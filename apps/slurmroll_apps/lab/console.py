"""What can be done on any machine of a lab."""

import os
import re
import shlex
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from slurmroll.cluster import reports
from slurmroll.errors import Fault, Refused
from slurmroll_apps.lab.machine import PROGRAMS, LabProcess, Machine
from slurmroll_apps.lab.trixie import trixie_tree

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_PLAIN_PATH = re.compile(r"[\w/.+@=-]+")


class Console(ABC):
    """`slurm` is "24.11" for Debian 13's Slurm in place of this machine's.

    It defaults to `SLURMROLL_LAB_SLURM`.
    """

    def __init__(self, directory: Path, slurm: str | None) -> None:
        self.directory = Path(directory).resolve()
        if not _PLAIN_PATH.fullmatch(str(self.directory)):
            raise Refused("no_lab", f"Slurm cannot include files from {self.directory}")
        slurm = slurm or os.environ.get("SLURMROLL_LAB_SLURM") or None
        if slurm not in (None, "22.05", "24.11"):
            raise Refused("no_lab", f"the lab has Slurm 22.05 and 24.11, not {slurm}")
        self._trixie = slurm == "24.11"
        self._variables: tuple[str, ...] = ()  # for every command
        self._machine: Machine | None = None

    @property
    def cgroup_plugin(self) -> str:
        """The one with which slurmd does without cgroups."""
        return "disabled" if self._trixie or _own_slurm() >= (24, 5) else "cgroup/v1"

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @abstractmethod
    def start(self) -> None: ...

    def stop(self) -> None:
        """Ends every process at once. The directory and its logs stay."""
        if self._machine:
            self._machine.stop()
            self._machine = None

    def wrap(self, argv: Sequence[str | Path], *, cwd: Path | None = None) -> list[str]:
        """The command that runs `argv` inside, with the caller's environment and directory."""
        setting = [f"--chdir={cwd or Path.cwd()}", *self._variables]
        return [*self._running().entry(), "env", *setting, *map(str, argv)]

    def run(self, *argv: str | Path, timeout: float = 60) -> str:
        """What the command prints. Raises `Fault` if it fails."""
        done = subprocess.run(
            self.wrap(argv),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        if done.returncode:
            command, output = shlex.join(map(str, argv)), (done.stdout + done.stderr).strip()
            raise Fault("lab_failed", f"{command}: {output}", command=command, output=output)
        return done.stdout

    def spawn(
        self, argv: Sequence[str | Path], *, cwd: Path | None = None, **options: Any
    ) -> LabProcess:
        """Takes the options of `subprocess.Popen`."""
        return self._running().spawn(self.wrap(argv, cwd=cwd), **options)

    def inside(self, path: str | Path) -> Path:
        """The way to a file as the lab sees it, with its mounts. An absolute link leads out."""
        return Path(f"/proc/{self._running().first_pid}/root{path}")

    def sbatch(self, *options: str, script: str = "sleep 3600") -> str:
        clean = ("env", "-i", f"PATH={SYSTEM_PATH}", *self._variables)
        common = ("--parsable", f"--chdir={self.directory}/jobs")
        return self.run(*clean, "sbatch", *common, *options, f"--wrap={script}").strip()

    def job_state(self, job_id: str) -> str:
        return self.run("squeue", "-h", "--states=all", f"--jobs={job_id}", "-o", "%T").strip()

    def node_flags(self, node: str) -> frozenset[str]:
        return reports.nodes(self.run("scontrol", "show", "node", node))[node].flags

    def wait_until(self, what: str, done: Callable[[], object], timeout: float = 60) -> None:
        deadline, pause = time.monotonic() + timeout, 0.005
        while not done():
            if self._running().failed or time.monotonic() > deadline:
                raise Fault("lab_failed", f"gave up waiting for {what}\n{self._last_words()}")
            time.sleep(pause := min(pause * 1.3, 0.1))

    def wait_for_port(self, what: str, port: int) -> None:
        self.wait_until(what, lambda: self.run("ss", "-Hltn", f"sport = {port}"))

    def _running(self) -> Machine:
        if self._machine is None:
            raise Fault("lab_failed", "the lab is not running")
        return self._machine

    def _last_words(self) -> str:
        logs = sorted((self.directory / "log").rglob("*.out"))
        return "\n".join(f"{log}:\n{log.read_text(errors='replace')[-600:]}" for log in logs)

    def _boot_environment(self) -> dict[str, str]:
        return {
            "PATH": SYSTEM_PATH,
            "LAB_DIR": str(self.directory),
            "LAB_PROGRAMS": str(PROGRAMS),
            "LAB_USR": str(trixie_tree() / "usr") if self._trixie else "",
        }


def _own_slurm() -> tuple[int, int]:
    printed = subprocess.check_output(["slurmd", "-V"], env={"PATH": SYSTEM_PATH}, text=True)
    return reports.version(printed) or (0, 0)
