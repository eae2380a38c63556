"""Changes that pass the rehearsal, and would still cost a cluster of many hosts nodes or jobs."""

import pytest

from slurmroll.cluster.interface import FileState, NodeCommand
from tests.engine.plain import DISTRIBUTIONS, FIRST_KEY, etc, with_key
from tests.support.changes import ended

APPLIED = ("succeeded", "applied")
SCRIPT = FileState("#!/bin/sh\n", "root", "root", 0o755)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("line", ["include {}", "Prolog={}"])
def test_a_file_from_outside_the_directory_must_be_on_every_node(adopted, distribution, line):
    engine = adopted(distribution)
    path = engine.directory / "elsewhere"
    path.write_text(SCRIPT.content)
    engine.hosts.edit("n1", str(path), SCRIPT)
    change = etc("n[1-3]", line.format(path))

    error = engine.apply(change).error

    assert error.code == "missing_on_nodes" and "missing on n[2-3]" in error.message
    assert not engine.calls()
    for node in ("n2", "n3"):
        engine.hosts.edit(node, str(path), SCRIPT)
    assert ended(engine.apply(change)) == APPLIED


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize(
    ("line", "name", "is_served"),
    [
        ("include more.conf", "more.conf", True),
        ("include conf.d/more.conf", "conf.d/more.conf", False),
        ("include {}/more.conf", "more.conf", False),
        ("Epilog={}/epilog.sh", "epilog.sh", False),
    ],
)
def test_slurmctld_serves_only_some_of_a_directory(adopted, distribution, line, name, is_served):
    engine = adopted(distribution)
    change = etc("n[1-3]", line.format(engine.site.slurm.etc_dir), files={name: "# nothing\n"})

    errors = [found.code for found in engine.plan(change).findings if found.level == "error"]

    assert errors == ([] if is_served or distribution != "configless" else ["missing_on_nodes"])


def test_with_no_ssh_a_new_include_is_refused_and_a_new_program_is_warned_of(adopted):
    engine = adopted("shared")
    (path := engine.directory / "elsewhere").write_text(SCRIPT.content)
    engine.hosts.cut_off("n[1-3]")

    assert engine.apply(etc("n[1-3]", f"include {path}")).error.code == "not_checked_on_nodes"
    status = engine.apply(etc(Prolog=path))
    assert ended(status) == APPLIED and "not_checked_on_nodes" in [w.code for w in status.warnings]


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_a_relative_prolog_must_reach_the_nodes(adopted, distribution):
    engine = adopted(distribution, version="24.11")

    status = engine.apply(etc(Prolog="in/a", files={"in/a": SCRIPT.content}))

    refusal = "missing_on_nodes" if distribution == "configless" else None
    assert (status.error and status.error.code) == refusal
    assert ended(engine.apply(etc(Prolog="b", files={"b": SCRIPT.content}))) == APPLIED


def test_a_new_key_waits_for_cloud_nodes_to_be_off(adopted):
    saving = {"SuspendTime": 600, "SuspendProgram": "/bin/true", "ResumeProgram": "/bin/true"}
    start = etc("n[1-3]", "NodeName=c1 CPUs=2 State=CLOUD", PrivateData="cloud", **saving)
    engine = adopted(start=start)
    job = engine.sim.submit_job(nodes="c1")
    engine.run_until(lambda: engine.sim.job(job).state == "RUNNING")

    error = engine.apply(with_key(start)).error

    assert error.code == "nodes_hold_munge_key" and "c1" in error.message
    assert engine.head.read(engine.key_file) == FIRST_KEY
    engine.sim.finish_job(job)
    engine.sim.admin.update_nodes("c1", NodeCommand.POWER_DOWN_FORCE)
    engine.run_for(120)
    assert ended(engine.apply(with_key(start))) == APPLIED


@pytest.mark.parametrize("change", [with_key(etc(backup=True)), etc("n[1-4]", backup=True)])
def test_a_backup_is_left_behind_only_if_it_is_down(adopted, change):
    engine = adopted(start=etc(backup=True))
    engine.hosts.cut_off("spare")

    assert engine.apply(change).error.code == "host_unreachable" and not engine.calls()

    engine.hosts.take_down("spare")
    assert ended(engine.apply(change)) == APPLIED and engine.behind() == ["spare"]


