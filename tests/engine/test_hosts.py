"""Updates of a cluster with many hosts."""

import pytest

from slurmroll.cluster.hosts import Control, Visit
from slurmroll.cluster.interface import FileState
from slurmroll.planner.drift import drift_of
from tests.engine.plain import (
    DISTRIBUTIONS,
    FIRST_KEY,
    PASSWORD,
    SECOND_KEY,
    etc,
    with_accounting,
    with_key,
)
from tests.support.changes import ended
from tests.support.invariants import everything_in

APPLIED, RESTORED = ("succeeded", "applied"), ("failed", "restored")
each_distribution = pytest.mark.parametrize("distribution", DISTRIBUTIONS)
each_version = pytest.mark.parametrize("version", ["22.05", "24.11"])


def applied(engine, files, **options):
    status = engine.apply(files, **options)
    assert ended(status) == APPLIED, status.error
    return status


@each_distribution
def test_a_first_submission_brings_the_cluster_up(make_plain, distribution):
    engine = make_plain(distribution, None)

    applied(engine, with_key(etc(backup=True)))

    engine.assert_consistent()
    assert engine.hosts.file("n1", engine.key_file) == FileState(
        SECOND_KEY, "munge", "munge", 0o400
    )


def test_what_was_brought_up_survives_a_reboot(make_plain):
    engine = make_plain("ssh", None)
    applied(engine, etc(backup=True))

    engine.hosts.take_down("n1,spare")
    engine.hosts.bring_up("n1,spare")

    engine.assert_consistent()


def test_a_munge_key_is_made_once(make_plain):
    engine = make_plain("ssh", None)
    applied(engine, etc())
    key = engine.head.read(engine.key_file)

    applied(engine, etc("n[1-4]"))

    assert engine.head.read(engine.key_file) == key
    engine.assert_consistent()


@each_distribution
def test_an_unchanged_rerun_touches_nothing(adopted, distribution):
    engine = adopted(distribution)

    assert ended(engine.apply(etc())) == ("succeeded", "unchanged")
    assert not engine.calls()
    assert engine.hosts.round_trips.total() == (3 if distribution == "ssh" else 0)  # one look each


@each_distribution
def test_a_parameter_restarts_nothing_and_needs_ssh_only_to_carry_files(adopted, distribution):
    engine = adopted(distribution)
    engine.sim.submit_job()

    applied(engine, etc(KillWait=45))

    assert dict(engine.hosts.round_trips) == (
        {"n1": 2, "n2": 2, "n3": 2} if distribution == "ssh" else {}
    )
    assert engine.starts("slurmd") == engine.starts("munge") == [1, 1, 1]
    engine.assert_consistent()


@each_version
@each_distribution
def test_a_new_node_is_set_up_and_the_others_run_on(adopted, distribution, version):
    engine = adopted(distribution, with_key(etc(), FIRST_KEY), version=version)
    engine.sim.submit_job()

    applied(engine, with_key(etc("n[1-4]"), FIRST_KEY))

    assert engine.starts("slurmd", "n[1-4]") == [1, 1, 1, 1]
    engine.assert_consistent()


@each_distribution
def test_a_busy_node_is_waited_for_and_then_retired(adopted, distribution):
    engine = adopted(distribution)
    job = engine.sim.submit_job(nodes="n3")
    assert engine.apply(etc("n[1-2]")).error.code == "jobs_would_be_killed"

    update = engine.waiting(etc("n[1-2]"))
    assert engine.starts("slurmd") == [1, 1, 1]
    engine.sim.finish_job(job)

    assert ended(engine.finish(update)) == APPLIED
    assert engine.starts("slurmd") == [1, 1, 0] and not engine.hosts.daemon("n3", "slurmd").enabled
    engine.assert_consistent()


@each_distribution
def test_a_new_munge_key_restarts_only_munge(adopted, distribution):
    engine = adopted(distribution)
    engine.sim.submit_job()

    status = applied(engine, with_key(etc()))

    assert engine.starts("munge") == [2, 2, 2] and engine.starts("slurmd") == [1, 1, 1]
    assert engine.head.read(engine.key_file) == SECOND_KEY
    assert "second-key" not in everything_in(engine.redis) + repr(status)
    engine.assert_consistent()


