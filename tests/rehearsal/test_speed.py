"""Run with -s for the figures in docs/rehearsal.md."""

import time
from statistics import median

import pytest

from tests.support.lab import cluster_config, cluster_in, eventually, queue, running_lab


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


@pytest.mark.long
@pytest.mark.parametrize("nodes", [1000, 10_000])
@pytest.mark.parametrize("slurm", ["22.05", "24.11"])
def test_a_rehearsal_takes_less_than_a_restart(tmp_path_factory, slurm, nodes):
    config = cluster_config(*(queue(f"q{n}", static=0, dynamic=nodes // 10) for n in range(10)))
    with running_lab(tmp_path_factory, config, slurm=slurm, clustermgtd=False) as lab:
        cluster = cluster_in(lab)

        def restart():
            cluster.slurmctld.stop()
            cluster.slurmctld.start()
            eventually(cluster.slurm.ping)

        assert cluster.rehearse({}).complete
        rounds = [(seconds(lambda: cluster.rehearse({})), seconds(restart)) for _ in range(5)]

    rehearsing, restarting = map(median, zip(*rounds, strict=True))
    print(f"\n{slurm}, {nodes} nodes: rehearsal {rehearsing:.2f} s, restart {restarting:.2f} s")
    assert rehearsing < restarting
