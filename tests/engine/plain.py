"""A simulated cluster of several hosts, configured from a Slurm etc directory."""

import tempfile
from pathlib import Path

from slurmroll import Client
from slurmroll.cluster.files import LocalFiles
from slurmroll.cluster.interface import FileState
from slurmroll.documents.directory import read_directory
from slurmroll.head_node import HeadNode
from slurmroll.planner import behind
from slurmroll.planner.drift import drift_of
from slurmroll.revision import Inventory
from slurmroll.simulator import SimulatedCluster, site_in
from slurmroll.slurm import conf, hostlist
from slurmroll.store.connection import connect
from slurmroll_workflows.catching_up import CatchingUp
from tests.support.engine import Engine

DISTRIBUTIONS = ("shared", "configless", "ssh")
FIRST_KEY, SECOND_KEY = "first-key-" * 8, "second-key-" * 8
PASSWORD = "the-database-password"


def etc(nodes="n[1-3]", *lines, backup=False, files=None, **settings):
    """The files by name."""
    settings = {"SlurmctldParameters": "enable_configless", "SlurmUser": "root"} | settings
    text = [
        "ClusterName=lab",
        "SlurmctldHost=head",
        *["SlurmctldHost=spare"] * backup,
        *(f"{key}={value}" for key, value in settings.items()),
        f"NodeName={nodes} CPUs=2",
        "PartitionName=main Nodes=ALL Default=YES",
        *lines,
    ]
    return {"slurm.conf": "\n".join([*text, ""])} | (files or {})


def with_key(files, key=SECOND_KEY):
    return files | {"munge.key": key}


def with_accounting(host="db", **options):
    slurmdbd = f"DbdHost={host}\nSlurmUser=root\nStorageUser=slurm\nStoragePass={PASSWORD}\n"
    return etc(
        AccountingStorageType="accounting_storage/slurmdbd",
        AccountingStorageHost=host,
        files={"slurmdbd.conf": slurmdbd},
        **options,
    )


class PlainEngine(Engine):
    """Set up by hand from `start`, or with nothing but its packages if that is None."""

    def __init__(self, directory, url, start, distribution="ssh", version="22.05", **site):
        self.name, self.directory = "lab", Path(directory)
        self.site = site_in(
            directory,
            distribution=distribution,
            services={"clustermgtd": None},
            simulator={"slurm_version": version},
            **site,
        )
        self.conf, self.key_file = str(self.site.slurm.conf), str(self.site.munge.key_file)
        self.sim = SimulatedCluster(self.site)
        self.site.slurm.etc_dir.mkdir(parents=True)
        if start:
            self._set_up(start)
        self.hosts = self.sim.hosts
        self.sim.admin.create_database("slurm", PASSWORD)
        self.head = HeadNode.open(self.site, self.sim)
        self.redis, self.client = connect(url), Client(url)
        self.deliveries, self.idle_step, self.after_crash = [], 20, lambda: None
        self.start_worker()

    def _set_up(self, files):
        for name, text in files.items():
            if name == "munge.key":
                continue
            LocalFiles().write(
                f"{self.site.slurm.etc_dir}/{name}", FileState(text, None, None, 0o644)
            )
        LocalFiles().write(self.key_file, FileState(FIRST_KEY, None, None, 0o400))
        self.sim.boot()
        self.sim.hosts.set_up(hostlist.fold(self.nodes()))
        if "=spare" in files["slurm.conf"]:
            self.sim.hosts.set_up("spare", ("munge", "slurmctld"))

    def start_worker(self):
        super().start_worker()
        self._catching_up = CatchingUp(self.runner)

    def document(self, files):
        if isinstance(files, Inventory):
            return files
        with tempfile.TemporaryDirectory(dir=self.directory) as folder:
            for name, text in files.items():
                Path(folder, name).parent.mkdir(exist_ok=True)
                Path(folder, name).write_text(text)
            return read_directory(folder)

    def nodes(self):
        return sorted(conf.load(self.conf, lambda path: Path(path).read_text()).nodes)

    def behind(self):
        return sorted(behind.lags(self.head.journal))

    def fenced(self):
        held = self.sim.slurm.reservations().values()
        return sorted({name for fence in held for name in hostlist.expand(fence.nodes)})

    def starts(self, daemon, hosts="n[1-3]"):
        """For each host the number of its starts, or 0 if it does not run."""
        return [int(self.hosts.daemon(h, daemon).instance or 0) for h in hostlist.expand(hosts)]

    def assert_consistent(self):
        """Every host has the head node's files and key, and its daemons run."""
        sim, key, text = self.sim, self.head.read(self.key_file), self.head.read(self.conf)
        assert sim.slurm.ping() and sim.slurm.live_config().matches_disk
        assert sim.munge_runs_with(key.encode(errors="surrogateescape"))
        assert not (sim.lost_jobs() or self.fenced() or self.behind())
        assert not (self.head.journal.attempt_ids() or self.head.journal.leftovers())
        for node in self.nodes():
            assert self.hosts.daemon(node, "slurmd").state == "running", node
            assert self.hosts.started_with(node, "munge", self.key_file) == key, node
            if self.site.distribution != "configless":
                assert self.hosts.file(node, self.conf).content == text, node
        if "=spare" in text:
            assert self.hosts.controllers() == {"head": "in_control", "spare": "standby"}
            assert self.hosts.started_with("spare", "slurmctld", self.conf) == text
        assert (drift := drift_of(self.head)).is_clean, drift

    def _move_rollouts(self):
        super()._move_rollouts()
        self._catching_up.tick()
