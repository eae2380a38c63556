"""What the contract tests need besides the Cluster interface, on the lab and on the simulator."""

import math
import os
import signal
from contextlib import contextmanager
from pathlib import Path

from slurmroll.cluster.interface import NodeCommand
from slurmroll.revision import Document, Inputs
from slurmroll.simulator import create_head_node, site_in
from slurmroll_apps.lab import LabDatabase
from tests.support.lab import INSTANCE_TYPES, cluster_in, eventually, with_timing


class Bench:
    def until(self, done, seconds=30):
        deadline = self.cluster.clock.now() + seconds
        while not done():
            assert self.cluster.clock.now() < deadline, "it never happened"
            self.cluster.clock.sleep(self.pause)

    def flags(self, node):
        return self.cluster.slurm.nodes()[node].flags

    def job(self, job_id):
        return next((job for job in self.cluster.slurm.jobs() if job.id == job_id), None)

    def running_job(self, node):
        job_id = self.submit(node)
        self.until(lambda: self.job(job_id).state == "RUNNING")
        return job_id

    def start_controller(self):
        self.cluster.slurmctld.start()
        self.until(self.cluster.slurm.ping)

    def restart_controller(self):
        self.cluster.slurmctld.stop()
        self.start_controller()

    def tidy(self):
        """So that tests can share one cluster."""
        slurm = self.cluster.slurm
        self.start_controller()
        if not slurm.live_config().matches_disk:
            self.restart_controller()
        slurm.cancel_jobs([job.id for job in slurm.jobs()])
        self.until(lambda: not slurm.jobs())
        for name in slurm.reservations():
            slurm.unfence(name)
        drained = [name for name, node in slurm.nodes().items() if "drain" in node.flags]
        slurm.update_nodes(drained, NodeCommand.UNDRAIN)
        slurm.set_partition_state("q", "UP")
        self.cluster.clustermgtd.stop()


class RealBench(Bench):
    pause = 0.02
    scheduling_round = 1.5

    def __init__(self, lab, moto=None):
        self._lab = lab
        self._moto = moto
        self.site = lab.site
        self.cluster = cluster_in(lab)
        self.impatient_cluster = cluster_in(lab, with_timing(lab.site, command=0.5))

    def submit(self, node, name="job"):
        return self._lab.sbatch(f"--nodelist={node}", f"--job-name={name}", "--no-requeue")

    def reserve(self, name, node):
        when = ("StartTime=now", "Duration=60", "Users=root")
        self._lab.run("scontrol", "create", f"ReservationName={name}", f"Nodes={node}", *when)

    def crash_controller(self):
        os.kill(self._lab.slurmctld_pid(), signal.SIGKILL)

    def set_fleet_status(self, status):
        self._lab.set_fleet_status(status)

    def new_volume(self, formatted=False):
        volume_id = self._moto.volume()
        self._lab.storage.create_volume(volume_id, {} if formatted else None)
        return volume_id

    def set_reachable(self, mount, reachable):
        self._lab.storage.set_efs_reachable(mount.source.removesuffix(":/"), reachable)

    @contextmanager
    def used_by_nobody(self, directory):
        user = self._lab.spawn(["setpriv", "--reuid=nobody", "sleep", "60"], cwd=directory)
        eventually(lambda: Path(f"/proc/{user.pid}/comm").read_text() == "sleep\n")
        yield
        user.kill()
        user.wait()

    def set_password(self, password):
        self._lab.database.set_password(password)

    def set_database_reachable(self, reachable):
        self._lab.database.start() if reachable else self._lab.supervised("mariadb").stop()

    def start_external_slurmdbd(self):
        self._lab.database.start_external_slurmdbd()


class SimulatedBench(Bench):
    pause = 0.1
    scheduling_round = 60

    def __init__(self, simulated):
        self.site = simulated.site
        self.cluster = self.impatient_cluster = simulated
        simulated.set_delays(node_boot=3)

    def submit(self, node, name="job"):
        return self.cluster.submit_job("q", nodes=node, name=name, requeue=False)

    def reserve(self, name, node):
        self.cluster.admin.reserve(name, node)

    def crash_controller(self):
        self.cluster.faults.kill("slurmctld")

    def set_fleet_status(self, status):
        self.cluster.admin.set_fleet_status(status)

    def new_volume(self, formatted=False):
        self.cluster.admin.create_volume("vol-1", formatted)
        return "vol-1"

    def set_reachable(self, mount, reachable):
        delay = 0 if reachable else math.inf
        self.cluster.admin.create_file_system(mount.source, reachable_after=delay)

    @contextmanager
    def used_by_nobody(self, directory):
        self.cluster.admin.set_busy(directory, users=["nobody"])
        yield
        self.cluster.admin.set_busy(directory, False)

    def set_password(self, password):
        self.cluster.admin.create_database(LabDatabase.USER, password)

    def set_database_reachable(self, reachable):
        self.cluster.admin.set_database_reachable(reachable)

    def start_external_slurmdbd(self):
        external = LabDatabase.EXTERNAL
        self.cluster.admin.set_external_slurmdbd(external.host, external.port)


def inputs_of(config):
    return Inputs(
        config=Document(name="cluster.yaml", text=config),
        instance_types=Document(name="types.json", text=INSTANCE_TYPES),
    )


def simulated_bench(directory, config, **overrides):
    """With its daemons under supervisord, like the lab's."""
    site = site_in(directory, services={"slurmctld": {"manager": "supervisord"}}, **overrides)
    return SimulatedBench(create_head_node(site, inputs_of(config)))
