"""Seeded text, put wherever Slurm takes any, and read back from what its clients print."""

import random
import re

import pytest

from slurmroll.cluster.interface import NodeCommand
from tests.support.lab import cluster_config, cluster_in, queue, running_lab

NODES = [f"q-dy-cr-{number}" for number in range(1, 41)]
PIECES = [
    *" \t|,;=[]@'\"\\%é\r\x0c\x1b\u2028",
    *("(null)", " [root@1]", "State=DOWN", " CPUTot=9 ", " NodeAddr=x ", " Nodes=ALL ", "_[1-9]"),
    *("\n", "\n\n", "\nNodeName=ghost ", "\n   State=IDLE ", "\n   Reason=x", "\n   BootTime=1"),
    *("NodeName=ghost State=IDLE ", "\nPartitionName=ghost State=UP Nodes=x"),
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    config = cluster_config(queue(static=0, dynamic=len(NODES)))
    with running_lab(tmp_path_factory, config, clustermgtd=False) as lab:
        yield lab


def texts(seed):
    chance = random.Random(seed)
    return {node: f"a{''.join(chance.choices(PIECES, k=chance.randint(1, 5)))}z" for node in NODES}


def test_a_reason_comes_back_as_it_was_given(lab):
    slurm, reasons = cluster_in(lab).slurm, texts(1)
    before = slurm.nodes()

    for node, reason in reasons.items():
        slurm.update_nodes([node], NodeCommand.DRAIN, reason)

    after = slurm.nodes()
    printed = {node: re.sub("\n+", "\n", text) for node, text in reasons.items()}  # no empty lines
    assert {node: state.reason for node, state in after.items()} == printed
    assert all(after[node].flags == before[node].flags | {"drain"} for node in NODES)


@pytest.mark.parametrize("field", ["Comment", "Extra"])
def test_a_note_on_a_node_changes_nothing_that_is_read(lab, field):
    slurm = cluster_in(lab).slurm
    slurm.update_nodes(NODES, NodeCommand.DRAIN, "theirs")
    slurm.update_nodes(NODES[::2], NodeCommand.UNDRAIN)
    before = slurm.nodes(), slurm.boot_times(NODES)

    for node, text in texts(field).items():
        lab.run("scontrol", "update", f"NodeName={node}", f"{field}={text}")

    assert (slurm.nodes(), slurm.boot_times(NODES)) == before


def test_no_job_name_hides_a_job_or_makes_one_up(lab):
    names = {lab.sbatch("--hold", f"--job-name={text}"): text for text in texts(2).values()}

    jobs = cluster_in(lab).slurm.jobs()

    assert {job.id: (job.name, job.state, job.partitions) for job in jobs} == {
        job_id: (name, "PENDING", ("q",)) for job_id, name in names.items()
    }
