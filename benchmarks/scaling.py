"""What ten times the input costs slurmroll itself. Slurm's processes are left out."""

import time
import tracemalloc
from pathlib import Path
from statistics import median

from benchmarks.lab import queues, running_stack, scattered_directory
from benchmarks.table import Row
from slurmroll.simulator.slots import SlotCluster
from tests.support.threads import repeating

TENFOLD = 12
MEMORY_LIMIT = 300  # MB, for a worker at 50,000 nodes
ROOM_FOR_JOBS = {"CustomSlurmSettings": [{"MaxJobCount": 20_000}]}


def rows(rounds):
    rounds = min(rounds, 3)  # Slurm itself needs a long time at these sizes
    small, large = (_add_nodes(nodes, rounds) for nodes in (5_000, 50_000))
    yield from _tenfold("Add a node; 50,000 nodes", "5,000", small, large)
    yield Row("Worker's peak memory (PSS); 50,000 nodes", large[1], "limit", MEMORY_LIMIT, 1, "MB")
    small, large = (_add_scattered_nodes(nodes, rounds) for nodes in (5_000, 50_000))
    yield from _tenfold("Add a node; 50,000 scattered names", "5,000", small, large)
    work = "Worker's peak memory (PSS); 50,000 scattered names"
    yield Row(work, large[1], "limit", MEMORY_LIMIT, 1, "MB")
    yield from _tenfold("Remove a node; 10,000 jobs", "1,000", *_remove_nodes(rounds))
    small, large = (_fill_slots(hosts, rounds) for hosts in (6_554, 65_536))
    yield from _tenfold("Simulator; 65,536 hosts, a million containers", "a tenth", small, large)


def _tenfold(work, baseline, small, large):
    yield Row(f"{work}: CPU time", large[0], baseline, small[0], TENFOLD)
    yield Row(f"{work}: memory", large[1], baseline, small[1], TENFOLD, "MB")


def _add_nodes(nodes, rounds):
    with running_stack(nodes) as stack:
        return _cost(stack, [stack.config(*queues(nodes, n + 1)) for n in range(rounds)])


def _add_scattered_nodes(nodes, rounds):
    with running_stack(10) as stack:
        _cost(stack, [scattered_directory(stack, nodes)])
        return _cost(stack, [scattered_directory(stack, nodes + n + 1) for n in range(rounds)])


def _remove_nodes(rounds):
    """Each job names a node of its own choice, so that the plan has to look at every one."""
    submit = "sbatch -Q -H -p q0 -w q0-dy-cr-$(($0 % 50 + 1)) -o /dev/null --wrap true"
    sizes = iter(range(-1, -50, -1))
    with running_stack(1_000, **ROOM_FOR_JOBS) as stack:
        for more in (1_000, 9_000):
            script = f"seq {more} | xargs -P 4 -n 1 env -i $(env | grep ^SLURM) sh -c '{submit}'"
            stack.lab.run("sh", "-c", script, timeout=900)
            fewer = (queues(1_000, next(sizes)) for _ in range(rounds))
            yield _cost(stack, [stack.config(*each, **ROOM_FOR_JOBS) for each in fewer])


def _cost(stack, configs):
    """The median CPU seconds of the worker for one update, and its peak MB over all of them."""
    processes, seconds = [stack.worker.pid, *stack.pool()], []
    with repeating(lambda: sum(map(_megabytes, processes)), 0.05) as memory:
        for config in configs:
            before = sum(map(_cpu_seconds, processes))
            status = stack.submit(config).wait(900)
            seconds.append(sum(map(_cpu_seconds, processes)) - before)
            assert status.outcome == "applied", status.error
    return median(seconds), max(memory)


def _cpu_seconds(pid):
    return time.clock_gettime((~pid << 3) | 2)  # the id of a process's CPU clock on Linux


def _megabytes(pid):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e6


def _fill_slots(hosts, rounds):
    def fill_and_empty():
        began = time.process_time()
        cluster = SlotCluster(hosts, 256)
        for container in cluster.allocate_many(range(hosts), each=16):
            assert cluster.release(container)
        return time.process_time() - began

    seconds = median(fill_and_empty() for _ in range(rounds))
    tracemalloc.start()
    fill_and_empty()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6
