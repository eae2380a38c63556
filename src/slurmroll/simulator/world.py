"""Everything that is simulated, as one object that can be pickled."""

from dataclasses import dataclass
from typing import NamedTuple

from slurmroll.simulator.clustermgtd import Clustermgtd
from slurmroll.simulator.controller import Controller
from slurmroll.simulator.daemon import Daemon
from slurmroll.simulator.faults import Rules
from slurmroll.simulator.host import HostTable
from slurmroll.simulator.jobs import Scheduler
from slurmroll.simulator.machines import Machines
from slurmroll.simulator.munge import Munge
from slurmroll.simulator.nodes import NodeTable
from slurmroll.simulator.power import PowerSaving
from slurmroll.simulator.slurmdbd import Accounting, DatabaseServer, Slurmdbd
from slurmroll.simulator.storage import Storage
from slurmroll.simulator.timeline import Delays, Timeline
from slurmroll.simulator.volumes import Volumes
from slurmroll.site.model import SimulatorSettings, Site

_MAPPING = "pcluster/parallelcluster_partition_nodelist_mapping.json"


@dataclass
class Counts:
    """What took effect since the cluster was booted."""

    controller_starts: int = 0
    reconfigures: int = 0
    file_writes: int = 0
    file_removals: int = 0
    clustermgtd_stops: int = 0


class Call(NamedTuple):
    time: float
    name: str
    subject: str  # a path, a name or a host list


class World:
    def __init__(self, site: Site, now: float) -> None:
        year, month = (site.simulator or SimulatorSettings()).slurm_version.split(".")
        self.version = (int(year), int(month))
        # From 23.11, a reconfigure is a restart in all but name.
        self.modern = self.version >= (23, 11)
        self.conf_path = str(site.slurm.conf)
        self.controller_in_foreground = site.services.slurmctld.manager == "supervisord"

        self.created = now
        self.time_skipped = 0.0
        self.timeline = Timeline(now)
        self.delays = Delays()
        self.faults = Rules()
        self.counts = Counts()
        self.calls: list[Call] = []
        self.fleet_status = "RUNNING"

        self.storage = Storage(self)
        self.volumes = Volumes(self)
        self.munge = Munge(site.munge.key_file)
        self.database = DatabaseServer()
        self.slurmdbd = Slurmdbd(self, site)
        self.accounting = Accounting(self, site)
        self.nodes = NodeTable()
        self.machines = Machines(self)
        self.power = PowerSaving(self)
        self.scheduler = Scheduler(self)
        self.controller = Controller(self)
        mapping = str(site.slurm.etc_dir / _MAPPING)
        self.clustermgtd = Clustermgtd(self, mapping) if site.services.clustermgtd else None
        self.hosts = HostTable(self, site)
        self.daemons: dict[str, Daemon] = {
            "munge": self.munge,
            "slurmdbd": self.slurmdbd,
            "slurmctld": self.controller,
        }
        if self.clustermgtd:
            self.daemons["clustermgtd"] = self.clustermgtd

    def settle(self) -> None:
        if self.controller.answers:
            self.scheduler.schedule()

    def run_until(self, moment: float) -> None:
        self.timeline.run_until(moment, self.settle)

    def boot(self) -> None:
        self.munge.start_at_once()
        self.controller.start_at_once()
        if self.clustermgtd:
            self.clustermgtd.start()

    def reboot_head_node(self) -> None:
        self.storage.reboot()
        for daemon in self.daemons.values():
            daemon.die("the head node lost power")
            if daemon.enabled:
                daemon.start()
            else:
                daemon.stop()

    def set_fleet_status(self, status: str) -> None:
        previous, self.fleet_status = self.fleet_status, status
        if status == "STOPPED":
            self.keep_fleet_stopped()
        elif status == "RUNNING" and previous != status:
            self._set_all_partitions("UP")

    def keep_fleet_stopped(self) -> None:
        self._set_all_partitions("INACTIVE")
        names = list(self.machines.running)
        self.scheduler.evict(names, "the fleet was stopped")
        self.machines.terminate(names, replacing=False)
        self.nodes.change(names, power="powered_down", request="", down=False, drain=False)

    def _set_all_partitions(self, state: str) -> None:
        for name, current in self.controller.partition_states.items():
            if current != state:
                self.controller.set_partition_state(name, state)
