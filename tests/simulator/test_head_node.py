import json

import pytest

from slurmroll import dialects
from slurmroll.revision import Document, Inputs
from slurmroll.simulator import SimulatedCluster, create_head_node, site_in
from slurmroll.site.model import Timing

CONFIG = """\
Region: eu-west-1
Image: {{Os: alinux2}}
HeadNode:
  InstanceType: c5.xlarge
  Networking: {{SubnetId: subnet-0123456789abcdef0}}
Scheduling:
  Scheduler: slurm
  SlurmQueues:
    - Name: cpu
      Networking: {{SubnetIds: [subnet-0123456789abcdef0]}}
      ComputeResources:
        - {{Name: small, InstanceType: c5.xlarge, MinCount: {static}, MaxCount: {total}}}
"""
TYPES = {"c5.xlarge": {"VCpuInfo": {"DefaultVCpus": 4}, "MemoryInfo": {"SizeInMiB": 8192}}}


def inputs(static=2, total=5):
    return Inputs(
        config=Document(name="cluster.yaml", text=CONFIG.format(static=static, total=total)),
        instance_types=Document(name="types.json", text=json.dumps(TYPES)),
    )


def test_a_new_head_node_runs_its_files_with_static_nodes_up(tmp_path):
    sim = create_head_node(site_in(tmp_path), inputs())
    sim.advance(3600)
    up = [name for name, node in sim.slurm.nodes().items() if "powered_down" not in node.flags]
    assert up == ["cpu-st-small-1", "cpu-st-small-2"]
    assert sim.slurm.live_config().matches_disk
    assert sim.clustermgtd.status().state == "running"
    assert (sim.replacements(), sim.calls(), sim.counts().controller_starts) == ({}, [], 0)


@pytest.mark.parametrize("adopt", [True, False])
def test_the_inputs_are_left_for_adoption_if_asked(tmp_path, adopt):
    sim = create_head_node(site_in(tmp_path), inputs(), adopt=adopt)
    adopted = dialects.adopt(sim.site, lambda path: (f := sim.files.read(path)) and f.content)
    assert (adopted and adopted.config.text) == (inputs().config.text if adopt else None)


def test_a_shared_head_node_is_found_by_its_site(tmp_path):
    site = site_in(tmp_path)
    job = create_head_node(site, inputs(), shared=True).submit_job()
    assert SimulatedCluster.shared(site).job(job).state == "RUNNING"


def test_overrides_keep_the_site_inside_its_directory(tmp_path):
    site = site_in(tmp_path, parallelcluster={"version": "3.9"}, timing=Timing(attempts=2))
    assert (site.parallelcluster.version, site.timing.attempts) == ("3.9", 2)
    paths = (*site.allowed_roots, site.state_dir, site.fstab, site.parallelcluster.shared_dir)
    assert all(path.is_relative_to(tmp_path) for path in paths)


def test_ten_thousand_jobs_queue_through_a_large_cluster(tmp_path):
    sim = create_head_node(site_in(tmp_path), inputs(static=1000, total=4000))
    jobs = [sim.submit_job(cpus=4, duration=100 + index % 977) for index in range(10_000)]
    assert sum(job.state == "PENDING" for job in sim.slurm.jobs()) == 6000
    sim.advance(7 * 86_400)
    assert {sim.job(job).state for job in jobs} == {"COMPLETED"}
    assert sum("powered_down" in node.flags for node in sim.slurm.nodes().values()) == 3000
