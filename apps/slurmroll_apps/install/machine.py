"""What the units need of this machine: root, systemd, the programs and a user."""

import os
import pwd
import re
import shutil
import socket
import subprocess
import sysconfig
from contextlib import suppress
from pathlib import Path

from slurmroll.cluster.commands import search_path
from slurmroll.errors import Fault, Refused
from slurmroll_apps.install.units import RUNNER

USER = "slurmroll"

_SCRIPTS = Path(sysconfig.get_path("scripts"))
_OLDEST_REDIS = 7


def require_root_and_systemd() -> None:
    if os.geteuid() != 0:
        raise Refused("not_root", "--install writes systemd units: run it as root")
    if not Path("/run/systemd/system").is_dir():
        message = "systemd does not run here: leave out --install, and supervise `slurmroll worker`"
        raise Refused("no_systemd", message)


def own_program() -> Path:
    if not (program := _SCRIPTS / "slurmroll").is_file():
        message = f"there is no {program}: install slurmroll in an environment of its own"
        raise Refused("program_missing", message)
    return program


def redis_server() -> Path:
    """The one that was installed with us comes before the system's, which is often old."""
    found = shutil.which("redis-server", path=os.pathsep.join([str(_SCRIPTS), search_path()]))
    advice = f"install Redis {_OLDEST_REDIS} or newer, or join another with --redis URL"
    if found is None:
        raise Refused("program_missing", f"there is no redis-server: {advice}")
    version = re.search(r"v=((\d+)[.\d]*)", RUNNER.run([found, "--version"]).stdout)
    if version and int(version[2]) < _OLDEST_REDIS:
        raise Refused("redis_too_old", f"{found} is version {version[1]}: {advice}")
    return Path(found).absolute()


def add_user() -> bool:
    """False if it was there already."""
    with suppress(KeyError):
        pwd.getpwnam(USER)
        return False
    options = ["--system", "--user-group", "--home-dir=/nonexistent", "--shell=/sbin/nologin"]
    if not (result := RUNNER.run(["useradd", *options, USER])).ok:
        raise result.fault(Fault, "user_not_added")
    return True


def user_can_run(program: Path) -> bool:
    user = pwd.getpwnam(USER)
    with suppress(OSError, subprocess.SubprocessError):
        subprocess.run(
            [program, "--version"],
            user=user.pw_uid,
            group=user.pw_gid,
            extra_groups=[],
            cwd="/",
            env={},
            capture_output=True,
            check=True,
            timeout=60,
        )
        return True
    return False


def make_state_directory(name: str) -> None:
    """StateDirectory= does this from systemd 235 on, and Amazon Linux 2 has 219."""
    directory, user = Path("/var/lib", name), pwd.getpwnam(USER)
    directory.mkdir(mode=0o700, exist_ok=True)
    os.chown(directory, user.pw_uid, user.pw_gid)


def is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=2):
        return True
    return False


def not_roots_own(*paths: Path) -> Path | None:
    """The first of these or their folders that belongs to another user."""
    around = (part for path in paths for part in (path.resolve(), *path.resolve().parents))
    return next((part for part in around if part.stat().st_uid != 0), None)
