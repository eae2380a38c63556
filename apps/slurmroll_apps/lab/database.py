"""The lab's MariaDB, and a slurmdbd that stands for one on another machine."""

from __future__ import annotations

import secrets
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from slurmroll.cluster.accounting import password_line
from slurmroll.revision import Endpoint
from slurmroll_apps.lab import headnode
from slurmroll_apps.lab.cache import cached, run_outside
from slurmroll_apps.lab.console import Console

if TYPE_CHECKING:
    from slurmroll_apps.lab.lab import Lab

_SOCKET = "/run/lab/mariadb.sock"
_SMALL = ("innodb-log-file-size=4M", "innodb-buffer-pool-size=32M")


class MariaDb:
    """At the host name "database".

    USER has all rights on every database whose name starts with "lab", and none exists at first.
    `password` is its current password.
    """

    USER = "accountant"

    def __init__(self, host: Console, start_server: Callable[[], object]) -> None:
        self._host = host
        self._start_server = start_server
        self.password = f"pw-{secrets.token_hex(8)}"
        self.options_file = host.directory / "mariadb.cnf"

    def set_password(self, password: str) -> None:
        """At once, so a slurmdbd that has the old one stops serving."""
        quoted = password.replace("\\", "\\\\").replace("'", "''")
        self.sql(f"ALTER USER {self.USER} IDENTIFIED BY '{quoted}'")
        self.password = password

    def sql(self, statements: str) -> str:
        """As the server's root. Rows come back with tabs between their columns."""
        options = ("--no-defaults", f"--socket={_SOCKET}", "--default-character-set=utf8mb4")
        return self._host.run("mariadb", *options, "--skip-column-names", "-e", statements)

    def start(self) -> None:
        data = self._host.directory / "mariadb"
        if not data.exists():
            shutil.copytree(_initialised_data(), data)
            settings = (
                *("[mariadbd]", "user=root", f"datadir={data}", f"socket={_SOCKET}", *_SMALL),
                *("pid-file=/run/lab/mariadb.pid", "skip-name-resolve", "innodb-use-native-aio=0"),
                # Only the lab's processes are ever killed, and the kernel keeps their writes.
                *("debug-no-sync", "innodb-flush-log-at-trx-commit=2"),
            )
            headnode.write_files({self.options_file: "".join(f"{line}\n" for line in settings)})
        self._start_server()
        self._host.wait_until("MariaDB", self._host.inside(_SOCKET).exists)
        self.sql(f"CREATE USER IF NOT EXISTS {self.USER}; GRANT ALL ON `lab%`.* TO {self.USER}")
        self.set_password(self.password)


class LabDatabase(MariaDb):
    """Name it in a configuration as `Database: {Uri: URI, UserName: USER, ...}`.

    `lab.supervised("mariadb")` stops and starts the server.

    For `ExternalSlurmdbd`, name EXTERNAL's host and port, and call `start_external_slurmdbd`. A
    lab whose files already name it starts it by itself.
    """

    URI = "database:3306"
    EXTERNAL = Endpoint(host="accounting", port=16819)

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab, lambda: lab.supervised("mariadb").start())
        self._lab = lab

    def start_external_slurmdbd(self) -> None:
        """Returns once it listens. `lab.supervised("external-slurmdbd")` stops it."""
        lines = (
            f"DbdHost={headnode.HOSTNAME}",
            f"DbdPort={self.EXTERNAL.port}",
            "PidFile=/run/lab/external-slurmdbd.pid",
            "StorageType=accounting_storage/mysql",
            "StorageHost=database",
            "StorageLoc=lab_external",
            f"StorageUser={self.USER}",
            password_line(self.password),
        )
        conf = self._lab.directory / "external/slurmdbd.conf"
        headnode.write_files({conf: "".join(f"{line}\n" for line in lines)}, 0o600)
        self._lab.supervised("external-slurmdbd").start()
        self._lab.wait_for_port("the external slurmdbd", self.EXTERNAL.port)


def _initialised_data() -> Path:
    def install(directory: Path) -> None:
        options = ("--no-defaults", "--user=root", "--skip-test-db", "--skip-name-resolve")
        sizes = (f"--{setting}" for setting in _SMALL)
        run_outside("mariadb-install-db", *options, f"--datadir={directory}", *sizes)

    return cached("mariadb", f"{run_outside('mariadbd', '--version')} {_SMALL}", install)
