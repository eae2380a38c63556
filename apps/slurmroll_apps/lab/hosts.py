"""A lab of separate hosts, whose packages are installed and not yet configured."""

import itertools
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from slurmroll.errors import Refused
from slurmroll.revision import Distribution
from slurmroll.site.model import Site
from slurmroll_apps.lab import headnode
from slurmroll_apps.lab.cache import run_outside
from slurmroll_apps.lab.console import SYSTEM_PATH, Console
from slurmroll_apps.lab.database import MariaDb
from slurmroll_apps.lab.machine import PROGRAMS, Machine
from slurmroll_apps.lab.requirements import FOR_HOSTS, why_no_lab

BACKUP = "backup"

_plugs = (f"plug{number}" for number in itertools.count())  # an old one lingers after its host

_SSHD_CONFIG = """\
HostKey /etc/ssh/host_key
AuthorizedKeysFile /etc/ssh/authorized_keys
PasswordAuthentication no
KbdInteractiveAuthentication no
LogLevel VERBOSE
Subsystem sftp internal-sftp
"""


class _Switch(Console):
    def start(self) -> None:
        boot = ["bash", str(PROGRAMS / "switch.sh")]
        self._machine = Machine(boot, self._boot_environment(), self.directory / "log/switch.out")
        self.wait_until("the switch", lambda: self.inside("/run/lab/ready").exists())

    def boot(self, arguments: Sequence[str], variables: dict[str, str], log: Path) -> Machine:
        boot = ["bash", str(PROGRAMS / "host.sh"), *arguments]
        return Machine(boot, self._boot_environment() | variables, log, like=self._running())


class LabHost(Console):
    """It has its own name, address, processes, /etc, /var/spool, /var/lib, /var/log and sshd.

    Its daemons are under a stand-in for systemctl. Its disk lasts as long as the lab.
    """

    def __init__(
        self, switch: _Switch, slurm: str | None, name: str, number: int, shares: dict[str, str]
    ) -> None:
        super().__init__(switch.directory, slurm)
        self.name = name
        self.address = f"198.18.0.{number}"  # reserved for test networks
        self._switch, self._shares = switch, shares
        self._mac = f"02:00:00:00:00:{number:02x}"
        self._plug = ""

    def start(self) -> None:
        """After `stop` it is a reboot, at which enabled daemons start."""
        self.power_on()
        self.wait_for_boot()

    def stop(self) -> None:
        """A power cut: nobody is told."""
        if self._machine and not self._machine.failed:
            subprocess.run(self._switch.wrap(["ip", "link", "delete", self._plug]), check=False)
        super().stop()

    def power_on(self) -> None:
        self._plug = next(_plugs)
        arguments = (self.name, self.address, self._mac, self._plug)
        log = self.directory / f"log/{self.name}.out"
        self._machine = self._switch.boot(arguments, self._shares, log)

    def wait_for_boot(self) -> None:
        self.wait_until(self.name, lambda: self.inside(f"/run/lab/booted-{self.name}").exists())


class LabOfHosts(LabHost):
    """The head node, whose root can log in to each of `others`. `lab[name]` is any host.

    With `shared`, all have one /etc/slurm. The host named BACKUP shares /var/spool/slurmctld with
    the head node. `database.start()` gives the head node a MariaDB.
    """

    def __init__(
        self,
        directory: Path,
        others: Sequence[str],
        distribution: Distribution = "ssh",
        *,
        slurm: str | None = None,
    ) -> None:
        def shares(name: str) -> dict[str, str]:
            return {
                "LAB_SHARED_ETC": "yes" if distribution == "shared" else "",
                "LAB_SHARED_STATE": "yes" if BACKUP in others and name in (head, BACKUP) else "",
            }

        head, switch = headnode.HOSTNAME, _Switch(directory, slurm)
        super().__init__(switch, slurm, head, 1, shares(head))
        self.others = {
            name: LabHost(switch, slurm, name, number, shares(name))
            for number, name in enumerate(others, 2)
        }
        self.database = MariaDb(self, lambda: self.run("systemctl", "start", "mariadb"))
        self.site = Site.model_validate(
            {
                "cluster": "lab",
                "state_dir": self.directory / "state",
                "distribution": distribution,
                "slurm": {"etc_dir": "/etc/slurm", "bin_dir": "/usr/bin", "sbin_dir": "/usr/sbin"},
            }
        )
        self._variables = ("HOME=/run/root", f"PATH={SYSTEM_PATH}")

    def __getitem__(self, name: str) -> LabHost:
        return self if name == self.name else self.others[name]

    def start(self) -> None:
        if reason := why_no_lab(*FOR_HOSTS):
            raise Refused("no_lab", reason)
        hosts = (self, *self.others.values())
        self._write_files(hosts)
        with ExitStack() as on_failure:
            on_failure.callback(self.stop)
            self._switch.start()
            for host in hosts:
                host.power_on()
            for host in hosts:
                host.wait_for_boot()
            on_failure.pop_all()

    def stop(self) -> None:
        """Ends every host. The directory and its logs stay."""
        for machine in (self, *self.others.values(), self._switch):
            Console.stop(machine)

    def _write_files(self, hosts: Sequence[LabHost]) -> None:
        for name in ("jobs", "log", "keys", "state"):
            (self.directory / name).mkdir(parents=True, exist_ok=True)
        addresses = "".join(f"{host.address} {host.name}\n" for host in hosts)
        files = {
            "hosts": f"127.0.0.1 localhost\n{addresses}{self.address} database\n",
            # Without DNS, an unknown name fails at once and not after 10 s.
            "nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files\n",
            "shadow": "root:*:1::::::\nguest:*:1::::::\n",
            "ssh/sshd_config": _SSHD_CONFIG,
            "ssh/ssh_config": f"IdentityFile {self.directory}/keys/.login\n",
            "ssh/authorized_keys": self._new_key(".login"),
            "ssh/ssh_known_hosts": "".join(f"{h.name} {self._new_key(h.name)}" for h in hosts),
        }
        headnode.write_files({self.directory / "etc" / name: text for name, text in files.items()})

    def _new_key(self, name: str) -> str:
        path = self.directory / "keys" / name
        path.unlink(missing_ok=True)
        run_outside("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", str(path))
        return Path(f"{path}.pub").read_text()
