"""The cluster whose head node is this machine."""

import time
from collections.abc import Callable, Mapping, Sequence

from slurmroll.cluster.clients import Clients
from slurmroll.cluster.commands import Runner
from slurmroll.cluster.files import LocalFiles
from slurmroll.cluster.fleet import RealFleet
from slurmroll.cluster.interface import Rehearsal, Service
from slurmroll.cluster.mounts import RealMounts
from slurmroll.cluster.slurm import RealSlurm
from slurmroll.cluster.slurmdbd import RealAccounting
from slurmroll.cluster.ssh.hosts import RealHosts
from slurmroll.cluster.ssh.script import settings_of
from slurmroll.cluster.supervisord import SupervisedService
from slurmroll.cluster.systemd import SystemdService, slurmdbd_unit
from slurmroll.cluster.volumes import RealVolumes
from slurmroll.rehearsal.rehearser import Rehearser
from slurmroll.site.model import ServiceSettings, Site


class SystemClock:
    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(max(seconds, 0))


class RealCluster:
    """Making one touches nothing.

    Every subprocess inherits `inherited_fds()`, so one that outlives the worker keeps its lock.
    """

    def __init__(self, site: Site, *, inherited_fds: Callable[[], Sequence[int]] = tuple) -> None:
        runner = Runner(site.timing.command, inherited_fds)
        clustermgtd = site.services.clustermgtd
        self.clock = SystemClock()
        self.files = LocalFiles()
        clients = Clients(site, runner, self.files)
        self.slurm = RealSlurm(clients)
        self.slurmctld = _service(
            "slurmctld",
            site.services.slurmctld,
            runner,
            lambda: clients.live_setting("slurmctldlogfile"),
        )
        self.clustermgtd = _service("clustermgtd", clustermgtd, runner) if clustermgtd else None
        self.fleet = RealFleet(site, runner, self.files)
        self.mounts = RealMounts(site, runner, self.files)
        self.volumes = RealVolumes(site, runner, self.files)
        self.slurmdbd = _service(
            "slurmdbd",
            settings_of(site.services, "slurmdbd"),
            runner,
            unit_if_missing=slurmdbd_unit(site.slurm),
        )
        self.munge = _service("munge", settings_of(site.services, "munge"), runner)
        self.accounting = RealAccounting(site, clients, self.files)
        self.hosts = RealHosts(site, runner, clients)
        self._rehearser = Rehearser(site, runner, self.files, self.slurm)

    def rehearse(self, changes: Mapping[str, str | None]) -> Rehearsal:
        return self._rehearser.rehearse(changes)


def _service(
    daemon: str,
    settings: ServiceSettings,
    runner: Runner,
    log_file: Callable[[], str | None] = lambda: None,
    unit_if_missing: str | None = None,
) -> Service:
    name = settings.name or daemon
    if settings.manager == "systemd":
        return SystemdService(name, runner, log_file, unit_if_missing)
    return SupervisedService(name, settings.url, runner.timeout, optional=bool(unit_if_missing))
