import json

import pytest

from slurmroll.cluster.interface import NodeCommand
from tests.simulator.bench import DYNAMIC, MAPPING, STATIC, build, edit, flags, losses, restart


def heartbeat_age(sim):
    return sim.clock.now() - sim.fleet.last_heartbeat()


def test_a_site_without_clustermgtd_has_no_service_and_no_heartbeat(slurm):
    assert slurm.clustermgtd is None
    assert (slurm.fleet.last_heartbeat(), slurm.fleet.status()) == (None, "RUNNING")


def test_a_week_in_one_jump_keeps_the_rhythm_of_the_heartbeat(sim):
    sim.advance(7 * 86_400 + 20)
    assert (heartbeat_age(sim), sim.worst_heartbeat_age()) == (14, 60)


@pytest.mark.parametrize("daemon", ["clustermgtd", "slurmctld"])
def test_the_heartbeat_needs_both_daemons(sim, daemon):
    sim.admin.stop(daemon)
    sim.advance(200)
    assert heartbeat_age(sim) == 200
    sim.admin.start(daemon)
    sim.advance(60)
    assert heartbeat_age(sim) < 60
    assert sim.worst_heartbeat_age() > 200


def test_a_drained_static_node_is_replaced_once_its_job_has_ended(sim):
    sim.submit_job(nodes=STATIC, duration=1000)
    sim.slurm.update_nodes([STATIC], NodeCommand.DRAIN, "update")
    sim.advance(999)
    assert sim.replacements() == {}
    sim.advance(3600)
    assert (flags(sim, STATIC), sim.replacements(), losses(sim)) == ("idle", {STATIC: 1}, {})


def test_a_static_node_that_was_powered_down_comes_back_despite_a_fence(sim):
    sim.slurm.fence("ours", [STATIC])
    sim.slurm.update_nodes([STATIC], NodeCommand.POWER_DOWN_FORCE)
    sim.advance(200)
    assert (flags(sim, STATIC), sim.replacements()) == ("idle+reserved", {STATIC: 1})


@pytest.mark.parametrize(("restarted", "replacements"), [(False, 1), (True, 2)])
def test_a_restart_ends_a_replacement_that_is_still_booting(sim, restarted, replacements):
    sim.set_delays(node_boot=200)
    sim.admin.drain(STATIC, "update")
    sim.advance(70)
    assert "down" in flags(sim, STATIC)
    if restarted:
        sim.clustermgtd.stop()
        sim.clustermgtd.start()
    sim.advance(600)
    assert (flags(sim, STATIC), sim.replacements()) == ("idle", {STATIC: replacements})


def test_new_static_nodes_are_launched_only_after_the_mapping_is_read_again(sim):
    edit(sim, "q-st-c-[1-2]", "q-st-c-[1-3]")
    (sim.site.slurm.etc_dir / MAPPING).write_text(json.dumps({"q": "q-st-c-[1-3]"}))
    restart(sim)
    sim.advance(300)
    assert (flags(sim, "q-st-c-3"), sim.mapping_is_current()) == ("idle+powered_down", False)
    sim.clustermgtd.stop()
    sim.clustermgtd.start()
    sim.advance(60)
    assert (flags(sim, "q-st-c-3"), sim.mapping_is_current()) == ("idle", True)


@pytest.mark.parametrize(("silence", "fails"), [(299, False), (301, True)])
def test_launches_fail_after_300_seconds_of_silence(sim, silence, fails):
    sim.clustermgtd.stop()
    sim.advance(silence)
    job = sim.submit_job(nodes=DYNAMIC)
    assert ("down" in flags(sim, DYNAMIC).split("+")) == fails
    assert (job in losses(sim)) == fails
    sim.clustermgtd.start()
    sim.advance(300)
    assert sim.job(job).state == "RUNNING"


@pytest.mark.parametrize(
    ("controller_too", "silence", "lost"),
    [(True, 590, False), (True, 700, True), (False, 700, False)],
)
def test_the_fleet_ends_after_600_seconds_without_either_daemon(sim, controller_too, silence, lost):
    job = sim.submit_job()
    sim.clustermgtd.stop()
    if controller_too:
        sim.slurmctld.stop()
    sim.advance(silence)
    assert (job in losses(sim)) == lost


def test_a_node_that_was_booting_when_the_fleet_ended_recovers(sim):
    job = sim.submit_job(nodes=DYNAMIC)
    sim.slurm.update_nodes([DYNAMIC], NodeCommand.POWER_DOWN_ASAP)
    sim.clustermgtd.stop()
    sim.slurmctld.stop()
    sim.advance(700)
    sim.reboot_head_node()
    sim.advance(600)
    assert sim.job(job).state == "RUNNING"


def test_a_stopped_fleet_has_no_machines_and_closes_reopened_partitions(tmp_path):
    sim = build(tmp_path)
    sim.admin.set_fleet_status("STOPPED")
    restart(sim)
    assert sim.slurm.partitions()["q"].state == "UP"
    sim.advance(120)
    assert sim.slurm.partitions()["q"].state == "INACTIVE"
    assert (sim.fleet.status(), flags(sim, STATIC)) == ("STOPPED", "idle+powered_down")
    sim.admin.set_fleet_status("RUNNING")
    sim.advance(120)
    assert (sim.slurm.partitions()["q"].state, flags(sim, STATIC)) == ("UP", "idle")
