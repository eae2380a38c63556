"""Recovery without a person, where it takes real processes, a real disk or a real reboot."""

import os
import signal
import time

import pytest

from slurmroll_apps.lab import Lab
from tests.lab import looking
from tests.support.changes import ended
from tests.support.lab import eventually, queue


def held_in_mid_update(real, sabotage):
    sabotage.hold_reconfigure()
    update = real.submit(real.config(queue(dynamic=4)))
    sabotage.await_reached()
    assert looking.clustermgtd(real.lab).state == "stopped"
    return update


def test_the_rerun_of_a_killed_workers_step_waits_for_its_orphan(real, sabotage):
    update = held_in_mid_update(real, sabotage)

    real.kill_worker()
    real.start_worker()
    time.sleep(3)
    assert sabotage.times_reached() == 1 and update.status().state == "running"
    sabotage.mend()

    assert ended(update.wait(60)) == ("succeeded", "applied")
    assert looking.clustermgtd(real.lab).state == "running"


def test_a_hung_orphan_is_ended_at_its_deadline(make_real, sabotage):
    real = make_real(timing={"command": 2, "controller_start": 3})
    sabotage.before_reconfigure("sleep 600", once=True)
    update = real.submit(real.config(queue(dynamic=4)))
    sabotage.await_reached()

    real.kill_worker()
    real.start_worker()

    assert ended(update.wait(60)) == ("succeeded", "applied")
    assert "sleep 600" not in real.lab.run("ps", "-eo", "args")


def test_recover_undoes_an_update_with_neither_redis_nor_worker(real, sabotage):
    lab = real.lab
    job, contents = looking.running_job(lab), looking.contents(lab)
    update = held_in_mid_update(real, sabotage)
    real.kill_worker()
    real.redis.stop()
    sabotage.mend()

    done = real.cli("recover", "--site", real.site_file)

    assert done.returncode == 0, done.stderr
    assert looking.clustermgtd(lab).state == "running"
    assert looking.contents(lab) == contents and looking.runs_the_files(lab)
    assert looking.runs_undisturbed(lab, job)
    real.redis.start()
    real.start_worker()
    status = update.wait(60)
    assert (*ended(status), status.error.code) == ("failed", "restored", "worker_down")


def test_an_update_goes_on_after_the_head_node_reboots(real, sabotage):
    update = held_in_mid_update(real, sabotage)

    real.lab.stop()
    sabotage.mend()
    real.lab.start()
    real.start_worker()

    assert ended(update.wait(60)) == ("succeeded", "applied")
    assert "q-dy-cr-4" in looking.node_names(real.lab)
    assert looking.clustermgtd(real.lab).state == "running"


def test_a_disk_that_fills_in_mid_update_still_leaves_room_to_undo(make_lab, make_stack, sabotage):
    lab: Lab = make_lab()
    disk, etc = lab.directory / "disk", lab.site.slurm.etc_dir
    lab.run(
        "sh",
        "-ec",
        f"mkdir {disk}; mount -t tmpfs -o size=4m disk {disk}; cp -a {etc} {disk}/etc;"
        f"mount --bind {disk}/etc {etc}",
    )
    real = make_stack(lab=lab, state_dir=disk / "state", slurm={"bin_dir": sabotage.bin_dir})
    sabotage.before_reconfigure(f"cat /dev/zero >{disk}/hog 2>/dev/null", once=True)

    status = real.apply(real.config(queue(dynamic=4)))

    assert ended(status) == ("failed", "restored"), status.error
    assert "No space left" in status.error.message
    assert "q-dy-cr-4" not in looking.node_names(lab) and looking.runs_the_files(lab)
    assert looking.clustermgtd(lab).state == "running"


@pytest.mark.long
def test_systemds_start_limit_does_not_strand_the_controller(make_real):
    real = make_real(lab={"manager": "systemd"}, rehearsal=False)
    job = looking.running_job(real.lab)

    for _ in range(5):
        status = real.apply(real.config(CustomSlurmSettings=[{"SchedulerType": "sched/nope"}]))
        assert ended(status) == ("failed", "restored"), status.error

    assert real.apply(real.config(queue(dynamic=4))).state == "succeeded"
    assert looking.runs_undisturbed(real.lab, job)


def test_a_frozen_controller_fails_the_update_and_changes_nothing(make_real):
    real = make_real(timing={"command": 1, "attempts": 2})
    files, controller = looking.files(real.lab), real.lab.slurmctld_pid()
    os.kill(controller, signal.SIGSTOP)

    status = real.apply(real.config(queue(dynamic=4)))

    os.kill(controller, signal.SIGCONT)
    assert ended(status) == ("failed", "unchanged")
    assert looking.files(real.lab) == files
    eventually(lambda: looking.runs_the_files(real.lab))