@each_version
@pytest.mark.parametrize("host", ["head", "db"])
def test_accounting_is_turned_on_and_off(adopted, host, version):
    engine = adopted(version=version)

    applied(engine, with_accounting(host))

    path = engine.site.slurm.etc_dir / "slurmdbd.conf"
    assert engine.sim.accounting.answers() and engine.hosts.file(host, path).mode == 0o600
    assert engine.hosts.file("n1", path) is None
    assert PASSWORD not in everything_in(engine.redis)
    engine.assert_consistent()

    applied(engine, etc())

    assert engine.starts("slurmdbd", host) == [0] and not path.exists()


def test_daemons_restart_in_order(adopted):
    engine = adopted()

    status = applied(engine, with_key(with_accounting(TaskPlugin="task/affinity")))

    done = [step.name for step in status.steps if step.state == "succeeded"]
    order = ["munge-key", "accounting", "restart-slurmctld", "restart-slurmd", "reconfigure"]
    assert [name for name in done if name in order] == order
    engine.assert_consistent()


@each_version
@each_distribution
def test_a_change_that_breaks_slurmd_is_tried_on_one_idle_host(adopted, distribution, version):
    engine = adopted(distribution, version=version)
    engine.sim.submit_job(nodes="n1")
    engine.hosts.break_slurmd_on("task/nope")
    broken = etc(TaskPlugin="task/nope")
    assert "TaskPlugin" in engine.plan(broken).hosts.why_slurmd

    status = engine.apply(broken)

    assert ended(status) == RESTORED and "task/nope" in status.error.message
    assert engine.starts("slurmd") == [1, 3, 1]
    engine.assert_consistent()


@each_version
def test_a_change_to_slurmd_that_no_host_can_try_is_refused(adopted, version):
    engine = adopted("shared", version=version)
    engine.hosts.cut_off("n[1-3]")

    assert engine.apply(etc(TaskPlugin="task/affinity")).error.code == "host_unreachable"
    assert ended(engine.apply(etc(KillWait=45))) == APPLIED


def test_a_host_that_is_down_is_fenced_and_catches_up(adopted):
    engine = adopted()
    engine.hosts.take_down("n2")

    status = applied(engine, with_key(etc(KillWait=45)))
    applied(engine, with_key(etc("n[1-4]", KillWait=50)))
    engine.run_for(300)

    assert status.live.behind == {"n2": "No route to host"}
    assert engine.behind() == engine.fenced() == ["n2"]
    assert drift_of(engine.head).differences == ("n2 is behind: No route to host",)

    def check_on_lifting(when, name):
        if name == "slurm.fence":
            assert engine.hosts.started_with("n2", "munge", engine.key_file) == SECOND_KEY

    engine.sim.set_hook(check_on_lifting)
    engine.hosts.bring_up("n2")
    engine.run_for(120)

    engine.assert_consistent()


def test_a_fence_stays_until_slurmd_runs(adopted):
    engine = adopted()
    roster = engine.head.journal.current().revision.hosts
    engine.hosts.visit(roster, {"n2": Visit([Control("disable", "slurmd")])})
    engine.hosts.take_down("n2")
    applied(engine, with_key(etc()))

    engine.hosts.bring_up("n2")
    engine.run_for(600)

    assert drift_of(engine.head).differences == ("n2 is behind: slurmd is not running",)
    assert engine.fenced() == ["n2"] and engine.starts("munge", "n2") == [3]
    engine.hosts.visit(roster, {"n2": Visit([Control("start", "slurmd")])})
    engine.run_for(120)
    engine.assert_consistent()


def test_a_host_that_drops_out_in_mid_update_catches_up(adopted):
    engine = adopted()
    engine.sim.set_hook(lambda when, name: name == "hosts.act" and engine.hosts.cut_off("n2"))

    status = applied(engine, etc(KillWait=45))

    assert engine.behind() == engine.fenced() == ["n2"]
    assert [found.code for found in status.warnings if "n2" in found.message] == ["host_behind"]
    engine.sim.set_hook(None)
    engine.hosts.reconnect("n2")
    engine.run_for(120)
    engine.assert_consistent()


