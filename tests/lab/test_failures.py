"""Updates that go wrong on real Slurm."""

import json

from slurmroll_apps.lab.headnode import SLURMCTLD_PID_FILE
from tests.lab import looking
from tests.support.changes import ended
from tests.support.lab import custom_settings_file, queue


def test_a_misspelt_setting_is_refused_before_anything_live_is_touched(real):
    lab = real.lab
    before = lab.slurmctld_pid(), looking.clustermgtd(lab), looking.files(lab)
    config = real.config(CustomSlurmSettings=[{"KillWait": 45}, {"MaxJobCont": 5}])
    line = config.read_text().splitlines().index("    - MaxJobCont: 5") + 1

    done = real.cli("submit", config, "--cluster", "lab", "--wait", "--json")

    (finding,) = json.loads(done.stdout)["error"]["findings"]
    assert done.returncode == 2 and "MaxJobCont" in finding["message"]
    assert (finding["file"], finding["line"]) == (str(config), line)
    assert before == (lab.slurmctld_pid(), looking.clustermgtd(lab), looking.files(lab))


def test_a_failed_step_is_undone_explained_and_rerun_by_hand(real, sabotage):
    lab = real.lab
    job, contents = looking.running_job(lab), looking.contents(lab)
    sabotage.fail_reconfigure()

    done = real.cli("submit", real.config(queue(dynamic=4)), "--cluster=lab", "--id=grow", "--wait")

    assert done.returncode == 1
    assert looking.contents(lab) == contents and looking.runs_the_files(lab)
    assert "q-dy-cr-4" not in looking.node_names(lab)
    assert looking.clustermgtd(lab).state == "running"
    report = real.cli("status", "grow").stdout
    told = ("scontrol reconfigure", "Access denied", "the previous files are back")
    assert all(words in report for words in (*told, "slurmroll retry grow --wait"))

    sabotage.mend()
    assert real.cli("retry", "grow", "--wait").returncode == 0
    assert "q-dy-cr-4" in looking.node_names(lab) and looking.runs_undisturbed(lab, job)


def test_a_controller_that_dies_on_the_new_files_is_started_on_the_old(make_real):
    real = make_real(rehearsal=False)
    job = looking.running_job(real.lab)

    for bad in ({"SchedulerType": "sched/nope"}, {"MaxJobCont": 5}):
        status = real.apply(real.config(CustomSlurmSettings=[bad]))

        assert ended(status) == ("failed", "restored"), status.error
        assert looking.runs_the_files(real.lab) and looking.runs_undisturbed(real.lab, job)


def test_a_reload_that_reports_success_and_did_nothing_is_caught(real, sabotage):
    sabotage.before_reconfigure("exit 0")

    status = real.apply(real.config(CustomSlurmSettings=[{"KillWait": 45}]))

    assert (*ended(status), status.error.code) == ("failed", "restored", "not_live")
    assert "KillWait is 30 sec, not 45" in status.error.message


def test_the_reload_comes_only_when_every_file_is_whole_and_in_place(real, sabotage, tmp_path):
    etc, seen = real.lab.site.slurm.etc_dir, tmp_path / "seen"
    sabotage.before_reconfigure(f"cp -r {etc} {seen}", once=True)

    real.apply(real.config(queue(), queue("added", static=0)), provisioned=True)

    final = {path: text for path, text in looking.contents(real.lab).items() if etc in path.parents}
    assert any("added" in path.name for path in final)
    assert all((seen / path.relative_to(etc)).read_bytes() == text for path, text in final.items())


def test_a_hand_edit_is_shown_and_kept_until_it_is_given_up(real):
    path, config = custom_settings_file(real.site), real.config(queue(dynamic=3))
    path.write_text("KillWait=99\n")

    plan = real.cli("plan", config, "--cluster", "lab")

    assert plan.returncode == 2 and "-KillWait=99" in plan.stdout
    assert real.apply(config).error.code == "hand_edit" and "99" in path.read_text()
    assert real.apply(config, overwrite_edits=True).state == "succeeded"


def test_an_undo_spares_a_job_in_the_new_queue_and_a_rollback_leads_on(real, sabotage):
    lab = real.lab
    submit = f"SLURM_CONF={lab.site.slurm.conf} /usr/bin/sbatch --hold -p added --wrap=true"
    sabotage.before_reconfigure(f"/usr/bin/scontrol reconfigure; {submit}; exit 1")

    status = real.apply(real.config(queue(), queue("added", static=0)), provisioned=True)

    assert ended(status) == ("failed", "needs_attention"), status.error
    assert looking.partitions(lab) == {"q": "up", "added": "up"}
    assert looking.clustermgtd(lab).state == "running"
    sabotage.mend()
    assert real.client.rollback("lab").wait(60).error.code == "jobs_would_be_killed"
    lab.run("scancel", "--partition=added")
    assert real.cli("rollback", "--wait").returncode == 0
    assert looking.partitions(lab) == {"q": "up"} and real.client.live("lab").paused is None


def test_a_controller_that_is_down_on_a_broken_file_is_mended_by_a_submission(real):
    lab, config = real.lab, real.config(queue(dynamic=3))
    job = looking.running_job(lab)
    real.apply(config)
    lab.supervised("slurmctld").stop()
    custom_settings_file(real.site).write_text("this is no setting\n")

    status = real.apply(config, overwrite_edits=True)

    assert ended(status) == ("succeeded", "applied"), status.error
    assert looking.runs_undisturbed(lab, job)


def test_a_controller_killed_in_mid_update_is_started_again(real, sabotage):
    complaint = "echo 'Unable to contact slurm controller (connect failure)' >&2; exit 1"
    sabotage.before_reconfigure(f"kill -9 $(cat {SLURMCTLD_PID_FILE}); {complaint}", once=True)

    status = real.apply(real.config(queue(dynamic=4)))

    assert ended(status) == ("succeeded", "applied"), status.error
    assert "q-dy-cr-4" in looking.node_names(real.lab)
