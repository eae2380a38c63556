"""The demo on real Slurm."""

import shlex
import subprocess
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from slurmroll_apps.demo import configs
from slurmroll_apps.demo.terminal import SLURMROLL, show_command
from slurmroll_apps.lab import Lab


class RealStage:
    description = "real slurmctld, slurmd and munge, in namespaces of their own"
    mishap = (
        "The log's directory does not exist. A rehearsal writes nothing outside its sandbox and "
        "so cannot tell, but the live slurmctld will exit over it."
    )

    def __init__(self, directory: Path, cleanup: ExitStack) -> None:
        lab = cleanup.enter_context(Lab(directory, configs.ORIGINAL, configs.INSTANCE_TYPES))
        self._lab = lab
        self.site, self.site_file = lab.site, lab.site_file
        self.job_log = lab.directory / "history/jobs.log"
        self.jobs = [
            lab.sbatch(f"--nodelist={node}", script="sleep infinity")
            for node in configs.STATIC_NODES
        ]
        lab.wait_until("jobs", lambda: set(map(lab.job_state, self.jobs)) == {"RUNNING"})

    def start_worker(self, env: Mapping[str, str], log: Path) -> Callable[[], bool]:
        with log.open("ab") as output:
            worker = self._lab.spawn(
                [*SLURMROLL, "worker", "--site", self.site_file],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        return lambda: worker.poll() is None

    def job_state(self, job_id: str) -> str:
        return self._lab.job_state(job_id)

    def arrange_mishap(self) -> None:
        """The configuration brings its own."""

    def repair(self) -> None:
        show_command("mkdir", str(self.job_log.parent))
        self.job_log.parent.mkdir()

    def way_in(self) -> str:
        return shlex.join(self._lab.wrap(["sinfo"], cwd=self._lab.directory))