def test_the_primary_does_not_restart_beside_a_backup_that_could_not_be_stopped(adopted):
    engine = adopted("shared", etc(backup=True))
    engine.sim.set_hook(lambda when, name: name == "hosts.act" and engine.hosts.cut_off("spare"))

    status = engine.apply(etc("n[1-2]", backup=True))

    assert ended(status) == ("failed", "restored") and "spare" in status.error.message
    assert "slurmctld.stop" not in engine.calls()


@pytest.mark.parametrize("setting", ["CPUs=4", "CPUs=2\nProctrackType=proctrack/pgid"])
def test_a_late_cancel_spares_the_job_that_has_found_a_changed_node(adopted, setting):
    engine = adopted()
    update = engine.submit({"slurm.conf": etc()["slurm.conf"].replace("CPUs=2", setting)})
    engine.run_until(lambda: "start-daemons" in [step for step, _ in engine.deliveries])
    job = engine.sim.submit_job(nodes="n2")
    engine.sim.advance(5)
    assert engine.sim.job(job).state == "RUNNING"

    engine.client.cancel(update.id)
    status = engine.finish(update)

    assert status.outcome == "needs_attention" and f"job {job}" in repr(status)
    assert engine.sim.job(job).state == "RUNNING" and not engine.sim.lost_jobs()


def test_a_site_without_ssh_is_not_left_with_a_fence_that_never_lifts(adopted):
    engine = adopted("shared", etc("n[1-2]", "NodeName=n3 CPUs=2"))
    engine.hosts.cut_off("n[1-3]")

    assert engine.apply(etc("n[1-2]", "NodeName=n3 CPUs=4")).error.code == "host_unreachable"
    assert not engine.calls()


def test_the_only_hosts_that_a_change_concerns_may_be_down(adopted):
    engine = adopted("shared", etc("n1", "NodeName=n[2-3] CPUs=2"))
    engine.hosts.take_down("n[2-3]")

    assert ended(engine.apply(etc("n1", "NodeName=n[2-3] CPUs=4"))) == APPLIED
    assert engine.behind() == engine.fenced() == ["n2", "n3"]


@pytest.mark.parametrize("fault", ["disk", "login"])
def test_a_broken_node_holds_up_the_others_only_until_it_is_drained(adopted, fault):
    engine = adopted()
    engine.hosts.fill_disk("n2") if fault == "disk" else engine.hosts.cut_off("n2", refused=True)
    assert "n2" in engine.apply(etc(KillWait=45)).error.message

    engine.sim.admin.drain("n2", "broken")

    assert ended(engine.apply(etc(KillWait=45))) == APPLIED and engine.behind() == ["n2"]
    engine.hosts.fill_disk("n2", full=False)
    engine.hosts.reconnect("n2")
    engine.run_for(120)
    engine.assert_consistent()
    assert engine.sim.slurm.nodes()["n2"].reason == "broken"


def test_a_new_node_without_the_package_is_refused(adopted):
    engine = adopted()
    engine.hosts.uninstall("n4", "slurmd")

    error = engine.apply(etc("n[1-4]")).error

    assert error.code == "service_missing" and "n4" in error.message and not engine.calls()


def test_a_new_key_is_refused_if_a_munged_cannot_be_restarted(adopted):
    engine = adopted()
    engine.hosts.uninstall("n2", "munge")

    assert engine.apply(with_key(etc())).error.code == "service_missing" and not engine.calls()


def test_a_step_with_nothing_to_do_on_a_host_is_skipped(adopted):
    engine = adopted("shared", etc(backup=True))

    status = engine.apply(etc(backup=True, KillWait=45))

    assert status.step("update-hosts").state == "skipped"
    assert engine.hosts.round_trips == {"spare": 2}  # the look, and the restart


def test_no_reconfigure_follows_a_trial_whose_host_dropped_out(adopted):
    engine = adopted("shared", version="24.11")
    engine.sim.set_hook(lambda when, name: name == "hosts.act" and engine.hosts.cut_off("n1"))

    status = engine.apply(etc(TaskPlugin="task/affinity"))

    assert ended(status) == ("failed", "restored") and "n1" in status.error.message
    assert "slurm.reconfigure" not in engine.calls()