def test_a_host_that_misses_the_undo_is_taken_back_later(adopted):
    engine = adopted()
    engine.sim.faults.fail("slurm.reconfigure", passing=False)
    engine.sim.set_hook(
        lambda when, name: name == "slurm.reconfigure" and engine.hosts.cut_off("n2")
    )

    assert ended(engine.apply(etc(files={"cgroup.conf": "ConstrainCores=yes\n"}))) == RESTORED

    assert engine.behind() == engine.fenced() == ["n2"]
    engine.hosts.reconnect("n2")
    engine.run_for(120)
    assert engine.hosts.file("n2", engine.site.slurm.etc_dir / "cgroup.conf") is None
    engine.assert_consistent()


def test_a_new_key_does_not_cut_off_the_jobs_of_a_host_out_of_reach(adopted):
    engine = adopted()
    engine.sim.submit_job(nodes="n2")
    engine.hosts.cut_off("n2")

    assert engine.apply(with_key(etc())).error.code == "jobs_would_be_killed"
    assert engine.head.read(engine.key_file) == FIRST_KEY


def test_a_refused_login_refuses_the_update(adopted):
    engine = adopted()
    engine.hosts.cut_off("n2", refused=True)

    status = engine.apply(etc(KillWait=45))

    assert (status.state, status.error.code) == ("refused", "host_unreachable")
    assert not engine.calls()


def test_an_edit_on_another_host_is_overwritten_only_with_consent(adopted):
    engine = adopted()
    engine.hosts.edit("n2", engine.conf, FileState("# mine\n", "slurm", "slurm", 0o664))

    assert [change.hosts for change in drift_of(engine.head).files] == ["n2"]
    assert engine.apply(etc()).error.code == "hand_edit"
    applied(engine, etc(KillWait=45), overwrite_edits=True)

    found = engine.hosts.file("n2", engine.conf)
    assert (found.owner, found.mode) == ("slurm", 0o664)
    engine.assert_consistent()


@pytest.mark.parametrize("name", ["slurm.conf", "cgroup.conf"])
def test_a_change_already_made_by_hand_is_no_edit_but_is_reloaded(adopted, name):
    start = etc(files={"cgroup.conf": "ConstrainCores=no\n"})
    engine = adopted("shared", start)
    line = {"slurm.conf": "KillWait=45\n", "cgroup.conf": "ConstrainDevices=yes\n"}[name]
    (engine.site.slurm.etc_dir / name).write_text(start[name] + line)

    applied(engine, start | {name: start[name] + line})

    assert engine.sim.counts().reconfigures == 1 and not engine.sim.counts().file_writes
    engine.assert_consistent()


@each_distribution
@pytest.mark.parametrize("change", [etc(backup=True, KillWait=45), etc("n[1-2]", backup=True)])
def test_a_backup_is_reloaded_and_never_runs_without_the_primary(adopted, distribution, change):
    engine = adopted(distribution, etc(backup=True))

    def check(when, name):
        assert name != "slurmctld.stop" or engine.starts("slurmctld", "spare") == [0]

    engine.sim.set_hook(check)
    applied(engine, change)

    engine.assert_consistent()


def test_nothing_changes_while_the_backup_is_in_control(adopted):
    engine = adopted(start=etc(backup=True))
    engine.hosts.take_over("spare")

    assert engine.apply(etc(backup=True, KillWait=45)).error.code == "backup_in_control"
    assert not engine.calls()


def test_a_rollback_takes_every_host_back(adopted):
    engine = adopted()
    applied(engine, etc("n[1-4]", KillWait=45, files={"cgroup.conf": "ConstrainCores=yes\n"}))

    assert ended(engine.finish(engine.client.rollback("lab", 0))) == APPLIED

    assert engine.head.read(engine.conf) == etc()["slurm.conf"]
    assert engine.hosts.file("n1", engine.site.slurm.etc_dir / "cgroup.conf") is None
    engine.assert_consistent()


def test_a_change_that_slurmd_cannot_make_under_a_job_waits_for_it(adopted):
    engine, change = adopted(), etc(ProctrackType="proctrack/pgid")
    job = engine.sim.submit_job(nodes="n1")
    assert engine.apply(change).error.code == "jobs_would_be_killed"

    update = engine.waiting(change)
    engine.sim.finish_job(job)

    assert ended(engine.finish(update)) == APPLIED
    assert engine.starts("slurmd") == [2, 2, 2]
    engine.assert_consistent()


def test_accounting_is_not_turned_on_while_its_host_is_down(adopted):
    engine = adopted()
    engine.hosts.take_down("db")

    assert engine.apply(with_accounting()).error.code == "host_unreachable"
    assert not engine.calls()
