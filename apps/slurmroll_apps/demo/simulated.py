"""The demo on a simulated cluster."""

import shlex
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import yaml

from slurmroll.cluster.files import write_atomically
from slurmroll.revision import Document, Inputs
from slurmroll.simulator import SimulatedCluster, create_head_node, site_in
from slurmroll_apps.demo import configs
from slurmroll_apps.demo.terminal import SLURMROLL, say
from slurmroll_apps.tethered import Tethered

SITE_FILE = "site.yaml"
JOB_LOG = Path("/var/log/slurm/history/jobs.log")  # the simulator never opens it


def create_cluster(directory: Path) -> SimulatedCluster:
    """With a job on each static node. The site file comes last, so it marks a complete cluster."""
    site = site_in(directory, "demo")
    inputs = Inputs(
        config=Document(name="cluster.yaml", text=configs.ORIGINAL),
        instance_types=Document(name="instance-types.json", text=configs.INSTANCE_TYPES),
    )
    cluster = create_head_node(site, inputs, shared=True)
    for node in configs.STATIC_NODES:
        cluster.submit_job(nodes=node)
    text = yaml.safe_dump(site.model_dump(mode="json", exclude_unset=True))
    write_atomically(directory / SITE_FILE, text.encode(), 0o644)
    return cluster


class SimulatedStage:
    job_log = JOB_LOG
    description = "a simulated cluster"
    mishap = "The simulator is told to make slurmctld exit as it starts."

    def __init__(self, directory: Path, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self.site_file = directory / SITE_FILE
        self._cluster = create_cluster(directory)
        self.site = self._cluster.site
        self.jobs = [job.id for job in self._cluster.slurm.jobs()]

    def start_worker(self, env: Mapping[str, str], log: Path) -> Callable[[], bool]:
        worker = Tethered([*SLURMROLL, "worker", "--site", self.site_file], log, env)
        self._cleanup.callback(worker.kill)
        return lambda: worker.running

    def job_state(self, job_id: str) -> str:
        return self._cluster.job(job_id).state

    def arrange_mishap(self) -> None:
        self._cluster.faults.die_after_start()

    def repair(self) -> None:
        self._cluster.faults.clear()
        say("The simulated fault is gone.")

    def way_in(self) -> str:
        return shlex.join(["ls", "-R", str(self.site.slurm.etc_dir)])
