"""The lab's life, and what can be done in it."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path

from slurmroll import dialects
from slurmroll.cluster import reports
from slurmroll.cluster.accounting import DEFAULT_ACCOUNT, SLURMDBD_PORT, uses_slurmdbd
from slurmroll.cluster.files import write_atomically
from slurmroll.cluster.supervisord import SupervisedService
from slurmroll.cluster.systemd import slurmdbd_unit
from slurmroll.errors import Fault, PassingFault, Refused
from slurmroll.revision import Document, Inputs
from slurmroll.site.model import AwsSettings
from slurmroll.slurm import conf, hostlist
from slurmroll_apps.lab import headnode, systemd
from slurmroll_apps.lab.console import Console
from slurmroll_apps.lab.database import LabDatabase
from slurmroll_apps.lab.machine import PROGRAMS, Machine
from slurmroll_apps.lab.requirements import FOR_ACCOUNTING, why_no_lab
from slurmroll_apps.lab.storage import LabStorage

_NOT_UP = {"down", "powered_down", "powering_up", "not_responding"}


class Lab(Console):
    """A ParallelCluster-like head node in its own namespaces, which end with this process.

    `config` and `instance_types` are the texts that it is created from.

    `storage` stands in for EBS, EFS and the NFS server; see `LabStorage`.

    With `accounting`, MariaDB runs too; see `LabDatabase`, which is `database`. The head node's
    slurmdbd is under slurmctld's manager, where systemd has no unit for it until accounting is
    first on. A lab created from a configuration with accounting has the password in place and
    the cluster registered. Its default user is ec2-user.

    munged is supervisord's program "munge", and reads `site.munge.key_file` when it starts. The
    nodes share it, so they follow a change of key at once, which real ones do not.
    """

    def __init__(
        self,
        directory: Path,
        config: str,
        instance_types: str,
        *,
        accounting: bool = False,
        adopt: bool = True,
        clustermgtd: bool = True,
        manager: headnode.Manager = "supervisord",
        slurm: str | None = None,
    ) -> None:
        super().__init__(directory, slurm)
        self.site = headnode.lab_site(self.directory, manager, clustermgtd)
        self.site_file = self.directory / "site.yaml"
        self._inputs = Inputs(
            config=Document(name="cluster-config.yaml", text=config),
            instance_types=Document(name="instance-types-data.json", text=instance_types),
        )
        self.storage = LabStorage(self)
        self.database = LabDatabase(self)
        self._accounting = accounting
        self._adopt = adopt
        self._systemd = manager == "systemd"
        self._variables = (f"SLURM_CONF={self.site.slurm.conf}",)

    def start(self) -> None:
        """Returns with the static nodes up. After `stop`, it is a reboot of every machine."""
        if reason := why_no_lab(*(FOR_ACCOUNTING if self._accounting else ())):
            raise Refused("no_lab", reason)
        revision = dialects.render(self._inputs, self.site)
        environment = self._boot_environment()
        if is_new := not self.site_file.exists():
            headnode.write_head_node(self.directory, self.site, revision, self.cgroup_plugin)
            self._write_fleet_status("RUNNING")
            if self._adopt:
                headnode.leave_inputs(self.site, self._inputs)
            if self._accounting:
                headnode.prepare_accounting(self.site, revision, self.database.password)
        try:
            self._boot(environment)
            if self._accounting:
                self._start_accounting(register=is_new)
            self._start_daemons(revision.static_nodes)
        except BaseException:
            self.stop()
            raise

    def slurmctld_pid(self) -> int | None:
        """As seen from outside, so that it can be signalled. None while it is not running."""
        try:
            inner = int(self.inside(headnode.SLURMCTLD_PID_FILE).read_text())
        except (FileNotFoundError, ValueError):
            return None
        return self._running().outer_pid(inner)

    def supervised(self, program: str) -> SupervisedService:
        """One of supervisord's programs, to be watched or operated from outside."""
        return SupervisedService(program, f"unix://{self.inside(headnode.SUPERVISOR_SOCKET)}", 30)

    def use_aws(self, endpoint: str, instance_id: str) -> None:
        """Make the head node this instance of a moto on the lab's loopback, in us-east-1.

        It changes `site` and the site file, so call it before starting a worker, and again after
        a reboot.
        """
        aws = AwsSettings(region="us-east-1", instance_id=instance_id)
        self.site = self.site.model_copy(update={"aws": aws})
        headnode.write_site_file(self.directory, self.site)
        self.storage.follow(endpoint, instance_id)

    def set_fleet_status(self, status: str) -> None:
        """STOPPED also closes the partitions and ends the nodes; RUNNING after it reopens them."""
        before = json.loads((self.directory / "fleet-status.json").read_text())["status"]
        self._write_fleet_status(status)
        if status == "STOPPED":
            self._set_partitions("INACTIVE")
            self.run("scontrol", "update", "NodeName=ALL", "State=POWER_DOWN_FORCE")
        elif before == "STOPPED" and status == "RUNNING":
            self._set_partitions("UP")

    def add_units(self, units: Mapping[str, str]) -> None:
        """Unit files or drop-ins by name, for a lab under systemd, before or after its start."""
        headnode.write_files({self.directory / "units" / k: text for k, text in units.items()})
        if self._machine:
            self.run("systemctl", "daemon-reload")

    def _boot_environment(self) -> dict[str, str]:
        return {
            **super()._boot_environment(),
            "SLURM_CONF": str(self.site.slurm.conf),
            "LAB_HOSTNAME": headnode.HOSTNAME,
            "LAB_ADDRESS": headnode.ADDRESS,
            "LAB_CGROUP": str(systemd.new_cgroup()) if self._systemd else "",
        }

    def _boot(self, environment: dict[str, str]) -> None:
        init = ["supervisord", "-c", str(self.directory / "supervisord.conf")]
        if self._systemd:
            for_units = {key: environment[key] for key in ("SLURM_CONF", "LAB_ADDRESS")}
            self.add_units(systemd.unit_files(self.directory, for_units))
            init = ["unshare", "--cgroup", "bash", str(PROGRAMS / "boot-systemd.sh")]
        boot = ["bash", str(PROGRAMS / "boot.sh"), *init]
        self._machine = Machine(boot, environment, self.directory / "log/boot.out")
        self.wait_until("supervisord", self._supervisord_answers)
        # By hand, since supervisord would first sleep for a second.
        self.supervised("munge").start()
        self.supervised("cloud").start()
        self.wait_until("munged", self.inside("/run/munge/munge.socket.2").exists)

    def _start_accounting(self, *, register: bool) -> None:
        self.database.start()
        settings = conf.load(str(self.site.slurm.conf), lambda p: Path(p).read_text()).settings
        if not uses_slurmdbd(settings.get("accountingstoragetype")):
            return
        if settings.get("accountingstoragehost") == LabDatabase.EXTERNAL.host:
            self.database.start_external_slurmdbd()
        else:
            if self._systemd:
                self.add_units({"slurmdbd.service": slurmdbd_unit(self.site.slurm)})
                self.run("systemctl", "enable", "--now", "slurmdbd")
            else:
                self.supervised("slurmdbd").start()
            self.wait_for_port("slurmdbd", SLURMDBD_PORT)
        if register:
            add = ("sacctmgr", "--immediate", "add")
            self.run(*add, "cluster", self.site.cluster)
            self.run(*add, "account", DEFAULT_ACCOUNT)
            for user in ("root", headnode.DEFAULT_USER):
                self.run(*add, "user", user, f"account={DEFAULT_ACCOUNT}", "adminlevel=Admin")

    def _start_daemons(self, static_nodes: str) -> None:
        if self._systemd:
            self.run("systemctl", "start", "slurmctld")
        else:
            self.supervised("slurmctld").start()
        self.wait_until("slurmctld", self._controller_answers)
        if static_nodes:
            self.inside(headnode.CLOUD_REQUESTS).write_text(f"adopt {static_nodes}\n")
            self.wait_until("the static nodes", lambda: self._are_up(static_nodes))
        if self.site.services.clustermgtd:
            self.site.heartbeat_file.unlink(missing_ok=True)
            self.supervised("clustermgtd").start()
            self.wait_until("a heartbeat", self.site.heartbeat_file.exists)

    def _supervisord_answers(self) -> bool:
        try:
            self.supervised("munge").status()
        except PassingFault:
            return False
        return True

    def _controller_answers(self) -> bool:
        if not self._systemd and self.supervised("slurmctld").status().state == "failed":
            raise Fault("lab_failed", f"slurmctld did not start\n{self._last_words()}")
        return subprocess.run(self.wrap(["scontrol", "ping"]), capture_output=True).returncode == 0

    def _are_up(self, nodes: str) -> bool:
        states = reports.nodes(self.run("scontrol", "show", "node", nodes))
        return all(not states[node].flags & _NOT_UP for node in hostlist.expand(nodes))

    def _set_partitions(self, state: str) -> None:
        for partition in self.run("sinfo", "--all", "-h", "-o", "%R").split():
            self.run("scontrol", "update", f"PartitionName={partition}", f"State={state}")

    def _write_fleet_status(self, status: str) -> None:
        text = json.dumps({"status": status})
        write_atomically(self.directory / "fleet-status.json", text.encode(), 0o644)
