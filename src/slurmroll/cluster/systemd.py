"""A daemon under systemd, and what mounts need of systemd."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from slurmroll.cluster.commands import Result, Runner
from slurmroll.cluster.files import LocalFiles
from slurmroll.cluster.interface import FileState, ServiceStatus
from slurmroll.errors import Fault, PassingFault
from slurmroll.site.model import SlurmPaths

_STARTED = "ExecMainStartTimestampMonotonic"
PROPERTIES = f"LoadState,ActiveState,SubState,MainPID,Job,{_STARTED}"
_LASTING = re.compile(r"not found|not loaded|masked|denied|authentication required|not been booted")
_UNITS = Path("/etc/systemd/system")
_CLOCK_SLACK = 0.01  # systemd notes a start just after the fork


class SystemdService:
    """With a `definition`, a missing unit counts as stopped, and enabling it installs it."""

    def __init__(
        self,
        unit: str,
        runner: Runner,
        log_file: Callable[[], str | None] = lambda: None,
        definition: str | None = None,
    ) -> None:
        self._log_file = log_file
        self._unit = unit
        self._runner = runner
        self._definition = definition

    def status(self) -> ServiceStatus:
        unit = self._properties()
        if self._definition and not unit:
            return ServiceStatus("stopped")
        if not unit:
            raise self._missing()
        return status_of(unit)

    def start(self) -> None:
        if self._is_yet_to_be_installed():
            raise self._missing()
        if self.status().state == "failed":
            self.stop()  # or systemd 252 would sit out the unit's RestartSec first
        # Clears the count of recent starts: at its limit systemd would leave the daemon stopped.
        # It fails on a unit that systemd has unloaded, which has no count.
        self._runner.run(["systemctl", "reset-failed", "--", self._unit])
        self._systemctl("start", "--no-block")

    def stop(self) -> None:
        if not self._is_yet_to_be_installed():
            self._systemctl("stop")

    def set_enabled(self, enabled: bool) -> None:
        if self._definition and self._is_yet_to_be_installed():
            if not enabled:
                return
            path = _UNITS / f"{self._unit.removesuffix('.service')}.service"
            LocalFiles().write(str(path), FileState(self._definition, None, None, 0o644))
        self._systemctl("enable" if enabled else "disable")  # either reloads the units

    def recent_output(self) -> str:
        journal = ["journalctl", f"--unit={self._unit}", "--lines=20", "--output=cat", "--quiet"]
        since, lines = 0.0, []
        with suppress(Fault):
            if started := int(self._properties().get(_STARTED, 0)):
                since = time.time() - time.monotonic() + started / 1e6 - _CLOCK_SLACK
                journal.append(f"--since=@{since:.3f}")
            lines += self._runner.run(journal, timeout=5).stdout.splitlines()
        # The last words of 22.05 reach its log file and not the journal.
        with suppress(Fault, OSError):
            if (log_file := self._log_file()) and Path(log_file).stat().st_mtime >= since:
                tail = self._runner.run(["tail", "--lines=3", "--", log_file], timeout=5).stdout
                lines += tail.splitlines() if "fatal: " in tail else []
        return "\n".join(lines)

    def _properties(self) -> dict[str, str]:
        """Empty if there is no such unit."""
        shown = self._systemctl("show", f"--property={PROPERTIES}").stdout
        unit = dict(re.findall(r"^(\w+)=(.*)$", shown, re.MULTILINE))
        return {} if unit.get("LoadState") == "not-found" else unit

    def _is_yet_to_be_installed(self) -> bool:
        return bool(self._definition) and not self._properties()

    def _missing(self) -> Fault:
        return Fault("service_missing", f"systemd has no unit {self._unit}")

    def _systemctl(self, *args: str) -> Result:
        return _systemctl(self._runner, *args, "--", self._unit)


def status_of(unit: Mapping[str, str]) -> ServiceStatus:
    """From the `PROPERTIES` of a unit that exists."""
    active = unit["ActiveState"]
    if active == "deactivating":
        return ServiceStatus("stopping")
    queued = unit.get("Job", "") not in ("", "0")
    # Between automatic restarts a unit is "activating", though its process has died.
    if "auto-restart" in unit["SubState"] or (active == "failed" and not queued):
        return ServiceStatus("failed")
    if active == "inactive" and not queued:
        return ServiceStatus("stopped")
    return ServiceStatus("running", f"{unit['MainPID']}@{unit[_STARTED]}")


def slurmdbd_unit(paths: SlurmPaths) -> str:
    return f"""\
[Unit]
Description=Slurm's accounting daemon
Wants=network-online.target
After=network-online.target munge.service
Before=slurmctld.service

[Service]
Environment="SLURM_CONF={paths.conf}"
ExecStart="{paths.sbin_dir}/slurmdbd" -D
LimitNOFILE=65536

[Install]
WantedBy=multi-user.target
""".replace("%", "%%")


def outside_our_unit(command: list[str]) -> list[str]:
    """Stopping a unit kills every process in it, so what must live on gets a scope of its own."""
    if _is_running() and re.search(r"(?m)\.service$", Path("/proc/self/cgroup").read_text()):
        return ["systemd-run", "--scope", "--quiet", "--", *command]
    return command


def stop_automount(directory: str, runner: Runner) -> None:
    name = runner.run(["systemd-escape", "--path", "--suffix=automount", "--", directory])
    _systemctl(runner, "stop", "--", name.stdout.strip())


def reload_units(runner: Runner) -> None:
    if _is_running():
        _systemctl(runner, "daemon-reload")


def _is_running() -> bool:
    return Path("/run/systemd/system").is_dir()


def _systemctl(runner: Runner, *args: str) -> Result:
    result = runner.run(["systemctl", "--no-ask-password", *args])
    if not result.ok:
        kind = Fault if _LASTING.search(result.stderr) else PassingFault
        raise result.fault(kind, "service_refused")
    return result
