"""Redis, a Celery worker and a cluster, each a real process, as a user would run them."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import yaml

from slurmroll import Client
from slurmroll.revision import Document, Inputs
from slurmroll.simulator import create_head_node, site_in
from slurmroll.site.model import Site
from slurmroll.store.connection import connect
from tests.support.lab import INSTANCE_TYPES, cluster_config, eventually

COMMAND = [sys.executable, "-m", "slurmroll_apps"]
QUICK_RETRIES = {"backoff": 0.05}


def inputs_of(config):
    return Inputs(
        config=Document(name="cluster.yaml", text=config),
        instance_types=Document(name="instance-types.json", text=INSTANCE_TYPES),
    )


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for listed in lists for child in listed.read_text().split()]


class Stack:
    """The cluster is named `lab`, and starts as `cluster_config()` describes it."""

    def __init__(self, directory, redis, site, *, sim=None, lab=None):
        self.directory, self.redis, self.site, self.sim, self.lab = directory, redis, site, sim, lab
        self.url = redis.url
        self.client = Client(self.url)
        self.site_file = directory / "site.yaml"
        fields = json.loads(site.model_dump_json(exclude_defaults=True))
        self.site_file.write_text(yaml.safe_dump(fields))
        self.env = os.environ | {"SLURMROLL_REDIS_URL": self.url}
        self.worker = None
        self.worker_log = directory / "worker.log"
        self._configs = 0

    @classmethod
    def simulated(cls, directory, redis, config=None, *, timing=(), **overrides):
        overrides = {"simulator": {"speed": 1}, "timing": QUICK_RETRIES | dict(timing)} | overrides
        site = site_in(directory / "head", **overrides)
        sim = create_head_node(site, inputs_of(config or cluster_config()), shared=True)
        sim.set_delays(node_boot=1)
        return cls(directory, redis, site, sim=sim)

    @classmethod
    def on_lab(cls, directory, redis, lab, *, timing=(), **overrides):
        fields = lab.site.model_dump()
        fields["timing"] |= QUICK_RETRIES | dict(timing)
        for key, value in overrides.items():
            fields[key] = fields[key] | value if isinstance(value, dict) else value
        return cls(directory, redis, Site.model_validate(fields), lab=lab)

    def __enter__(self):
        self.start_worker()
        return self

    def __exit__(self, *_):
        self.kill_worker()
        print(self.worker_log.read_text()[-6000:])

    def start_worker(self, *, wait=True):
        argv = [*COMMAND, "worker", "--site", str(self.site_file)]
        with self.worker_log.open("ab") as log:
            ready = self.worker_log.read_text().count(" ready.")
            options = {"env": self.env, "stdout": log, "stderr": log, "stdin": subprocess.DEVNULL}
            self.worker = (self.lab.spawn if self.lab else subprocess.Popen)(argv, **options)

        def is_ready():
            assert self.worker_is_running(), self.worker_log.read_text()
            return self.worker_log.read_text().count(" ready.") > ready

        if wait:
            eventually(is_ready, 60)

    def worker_is_running(self):
        return self.worker is not None and self._process().poll() is None

    def kill_worker(self, how=signal.SIGKILL):
        if self.worker_is_running():
            os.kill(self.worker.pid, how)
            self._process().wait(30)

    def pool(self):
        """The worker's pool processes."""
        program = Path(f"/proc/{self.worker.pid}/exe").resolve()
        children = children_of(self.worker.pid)
        return [pid for pid in children if Path(f"/proc/{pid}/exe").resolve() == program]

    def raw_redis(self):
        return connect(self.url)

    def config(self, *queues, **slurm_settings):
        """The path of a new file with these arguments of `cluster_config`."""
        self._configs += 1
        path = self.directory / f"cluster-{self._configs}.yaml"
        path.write_text(cluster_config(*queues, **slurm_settings))
        return path

    def submit(self, config, **options):
        return self.client.submit(config, cluster="lab", **options)

    def apply(self, config, **options):
        return self.submit(config, **options).wait(120)

    def cli(self, *args, timeout=120):
        argv = [*COMMAND, *map(str, args)]
        argv = self.lab.wrap(argv) if self.lab else argv
        return subprocess.run(argv, env=self.env, capture_output=True, text=True, timeout=timeout)

    def _process(self):
        return self.worker.popen if self.lab else self.worker
