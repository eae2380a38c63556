"""Slurm's client programs, kept working whatever is in slurm.conf.

A syntax error there breaks every client, and a missing include stalls each for a minute. So they
get a configuration of our own that says only how to reach the controller.
"""

import re
from collections.abc import Collection
from contextlib import suppress

from slurmroll.cluster import reports
from slurmroll.cluster.commands import Result, Runner
from slurmroll.cluster.files import write_atomically
from slurmroll.cluster.interface import Files, content_of
from slurmroll.errors import Fault, PassingFault, Refused
from slurmroll.site.model import Site
from slurmroll.slurm.syntax import Line, format_pairs, read_lines

_CONTROLLER_KEYS = {
    *("slurmctldhost", "slurmctldaddr"),
    *("controlmachine", "controladdr", "backupcontroller", "backupaddr"),
}
_CONTACT_KEYS = {
    *_CONTROLLER_KEYS,
    *("clustername", "slurmuser", "plugindir", "selecttype", "hashplugin"),
    *("slurmctldport", "communicationparameters"),
    *("authtype", "authinfo", "tlstype", "tlsparameters"),
    "rebootprogram",  # scontrol refuses a reboot unless its own configuration has one
}
_ACCOUNTING_KEYS = {
    f"accountingstorage{part}"
    for part in ("type", "host", "backuphost", "port", "user", "pass", "parameters")
}
# How long a client waits for an answer, and also how long it retries a stopped controller.
_PATIENCE = 10
_MAX_PATIENCE = 100  # above this, every client prints a warning
_PASSING = re.compile(
    r"unable to contact|timed out|zero bytes|connection (refused|reset|failure)|standby mode"
    r"|communication \w+ failure|temporarily|try again|in progress|munge|authentication error"
    r"|unexpected (message|missing socket)",  # what a controller that dies in mid-call leaves
    re.IGNORECASE,
)
# Times in seconds, and the tasks of a job array in full.
_FOR_MACHINES = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}


class Clients:
    def __init__(self, site: Site, runner: Runner, files: Files) -> None:
        self._paths = site.slurm
        self._runner = runner
        self._files = files
        self._saved = site.state_dir / "slurm-client.conf"
        self._parsed: tuple[dict[str, str | None], list[Line]] = ({}, [])

    def ping(self) -> bool:
        try:
            current, proven = self._contact(), self._proven_contact()
            if current and current != proven and self._prove(current):
                return True
            return bool(proven) and self._answers(proven)
        except Fault:
            return False

    def call(self, program: str, *args: str, slow: bool = False) -> Result:
        """Like `attempt`, but any failure is a fault."""
        result = self.attempt(program, *args, slow=slow)
        if not result.ok:
            raise result.fault(Fault, "slurm_refused")
        return result

    def attempt(self, program: str, *args: str, slow: bool = False) -> Result:
        """Raises if the controller does not answer, and returns if it says no."""
        patience = _MAX_PATIENCE if slow else _PATIENCE
        result = self._run(self._best_contact(), patience, program, *args)
        if not result.ok and _PASSING.search(result.stderr or result.stdout):
            raise result.fault(PassingFault, "controller_unreachable")
        return result

    def call_with_live_files(self, program: str, *args: str) -> Result | None:
        """None if the files on disk do not load, or do not lead to the controller."""
        if self._contact() != self._best_contact():
            return None
        result = self._runner.run(
            [self._paths.bin_dir / program, *args],
            env={"SLURM_CONF": str(self._paths.conf), **_FOR_MACHINES},
            timeout=min(self._runner.timeout, _PATIENCE),
        )
        return result if result.ok else None

    def ask_alone(self, controller: str, *args: str) -> Result:
        """scontrol, as if this `SlurmctldHost` were the only one."""
        contact = f"{self._contact(_CONTACT_KEYS - _CONTROLLER_KEYS)}SlurmctldHost={controller}\n"
        return self._run(contact, _PATIENCE, "scontrol", *args)

    def sacctmgr(self, *args: str, timeout: float | None = None) -> Result:
        """By the files on disk, whether or not the controller has loaded them."""
        contact = self._contact(_CONTACT_KEYS | _ACCOUNTING_KEYS)
        return self._run(contact, _PATIENCE, "sacctmgr", *args, timeout=timeout)

    def installed_version(self) -> tuple[int, int]:
        # Even --version loads the configuration.
        contact = "ClusterName=none\nSlurmctldHost=localhost\n"
        result = self._run(contact, _PATIENCE, "scontrol", "--version")
        return version_in(result.stdout, result)

    def live_lines(self) -> list[Line]:
        """Those of slurm.conf and its includes, but for nodes; none if they do not load."""
        texts, lines = self._parsed
        try:
            if not texts or any(self._read(path) != text for path, text in texts.items()):
                texts = {}
                lines, _ = read_lines(
                    str(self._paths.conf),
                    lambda path: texts.setdefault(path, self._read(path)),
                    self.installed_version,
                )
                lines = [line for line in lines if line.kind != "nodename"]
                self._parsed = texts, lines
        except (Refused, Fault):
            return []
        return lines

    def live_setting(self, name: str) -> str | None:
        """By lower-case key, as the files on disk have it."""
        found = {key.lower(): text for line in self.live_lines() for key, text in line.pairs}
        return found.get(name)

    def _best_contact(self) -> str:
        current, proven = self._contact(), self._proven_contact()
        if current and current != proven and (self._prove(current) or not proven):
            return current
        if not proven:
            raise Fault(
                "slurm_conf_unusable",
                f"{self._paths.conf} does not load, so the controller cannot be found; "
                "`scontrol ping` shows why",
            )
        return proven

    def _contact(self, keys: Collection[str] = _CONTACT_KEYS) -> str:
        pairs = [p for line in self.live_lines() for p in line.pairs if p[0].lower() in keys]
        # Never to a backup, which would answer for the primary or keep a ping waiting.
        backups = [pair for pair in pairs if pair[0].lower() == "slurmctldhost"][1:]
        backups += (pair for pair in pairs if pair[0].lower().startswith("backup"))
        return "".join(f"{format_pairs([pair])}\n" for pair in pairs if pair not in backups)

    def _proven_contact(self) -> str:
        with suppress(Fault):
            return self._read(str(self._saved)) or ""
        return ""

    def _prove(self, contact: str) -> bool:
        if not self._answers(contact):
            return False
        # A full disk costs a ping on every call, and nothing more.
        with suppress(OSError):
            self._saved.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._saved, contact.encode(errors="surrogateescape"))
        return True

    def _answers(self, contact: str) -> bool:
        try:
            output = self._run(contact, _PATIENCE, "scontrol", "ping").stdout
        except PassingFault:
            return False
        return output.partition("\n")[0].endswith(" is UP")  # the primary comes first

    def _run(
        self, contact: str, patience: int, program: str, *args: str, timeout: float | None = None
    ) -> Result:
        seconds = max(1, min(patience, int(self._runner.timeout)))
        return self._runner.run(
            [self._paths.bin_dir / program, *args],
            env={"SLURM_CONF": "/dev/stdin", **_FOR_MACHINES},
            stdin=f"{contact}MessageTimeout={seconds}\n".encode(errors="surrogateescape"),
            timeout=timeout,
        )

    def _read(self, path: str) -> str | None:
        return content_of(self._files.read(path))


def version_in(text: str, source: Result) -> tuple[int, int]:
    if found := reports.version(text):
        return found
    raise source.fault(Fault, "slurm_version_unknown", "scontrol did not print Slurm's version")
