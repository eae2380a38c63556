"""Ordinary changes on real Slurm, through the command line, with a job running throughout."""

import json

from tests.lab import looking
from tests.support.changes import ended, states
from tests.support.lab import cluster_config, eventually, queue

IMAGE = {"CustomAmi": "ami-0123456789abcdef0"}


def submit(stack, config, *flags):
    done = stack.cli("submit", config, "--cluster", "lab", "--wait", "--json", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_a_cluster_is_grown_shrunk_and_changed_around_a_running_job(real):
    lab = real.lab
    job = looking.running_job(lab, "--nodelist=q-st-cr-1")

    submit(real, real.config(queue(static=3, dynamic=3)))
    eventually(lambda: lab.node_flags("q-st-cr-3") == {"idle", "cloud"})

    submit(real, real.config(queue(static=2, dynamic=1)))
    assert looking.node_names(lab) == {"q-st-cr-1", "q-st-cr-2", "q-dy-cr-1"}
    eventually(lambda: not looking.has_slurmd(lab, "q-st-cr-3"))

    first, added = queue(static=2, dynamic=1), queue("added", static=1, dynamic=0)
    submit(real, real.config(first, added), "--provisioned")
    eventually(lambda: lab.node_flags("added-st-cr-1") == {"idle", "cloud"})
    assert lab.run("srun", "-p", "added", "printenv", "SLURMD_NODENAME") == "added-st-cr-1\n"

    controller = lab.slurmctld_pid()
    limited = queue(static=2, dynamic=1, CustomSlurmSettings={"MaxTime": "1:00:00"})
    config = real.config(limited, added, CustomSlurmSettings=[{"KillWait": 45}])
    submit(real, config)
    assert looking.setting(lab, "KillWait") == "45 sec"
    assert "MaxTime=01:00:00" in lab.run("scontrol", "show", "partition", "q")
    assert lab.slurmctld_pid() == controller

    before = looking.files(lab), looking.clustermgtd(lab), looking.setting(lab, "BOOT_TIME")
    assert submit(real, config)["outcome"] == "unchanged"
    assert before == (
        looking.files(lab),
        looking.clustermgtd(lab),
        looking.setting(lab, "BOOT_TIME"),
    )

    assert looking.runs_undisturbed(lab, job) and not looking.fences(lab)


def test_drain_waits_for_each_job_and_only_terminate_ends_one(make_real):
    other = queue("other", static=1, dynamic=0)
    real = make_real(cluster_config(queue(), other))
    lab = real.lab
    unrelated = looking.running_job(lab, "-p", "other")
    job = looking.running_job(lab, "--nodelist=q-st-cr-1")
    boots = {node: looking.boot_time(lab, node) for node in ("q-st-cr-1", "q-st-cr-2")}

    config = real.config(queue(Image=IMAGE), other, QueueUpdateStrategy="DRAIN")
    update = submit(real, config, "--provisioned")["id"]
    eventually(lambda: real.client.status(update).rollout.waiting == "q-st-cr-1")
    assert looking.boot_time(lab, "q-st-cr-2") != boots["q-st-cr-2"]
    assert looking.runs_undisturbed(lab, job) and "drain" in lab.node_flags("q-st-cr-1")
    lab.run("scancel", job)
    assert real.client.wait(update, 60, rollout=True).rollout.replaced == 2
    assert looking.boot_time(lab, "q-st-cr-1") != boots["q-st-cr-1"]

    job = looking.running_job(lab, "--nodelist=q-st-cr-1", "--no-requeue")
    image = {"CustomAmi": "ami-00000000000000002"}
    config = real.config(queue(Image=image), other, QueueUpdateStrategy="TERMINATE")
    assert submit(real, config, "--provisioned", "--wait-rollout")["rollout"]["replaced"] == 2
    assert lab.job_state(job) == "NODE_FAIL"
    assert looking.runs_undisturbed(lab, unrelated)
    assert lab.run("srun", "-N2", "true") == ""


def test_a_busy_node_is_not_removed_until_its_job_has_ended(real):
    lab, smaller = real.lab, real.config(queue(static=1))
    job = looking.running_job(lab, "--nodelist=q-st-cr-2")

    refused = real.apply(smaller)
    assert (refused.state, refused.error.code) == ("refused", "jobs_would_be_killed")
    update = real.submit(smaller, wait_for_jobs=True)
    eventually(lambda: update.status().state == "waiting")
    assert looking.runs_undisturbed(lab, job) and looking.fences(lab)
    assert looking.clustermgtd(lab).state == "running"
    lab.run("scancel", job)

    assert ended(update.wait(60)) == ("succeeded", "applied")
    assert "q-st-cr-2" not in looking.node_names(lab) and not looking.fences(lab)


def test_a_change_of_instance_type_waits_for_a_stopped_fleet(real):
    lab, larger = real.lab, real.config(queue(instance_type="c5.xlarge"))
    assert real.apply(larger, provisioned=True).error.code == "update_policy"
    lab.set_fleet_status("STOPPED")

    assert ended(real.apply(larger, provisioned=True)) == ("succeeded", "applied")

    assert "CPUTot=4" in lab.run("scontrol", "show", "node", "q-st-cr-1")
    assert looking.partitions(lab) == {"q": "inactive"}


def test_what_an_administrator_set_by_hand_survives_an_update(make_real):
    closed = queue("closed", static=1, dynamic=0)
    real = make_real(cluster_config(queue(), closed))
    lab = real.lab
    looking.running_job(lab, "--nodelist=q-st-cr-2")
    lab.run("scontrol", "update", "NodeName=q-st-cr-2", "State=DRAIN", "Reason=bad memory")
    lab.run("scontrol", "update", "PartitionName=closed", "State=DOWN")
    theirs = ("Nodes=q-dy-cr-1", "StartTime=now", "Duration=60", "Users=root")
    lab.run("scontrol", "create", "ReservationName=theirs", *theirs)
    queued = lab.sbatch("-p", "closed")
    larger = queue("closed", static=1, dynamic=2)
    config = real.config(queue(Image=IMAGE), larger, QueueUpdateStrategy="DRAIN")

    status = real.submit(config, provisioned=True).wait(60, rollout=True)

    assert status.state == "succeeded"
    assert status.rollout.left_alone == {"q-st-cr-2": "bad memory"}
    assert "Reason=bad memory" in lab.run("scontrol", "show", "node", "q-st-cr-2")
    assert looking.partitions(lab)["closed"] == "down" and lab.job_state(queued) == "PENDING"
    assert looking.fences(lab) == ["theirs"]


def test_idle_cloud_nodes_still_power_down_after_a_restart_and_reconfigure(real):
    lab = real.lab
    assert states(real.apply(real.config(queue(dynamic=3))))["reconfigure"] == "succeeded"

    lab.run("scontrol", "update", "NodeName=q-dy-cr-3", "State=POWER_UP")
    eventually(lambda: lab.node_flags("q-dy-cr-3") == {"idle", "cloud"})
    lab.run("scontrol", "update", "NodeName=q-dy-cr-3", "State=POWER_DOWN")

    eventually(lambda: "powered_down" in lab.node_flags("q-dy-cr-3"))
    assert not looking.has_slurmd(lab, "q-dy-cr-3")


def test_each_setting_goes_live_by_the_reload_that_the_plan_chose(real):
    wanted = {
        "MaxJobCount": ("20000", "20000"),
        "SchedulerType": ("sched/builtin", "sched/builtin"),
        "MaxArraySize": ("2001", "2001"),
        "JobRequeue": ("0", "0"),
        "MinJobAge": ("400", "400 sec"),
        "DefMemPerCPU": ("100", "100"),
    }
    settings = []
    for key, (value, shown) in wanted.items():
        settings.append({key: value})
        status = real.apply(real.config(CustomSlurmSettings=settings))

        assert status.state == "succeeded", status.error
        assert looking.setting(real.lab, key) == shown


def test_reordered_queues_and_less_memory_disturb_no_job(make_real):
    second = queue("second", static=1, dynamic=0)
    real = make_real(cluster_config(queue(), second, EnableMemoryBasedScheduling=True))
    job = looking.running_job(real.lab, "--mem=3000")
    smaller = queue()
    smaller["ComputeResources"][0]["SchedulableMemory"] = 2000
    settings = {"EnableMemoryBasedScheduling": True, "QueueUpdateStrategy": "DRAIN"}

    status = real.apply(real.config(second, smaller, **settings), provisioned=True)

    assert status.state == "succeeded", status.error
    assert "Default=YES" in real.lab.run("scontrol", "show", "partition", "second")
    assert looking.runs_undisturbed(real.lab, job)


def test_a_head_node_is_adopted_and_then_updated_from_parallelclusters_files(real):
    def from_head_node():
        done = real.cli("submit", "--from-head-node", "--site", real.site_file, "--wait", "--json")
        return json.loads(done.stdout)["outcome"]

    files = looking.files(real.lab)
    assert from_head_node() == "unchanged" and looking.files(real.lab) == files

    downloaded = real.site.parallelcluster.shared_dir / "cluster-config.yaml"
    downloaded.write_text(cluster_config(queue(), queue("added", static=0)))

    assert from_head_node() == "applied" and "added" in looking.partitions(real.lab)
