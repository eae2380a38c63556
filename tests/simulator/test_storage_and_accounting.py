"""What the contract tests cannot show on a real cluster, and the means of inspecting it."""

import pytest

from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import Mount, Volume
from slurmroll.simulator import create_head_node, site_in
from slurmroll.simulator.faults import CALLS
from tests.cluster.benches import inputs_of
from tests.simulator.bench import MUNGE_KEY
from tests.support.lab import cluster_config, database_settings

MIRROR = Volume(ids=("vol-a", "vol-b"), raid_level=1)
EBS = """\
SharedStorage:
  - {Name: data, MountDir: /data, StorageType: Ebs, EbsSettings: {VolumeId: vol-12345678}}
"""


def started(sim, volume):
    sim.volumes.attach(volume)
    assert sim.volumes.device(volume) is None
    sim.advance(5)
    sim.volumes.attach(volume)
    return sim.volumes.device(volume)


def test_an_array_is_created_once_and_assembled_afterwards(sim):
    for volume_id in MIRROR.ids:
        sim.admin.create_volume(volume_id)
    sim.volumes.format(started(sim, MIRROR), "ext4")
    sim.volumes.detach(MIRROR)

    assert sim.volumes.file_system(started(sim, MIRROR))[1] == "ext4"
    assert (sim.disk("vol-b").formats, sim.endangered_volumes()) == (1, [])


def test_a_used_volume_joins_no_array_and_an_attempt_to_format_it_is_noted(sim):
    sim.admin.create_volume("vol-a")
    sim.admin.create_volume("vol-b", holding="LVM2_member")

    with pytest.raises(Fault, match="neither all blank"):
        started(sim, MIRROR)
    with pytest.raises(Fault, match="not blank"):
        sim.volumes.format(sim.volumes.device(Volume(ids=("vol-b",))), "ext4")

    assert (sim.disk("vol-b").formats, sim.endangered_volumes()) == (0, ["format /dev/vol-b"])


def test_a_new_file_system_answers_after_its_delay(sim):
    efs = Mount(source="fs-1:/", directory="/efs", fstype="efs")
    sim.admin.create_file_system(efs.source, reachable_after=300)
    sim.advance(299)
    with pytest.raises(PassingFault):
        sim.mounts.mount(efs)

    sim.advance(1)
    sim.mounts.mount(efs)

    assert "/efs" in sim.mounts.mounted()


def test_munge_keeps_its_key_until_it_is_restarted(sim):
    sim.site.munge.key_file.write_bytes(b"n" * 32)
    assert sim.munge_runs_with(MUNGE_KEY)

    sim.munge.stop()
    assert not sim.slurm.ping()
    sim.munge.start()

    assert sim.munge_runs_with(b"n" * 32)


def test_under_systemd_slurmdbd_cannot_start_before_it_is_enabled(sim):
    with pytest.raises(Fault, match="no unit"):
        sim.slurmdbd.start()


def test_a_head_node_has_its_volumes_and_accounting_also_after_a_reboot(tmp_path):
    site, config = site_in(tmp_path), cluster_config(Database=database_settings()) + EBS
    sim = create_head_node(site, inputs_of(config), shared=True, password="hunter2#")

    sim.reboot_head_node()
    sim.advance(1)

    assert sim.accounting.unregistered() == []
    assert sim.mounts.mounted()["/data"].source == "/dev/vol-12345678"
    with pytest.raises(PassingFault, match="the NFS server"):
        sim.mounts.unmount("/data")
    assert b"hunter2" not in (site.state_dir / "simulator.state").read_bytes()

    sim.slurmdbd.set_enabled(False)
    sim.reboot_head_node()
    assert sim.slurmdbd.status().state == "stopped"


@pytest.mark.parametrize("part", ["mounts", "volumes", "accounting", "slurmdbd", "munge"])
def test_every_call_can_be_made_to_fail(sim, part):
    verbs = {name for name in vars(type(getattr(sim, part))) if not name.startswith("_")}

    assert {f"{part}.{verb}" for verb in verbs - {"recent_output"}} <= CALLS
