"""A small simulated cluster on hand-written files, and the edits that the tests make to it."""

import json

from slurmroll.simulator import SimulatedCluster, site_in

STATIC, OTHER_STATIC, DYNAMIC = "q-st-c-1", "q-st-c-2", "q-dy-c-1"

SLURM_CONF = """\
ClusterName=lab
SlurmctldHost=head
PrivateData=cloud
ResumeProgram=/bin/true
SuspendProgram=/bin/true
SuspendTime=600
SuspendTimeout=30
SuspendExcNodes=q-st-c-[1-2]
include nodes.conf
"""
NODES_CONF = """\
NodeName=q-st-c-[1-2] CPUs=2 State=CLOUD
NodeName=q-dy-c-[1-4] CPUs=4 State=CLOUD
PartitionName=q Nodes=ALL Default=YES
PartitionName=spare Nodes=ALL
"""
MUNGE_KEY = bytes(range(100, 164))
MAPPING = "pcluster/parallelcluster_partition_nodelist_mapping.json"


def build(directory, *, version="22.05", managed=True, shared=False, speed=1, manager="systemd"):
    services = {"slurmctld": {"manager": manager}} | ({} if managed else {"clustermgtd": None})
    site = site_in(
        directory, simulator={"slurm_version": version, "speed": speed}, services=services
    )
    etc = site.slurm.etc_dir
    (etc / "pcluster").mkdir(parents=True)
    (etc / "slurm.conf").write_text(SLURM_CONF)
    (etc / "nodes.conf").write_text(NODES_CONF)
    (etc / MAPPING).write_text(json.dumps({"q": "q-st-c-[1-2],q-dy-c-[1-4]"}))
    site.munge.key_file.parent.mkdir()
    site.munge.key_file.write_bytes(MUNGE_KEY)
    return (SimulatedCluster.shared(site) if shared else SimulatedCluster(site)).boot()


def edit(sim, old, new):
    paths = [path for path in sim.site.slurm.etc_dir.glob("*.conf") if old in path.read_text()]
    assert paths, f"no file holds {old!r}"
    for path in paths:
        path.write_text(path.read_text().replace(old, new))


def append(sim, line):
    with sim.site.slurm.conf.open("a") as file:
        file.write(f"{line}\n")


def restart(sim):
    sim.slurmctld.stop()
    sim.slurmctld.start()
    sim.advance(1)


def flags(sim, node):
    return "+".join(sorted(sim.slurm.nodes()[node].flags - {"cloud"}))


def losses(sim):
    return {job.id: job.outcome for job in sim.lost_jobs()}
