"""Updates on the real lab, timed from a warm `Client.submit` to the final state."""

import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from slurmroll_apps.lab import Lab
from slurmroll_apps.private_redis import PrivateRedis
from tests.support.lab import INSTANCE_TYPES, cluster_config, queue
from tests.support.stack import Stack

QUEUES = 10


@dataclass
class Timings:
    floor: list[float] = field(default_factory=list)
    restart: list[float] = field(default_factory=list)
    unchanged: list[float] = field(default_factory=list)
    steps: dict[str, list[float]] = field(default_factory=dict)

    def ratio(self, name):
        return median(getattr(self, name)) / median(self.floor)


def queues(nodes, extra):
    """Powered-down cloud nodes, and one static node so that a slurmd and clustermgtd take part."""
    each = nodes // QUEUES
    first = queue("q0", static=1, dynamic=each - 1 + extra)
    return [first, *(queue(f"q{n}", static=0, dynamic=each) for n in range(1, QUEUES))]


def measure(nodes, slurm, rounds):
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as name,
        PrivateRedis(Path(name) / "redis") as redis,
        Lab(
            Path(name) / "lab", cluster_config(*queues(nodes, 0)), INSTANCE_TYPES, slurm=slurm
        ) as lab,
    ):
        stack = Stack.on_lab(Path(name), redis, lab)
        stack.start_worker()
        program = [sys.executable, "-P", Path(__file__).with_name("floor.py"), stack.site_file]
        bare = lab.spawn(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True).popen
        _alternate(stack, bare, nodes, range(1, 3))  # warms both pool processes
        return _alternate(stack, bare, nodes, range(3, 3 + rounds))


def _alternate(stack, bare, nodes, extras):
    timings, rng = Timings(), random.Random(0)

    def rest():
        # How long a stop takes depends on where in its one-second loops slurmctld is.
        time.sleep(1 + nodes / 10_000 + rng.random())

    for extra in extras:
        rest()
        print(file=bare.stdin, flush=True)
        timings.floor.append(float(bare.stdout.readline()))
        config = stack.config(*queues(nodes, extra))
        for outcome, kept in (("applied", timings.restart), ("unchanged", timings.unchanged)):
            rest()
            began = time.perf_counter()
            status = stack.apply(config)
            kept.append(time.perf_counter() - began)
            assert (status.state, status.outcome) == ("succeeded", outcome), status.error
            if outcome == "applied":
                assert stack.client.plan_of(status.id).rehearsal == "passed"
                for step in status.steps:
                    seconds = (step.finished_at - step.started_at).total_seconds()
                    timings.steps.setdefault(step.name, []).append(seconds)
    return timings
