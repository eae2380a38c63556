"""Running a script as root: on this machine, or on another through the system's OpenSSH."""

import re
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from slurmroll.cluster.commands import Result, Runner
from slurmroll.cluster.hosts import Unseen
from slurmroll.errors import Fault
from slurmroll.revision import Address
from slurmroll.site.model import Site

# The script comes on standard input, all at once: bash would read a pipe byte by byte.
_READ_AND_RUN = 'eval "$(cat)"'
_AS_ANYONE = f"sh -c '{_READ_AND_RUN}'"
_AS_ROOT = (
    f"""sh -c 'test "$(id -u)" = 0 || exec sudo -n sh -c "$0"; eval "$0"' '{_READ_AND_RUN}'"""
)
# ssh keeps the first value of an option, so these prevail over any configuration.
_FIXED = (
    *("BatchMode=yes", "StrictHostKeyChecking=yes", "RequestTTY=no", "RemoteCommand=none"),
    *("ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "LogLevel=ERROR"),
)
# Either can reach a ProxyCommand, which a shell runs.
_HOST = re.compile(r"[\w:][\w.:-]*", re.ASCII)
_USER = re.compile(r"\w[\w.@-]*", re.ASCII)
_SSH_FAILED = 255
_UNKNOWN_KEY = re.compile(r"No \S+ host key is known")
_REFUSED = re.compile(
    r"Host key verification failed|Permission denied|Too many authentication|Unable to negotiate"
    r"|Bad (configuration|owner)|command-line"
)
_HOST_AND_PORT = re.compile(
    r"^ssh: connect to host \S+ port \d+: |^\S+@\S+: |(?<=hostname) \S+(?=:)"
    r"|(?<=server) \S+(?= not)| (by|to|with) \S+ port \d+"
)
_MAX_KEPT = 256  # each kept connection is a process
_MAX_SOCKET_PATH = 90  # of 107 bytes, less the suffix that ssh adds while it binds
_SOCKET_NAME = 12


class Transport:
    def __init__(self, site: Site, runner: Runner) -> None:
        self._settings = site.ssh
        self._runner = runner
        self._sockets = site.state_dir / "ssh"

    def run_here(self, script: bytes) -> Result:
        return self._runner.run(["sh", "-c", _READ_AND_RUN], stdin=script)

    def sockets(self, addresses: Mapping[str, Address]) -> dict[str, Path]:
        """For the hosts that have an open connection to share, or may keep one."""
        if not can_share(self._sockets.parent):
            return {}
        found = {}
        with suppress(OSError):  # connections are then made afresh
            self._sockets.mkdir(mode=0o700, exist_ok=True)
            taken = {path.name for path in self._sockets.iterdir()}
            settings = repr(self._settings)
            for name, address in addresses.items():
                key = f"{name} {address.host} {address.port} {address.user} {settings}"
                socket = sha256(key.encode(errors="replace")).hexdigest()[:_SOCKET_NAME]
                if socket in taken or len(taken) < _MAX_KEPT:
                    taken.add(socket)
                    found[name] = self._sockets / socket
        return found

    def run(self, name: str, address: Address, socket: Path | None, script: bytes) -> Result:
        result = self._runner.run(self._command(name, address, socket), stdin=script)
        if address.host and result.status == _SSH_FAILED and _UNKNOWN_KEY.search(result.stderr):
            # Sites list a key under the host's name as often as under its address.
            command = self._command(name, address, socket, f"HostKeyAlias={name}")
            return self._runner.run(command, stdin=script)
        return result

    def _command(self, name: str, address: Address, socket: Path | None, *more: str) -> list[str]:
        settings = self._settings
        host, user = address.host or name, address.user or settings.user
        for text, pattern in ((name, _HOST), (host, _HOST), (user or "root", _USER)):
            if not pattern.fullmatch(text):
                raise Fault("bad_name", f"{text[:80]!r} cannot name a host or a user for SSH")
        options = [
            *_FIXED,
            *([f"User={user}"] if user else []),
            *([f"Port={address.port}"] if address.port else []),
            *("ControlMaster=auto", f"ControlPersist={settings.keep_open}"),
            *settings.options,
            *more,
            f"ConnectTimeout={settings.connect_timeout}",
            # A kept connection to a host that has lost power is silent, not closed.
            f"ServerAliveInterval={-(-settings.connect_timeout // 2)}",
            "ServerAliveCountMax=1",
        ]
        path = str(socket).replace("%", "%%") if socket else "none"
        remote = _AS_ROOT if settings.sudo else _AS_ANYONE
        # ssh closes every descriptor that it inherits, so no kept connection holds a step's lock.
        return ["ssh", "-S", path, *(f"-o{option}" for option in options), "--", host, remote]


def can_share(state_dir: Path) -> bool:
    return len(bytes(state_dir / "ssh")) + 1 + _SOCKET_NAME <= _MAX_SOCKET_PATH


def why_unseen(result: Result) -> Unseen:
    """For a script that did not run to its end."""
    said = result.stderr.strip() or result.stdout.strip()
    if "IDENTIFICATION HAS CHANGED" in said:
        return Unseen("its host key is not the one in known_hosts", refused=True)
    if _UNKNOWN_KEY.search(said):
        return Unseen("its host key is not in known_hosts; add it there", refused=True)
    reason = said.rpartition("\n")[2][-300:] or "the connection was lost"
    reason = _HOST_AND_PORT.sub("", reason)  # so that hosts with one fault share one reason
    return Unseen(reason, refused=result.status != _SSH_FAILED or bool(_REFUSED.search(said)))
