"""Somebody who runs a lab of separate hosts through a real worker, and checks on it by hand."""

import itertools
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from slurmroll_apps.private_redis import PrivateRedis
from tests.lab import looking
from tests.support.hosts import Layout
from tests.support.lab import eventually
from tests.support.stack import Stack

KEY_FILE = "/etc/munge/munge.key"
DAEMONS = ("munge", "slurmdbd", "slurmctld", "slurmd")


class Administrator:
    """`form` is "directory" or "inventory"."""

    def __init__(self, stack, form, nodes):
        self.stack, self.lab = stack, stack.lab
        self.layout = Layout(self.lab, {"batch": list(nodes)})
        self._write = getattr(self.layout, f"write_{form}")
        self._folders = (stack.directory / f"config-{number}" for number in itertools.count())
        distribution = self.lab.site.distribution
        if form == "directory" and distribution != "ssh":
            self.layout.munge_key = b"the first key, which a directory brings along"
        if form == "directory" and distribution == "configless":
            for name in self.lab.others:  # a directory says nothing of slurmd's options
                servers = ",".join(self.layout.controllers)
                options = self.lab[name].inside("/etc/default/slurmd")
                options.write_text(f"SLURMD_OPTIONS='--conf-server {servers}'\n")

    def written(self):
        """The layout in a new folder, as the arguments of `Client.submit`."""
        return self._write(next(self._folders))

    def submit(self, **options):
        return self.stack.submit(**self.written(), **options)

    def apply(self, outcome="applied", **options):
        status = self.submit(**options).wait(150)
        assert (status.state, status.outcome) == ("succeeded", outcome), status.error
        return status

    def deploy(self):
        """Returns a job that runs on the first node."""
        self.apply()
        return self.start_job(self.layout.nodes[0])

    def start_job(self, node):
        job = looking.running_job(self.lab, f"--nodelist={node}")
        eventually(lambda: self.has_process(node))
        return job

    def has_process(self, node):
        return "sleep 3600" in self.lab[node].run("ps", "-eo", "args")

    def runs_jobs(self, node, *options):
        answer = self.lab.run("srun", "--immediate=30", f"--nodelist={node}", *options, "hostname")
        return answer.strip() == node

    def hosts(self):
        return [*self.layout.controllers, *self.layout.nodes]

    def daemons(self):
        """The process of each running daemon, by its name and host."""
        records = {
            (daemon, host): self.lab[host].inside(f"/run/units/{daemon}")
            for daemon in DAEMONS
            for host in self.hosts()
        }
        pids = {key: path.read_text().split()[0] for key, path in records.items() if path.exists()}
        return {
            (daemon, host): pid
            for (daemon, host), pid in pids.items()
            if self.lab[host].inside(f"/proc/{pid}").exists()
        }

    def restarted_since(self, before):
        return {key for key, pid in self.daemons().items() if before.get(key, pid) != pid}

    def slurm_conf_on(self, node):
        """The text that its slurmd reads."""
        if self.lab.site.distribution == "configless":
            return self.lab[node].run("cat", "/run/slurm/conf/slurm.conf")
        return self.lab[node].inside("/etc/slurm/slurm.conf").read_text()

    def key_on(self, host):
        return self.lab[host].inside(KEY_FILE).read_bytes()

    def logins(self):
        """How many commands the other hosts have run for SSH."""
        logs = (self.lab.directory / f"log/{name}/sshd.log" for name in self.lab.others)
        return sum(log.read_text().count("Starting session") for log in logs)

    def check(self, job):
        """What holds after every update."""
        lab, (primary, *backups) = self.lab, self.layout.controllers
        assert looking.runs_undisturbed(lab, job) and self.has_process(self.layout.nodes[0])
        assert looking.runs_the_files(lab) and not looking.fences(lab)
        assert looking.node_names(lab) - {"nonesuch"} == set(self.layout.nodes)
        wanted = lab.inside("/etc/slurm/slurm.conf").read_text()
        for node in self.layout.nodes:
            eventually(lambda node=node: self.slurm_conf_on(node) == wanted)
            assert looking.boot_time(lab, node) and lab.node_flags(node) <= {"idle", "mixed"}
        assert {self.key_on(host) for host in self.hosts()} == {self.key_on(primary)}
        for backup in backups:
            assert f"at {backup} is UP" in lab.run("scontrol", "ping")
            assert lab[backup].inside("/etc/slurm/slurm.conf").read_text() == wanted
            logs = (lab.directory / "log" / backup).glob("slurmctld.*")
            assert not any("taking over" in log.read_text() for log in logs)


@contextmanager
def administrator_of(lab, form, nodes, **site):
    with (
        tempfile.TemporaryDirectory(prefix="admin-") as name,  # short enough for sockets
        PrivateRedis(Path(name) / "redis", appendfsync="no") as redis,
    ):
        stack = Stack.on_lab(Path(name), redis, lab, state_dir=Path(name) / "state", **site)
        stack.start_worker()
        try:
            yield Administrator(stack, form, nodes)
        finally:
            stack.kill_worker()
            shutil.copy(stack.worker_log, lab.directory / "log")
