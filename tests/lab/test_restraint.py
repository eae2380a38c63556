"""On real Slurm, an update touches and waits for only what its change concerns."""

import pytest
import yaml

from tests.lab import looking
from tests.support.changes import DRAINING, ended, with_efs
from tests.support.lab import eventually, queue

IMAGE = {"CustomAmi": "ami-0123456789abcdef0"}


@pytest.fixture
def apply_text(real, tmp_path):
    def apply(config, **options):
        (tmp_path / "cluster.yaml").write_text(config)
        return real.apply(tmp_path / "cluster.yaml", **options)

    return apply


def test_a_new_queue_neither_waits_for_nor_marks_the_busy_nodes_of_another(real):
    job = looking.running_job(real.lab, "--nodes=2")

    status = real.apply(real.config(queue(), queue("added", static=0)), provisioned=True)

    assert (status.state, status.rollout) == ("succeeded", None)
    assert "drain" not in real.lab.node_flags("q-st-cr-1")
    assert looking.runs_undisturbed(real.lab, job)


def test_nodes_from_before_an_update_can_reach_the_ones_that_it_adds(real):
    lab = real.lab
    real.apply(real.config(queue(static=3)))
    eventually(lambda: lab.node_flags("q-st-cr-3") == {"idle", "cloud"})

    hosts = lab.run("srun", "--nodelist=q-st-cr-[2-3]", "-N2", "printenv", "SLURMD_NODENAME")

    assert sorted(hosts.split()) == ["q-st-cr-2", "q-st-cr-3"]


def test_the_controller_is_not_restarted_where_a_reconfigure_is_enough(real):
    config, controller = (
        real.config(CustomSlurmSettings=[{"KillWait": 45}]),
        real.lab.slurmctld_pid(),
    )

    assert real.client.plan(config, cluster="lab").reload == "reconfigure"
    real.apply(config)

    assert (looking.setting(real.lab, "KillWait"), real.lab.slurmctld_pid()) == (
        "45 sec",
        controller,
    )


def test_an_update_never_waits_for_what_only_the_stopped_clustermgtd_could_do(real):
    real.lab.supervised("clustermgtd").stop()
    config = real.config(queue(Image=IMAGE), QueueUpdateStrategy="DRAIN")

    status = real.apply(config, provisioned=True)

    assert (status.state, status.rollout.waiting) == ("succeeded", "q-st-cr-[1-2]")
    assert looking.clustermgtd(real.lab).state == "stopped"


def test_a_rollout_goes_on_from_each_nodes_progress_after_the_worker_is_killed(real):
    lab = real.lab
    job = looking.running_job(lab, "--nodelist=q-st-cr-1")
    config = real.config(queue(Image=IMAGE), QueueUpdateStrategy="DRAIN")
    update = real.submit(config, provisioned=True)
    update.wait(60)

    real.kill_worker()
    eventually(lambda: "replace q-st-cr-2" in (lab.directory / "log/cloud.out").read_text())
    real.start_worker()
    lab.run("scancel", job)

    assert update.wait(90, rollout=True).rollout.replaced == 2
    assert (lab.directory / "log/cloud.out").read_text().count(" replace ") == 2


def test_one_file_system_comes_and_goes_without_a_touch_to_another(real, apply_text):
    lab = real.lab
    stays, scratch = (str(lab.directory / name) for name in ("stays", "scratch"))
    apply_text(with_efs(DRAINING, stays), strategy="COMPUTE_FLEET_STOP")
    mount_id = lab.run("findmnt", "--noheadings", "--output=ID", stays)

    for config in (with_efs(DRAINING, stays, scratch), with_efs(DRAINING, stays)):
        status = apply_text(config, strategy="COMPUTE_FLEET_STOP")
        assert real.client.wait(status.id, 60, rollout=True).state == "succeeded"

    assert lab.run("findmnt", "--noheadings", "--output=ID", stays) == mount_id
    assert scratch not in lab.site.fstab.read_text()


def test_exchanging_a_file_system_under_a_job_is_spelt_out_and_needs_consent(real, apply_text):
    config = with_efs(DRAINING, str(real.lab.directory / "data"))
    apply_text(config, strategy="COMPUTE_FLEET_STOP")
    job = looking.running_job(real.lab)
    other = yaml.safe_load(config)
    other["SharedStorage"][0] |= {"Name": "other", "EfsSettings": {"FileSystemId": "fs-11111111"}}

    refused = apply_text(yaml.safe_dump(other))

    plan = real.client.plan_of(refused.id)
    assert (*ended(refused), refused.error.code) == ("refused", "unchanged", "jobs_would_be_killed")
    assert plan.storage.displaced and [hit.id for hit in plan.jobs] == [job]


def test_the_same_configuration_again_causes_no_write_and_no_restart(real):
    lab, config = real.lab, real.config(queue(dynamic=3))
    real.apply(config)
    before = looking.files(lab), looking.clustermgtd(lab), looking.setting(lab, "BOOT_TIME")

    assert real.client.plan(config, cluster="lab").is_empty
    assert real.apply(config).outcome == "unchanged"

    assert before == (
        looking.files(lab),
        looking.clustermgtd(lab),
        looking.setting(lab, "BOOT_TIME"),
    )
