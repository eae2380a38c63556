"""A daemon under systemd."""

import re
from collections.abc import Callable
from contextlib import suppress

from slurmroll.cluster.commands import Result, Runner
from slurmroll.cluster.interface import ServiceStatus
from slurmroll.errors import Fault, PassingFault

_PROPERTIES = "LoadState,ActiveState,SubState,MainPID,ExecMainStartTimestampMonotonic"
_LASTING = re.compile(r"not found|not loaded|masked|denied|authentication required|not been booted")


class SystemdService:
    def __init__(self, unit: str, runner: Runner, log_file: Callable[[], str | None]) -> None:
        self._log_file = log_file
        self._unit = unit
        self._runner = runner

    def status(self) -> ServiceStatus:
        result = self._systemctl("show", f"--property={_PROPERTIES},Job")
        unit = dict(re.findall(r"^(\w+)=(.*)$", result.stdout, re.MULTILINE))
        if unit.get("LoadState") == "not-found":
            raise result.fault(Fault, "service_refused", f"systemd has no unit {self._unit}")
        active = unit["ActiveState"]
        if active == "deactivating":
            return ServiceStatus("stopping")
        queued = unit.get("Job", "") not in ("", "0")
        # Between automatic restarts a unit is "activating", though its process has died.
        if "auto-restart" in unit["SubState"] or (active == "failed" and not queued):
            return ServiceStatus("failed")
        if active == "inactive" and not queued:
            return ServiceStatus("stopped")
        return ServiceStatus(
            "running", f"{unit['MainPID']}@{unit['ExecMainStartTimestampMonotonic']}"
        )

    def start(self) -> None:
        if self.status().state == "failed":
            self.stop()  # or systemd 252 would sit out the unit's RestartSec first
        # Clears the count of recent starts: at its limit systemd would leave the daemon stopped.
        # It fails on a unit that systemd has unloaded, which has no count.
        self._runner.run(["systemctl", "reset-failed", "--", self._unit])
        self._systemctl("start", "--no-block")

    def stop(self) -> None:
        self._systemctl("stop")

    def recent_output(self) -> str:
        journal = ["journalctl", f"--unit={self._unit}", "--lines=20", "--output=cat", "--quiet"]
        lines = []
        with suppress(Fault):
            lines += self._runner.run(journal, timeout=5).stdout.splitlines()
        # The last words of 22.05 reach its log file and not the journal.
        with suppress(Fault):
            if log_file := self._log_file():
                tail = self._runner.run(["tail", "--lines=3", "--", log_file], timeout=5).stdout
                lines += tail.splitlines() if "fatal: " in tail else []
        return "\n".join(lines)

    def _systemctl(self, *args: str) -> Result:
        result = self._runner.run(["systemctl", "--no-ask-password", *args, "--", self._unit])
        if not result.ok:
            kind = Fault if _LASTING.search(result.stderr) else PassingFault
            raise result.fault(kind, "service_refused")
        return result
