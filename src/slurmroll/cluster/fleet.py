"""What a ParallelCluster head node says about its compute fleet."""

import json
import os
import shutil
from datetime import datetime
from pathlib import Path

from slurmroll.cluster.commands import Runner, search_path
from slurmroll.cluster.interface import Files
from slurmroll.errors import PassingFault
from slurmroll.site.model import Site

_USUAL_PLACES = ("/usr/local/bin", "/opt/parallelcluster/scripts", "/opt/parallelcluster/bin")


class RealFleet:
    def __init__(self, site: Site, runner: Runner, files: Files) -> None:
        self._command = site.parallelcluster.fleet_status_command
        self._heartbeat = site.heartbeat_file
        self._runner = runner
        self._files = files

    def status(self) -> str:
        places = os.pathsep.join((search_path(), *_USUAL_PLACES))
        program = shutil.which(self._command[0], os.F_OK, places) if self._command else None
        if program is None:
            return "RUNNING"
        result = self._runner.run([Path(program).absolute(), *self._command[1:]])
        if not result.ok:
            raise result.fault(PassingFault, "fleet_status_unknown")
        try:
            return str(json.loads(result.stdout)["status"])
        except (ValueError, KeyError, TypeError):
            message = f'{program} did not print {{"status": ...}}'
            raise result.fault(PassingFault, "fleet_status_unknown", message) from None

    def last_heartbeat(self) -> float | None:
        state = self._files.read(str(self._heartbeat))
        if state is None:
            return None
        try:
            return datetime.strptime(state.content.strip(), "%Y-%m-%d %H:%M:%S.%f%z").timestamp()
        except ValueError:
            # clustermgtd rewrites it in place, so it is empty for a moment.
            return self._heartbeat.stat().st_mtime
