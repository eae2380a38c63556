"""The real cluster that the benchmarks run on."""

import random
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from slurmroll_apps.lab import Lab
from slurmroll_apps.private_redis import PrivateRedis
from tests.support.lab import INSTANCE_TYPES, cluster_config, queue
from tests.support.stack import Stack

QUEUES = 10


def queues(nodes, extra=0):
    """Powered-down cloud nodes, and one static node so that a slurmd and clustermgtd take part."""
    each = nodes // QUEUES
    first = queue("q0", static=1, dynamic=each - 1 + extra)
    return [first, *(queue(f"q{n}", static=0, dynamic=each) for n in range(1, QUEUES))]


@contextmanager
def running_stack(nodes, slurm="22.05", **slurm_settings):
    config = cluster_config(*queues(nodes), **slurm_settings)
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as name,
        PrivateRedis(Path(name) / "redis") as redis,
        Lab(Path(name) / "lab", config, INSTANCE_TYPES, slurm=slurm) as lab,
    ):
        stack = Stack.on_lab(Path(name), redis, lab, distribution="shared")
        stack.start_worker()
        yield stack


def scattered_directory(stack, nodes):
    """The lab's own files and these further nodes, whose names fold into no range."""
    folder = Path(tempfile.mkdtemp(dir=stack.directory)) / "etc"
    shutil.copytree(stack.site.slurm.etc_dir, folder)
    rng = random.Random(0)
    names = [f"{rng.choice(('gpu', 'r', 'node-'))}{rng.getrandbits(40):x}x" for _ in range(nodes)]
    lines = [f"NodeName={name} CPUs=8 Features=odd State=CLOUD\n" for name in names]
    lines += ["NodeSet=odd Feature=odd\n", "PartitionName=odd Nodes=odd\n"]
    (folder / "scattered.conf").write_text("".join(lines))
    if "scattered.conf" not in (text := (folder / "slurm.conf").read_text()):
        (folder / "slurm.conf").write_text(f"{text}include scattered.conf\n")
    return folder


class InsideProgram:
    """Runs inside the lab, and answers each line of standard input with one line."""

    def __init__(self, stack, name):
        argv = [sys.executable, "-P", Path(__file__).with_name(name), stack.site_file]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = stack.lab.spawn(argv, **pipes).popen

    def ask(self):
        print(file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, "the program ended"
        return answer
