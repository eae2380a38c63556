"""One change that every host gets over SSH, on the lab of separate hosts."""

import random
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.lab import InsideProgram
from benchmarks.table import Row
from slurmroll_apps.lab import LabOfHosts
from tests.hosts.administrator import administrator_of

TARGETS = {32: 2, 4: None}  # as multiples of one parallel round of cold logins and the floor
WORK = {"cold": "new connections", "warm": "kept connections"}
MOST_ROUNDS = 5  # each has 64 logins


def rows(rounds):
    for count, target in TARGETS.items():
        nodes = [f"n{number}" for number in range(1, count + 1)]
        with (
            tempfile.TemporaryDirectory(prefix="bench-") as name,
            LabOfHosts(Path(name), nodes) as lab,
            administrator_of(lab, "directory", nodes) as admin,
        ):
            admin.apply()
            seconds = Turns(admin).medians(min(rounds, MOST_ROUNDS))
        baseline = f"cold `ssh true` ({seconds['logins']:.3g} s) plus the floor"
        for kind, work in WORK.items():
            yield Row(
                f"One change on {count} SSH hosts, {work}",
                seconds[kind],
                baseline,
                seconds["logins"] + seconds["floor"],
                target,
            )


class Turns:
    def __init__(self, admin):
        self._admin, self._lab = admin, admin.lab
        self._floor = InsideProgram(admin.stack, "floor.py")
        self._rng = random.Random(0)
        self._figures = defaultdict(list)

    def medians(self, rounds):
        for _ in range(rounds):
            self._time("floor", self._floor.ask)
            self._time("logins", self._log_in_everywhere)
            self._close_connections()
            for kind in WORK:
                self._change(kind)
        return {name: median(values) for name, values in self._figures.items()}

    def _time(self, name, act):
        # How long a stop takes depends on where in its one-second loops slurmctld is.
        time.sleep(1 + self._rng.random())
        began = time.perf_counter()
        result = act()
        self._figures[name].append(time.perf_counter() - began)
        return result

    def _log_in_everywhere(self):
        script = 'printf "%s\\n" "$@" | xargs -P 0 -I {} ssh -n {} true'
        self._lab.run("sh", "-c", script, "sh", *self._lab.others)

    def _close_connections(self):
        for socket in (self._admin.stack.site.state_dir / "ssh").iterdir():
            self._lab.run("ssh", "-S", socket, "-O", "exit", "any")

    def _change(self, kind):
        admin = self._admin
        admin.layout.settings["MinJobAge"] = admin.layout.settings.get("MinJobAge", 100) + 1
        arguments = admin.written()
        status = self._time(kind, lambda: admin.stack.apply(**arguments))
        assert (status.state, status.outcome) == ("succeeded", "applied"), status.error
        wanted = (arguments["config"] / "slurm.conf").read_text()
        assert all(admin.slurm_conf_on(node) == wanted for node in admin.layout.nodes)
