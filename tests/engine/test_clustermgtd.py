"""clustermgtd always comes back, and its heartbeat never goes stale."""

from tests.support.changes import GROWN, ended, states, with_efs, with_image, with_setting

STALE = 300


def stall_the_heartbeat(engine):
    engine.idle_step = 1
    engine.sim.faults.kill("slurmctld")
    engine.sim.advance(200)
    engine.sim.admin.start("slurmctld")
    engine.sim.advance(1)


def test_a_long_queue_of_updates_never_lets_the_heartbeat_go_stale(engine):
    engine.sim.faults.delay("slurm.reconfigure", 20, times=None)
    updates = [engine.submit(with_setting(KillWait=31 + number)) for number in range(40)]

    engine.finish(updates[-1])

    assert all(update.status().state == "succeeded" for update in updates)
    assert engine.sim.worst_heartbeat_age() < engine.site.timing.window


def test_an_update_waits_for_static_nodes_that_are_booting(engine):
    engine.sim.set_delays(node_boot=400)
    engine.apply(with_image("DRAIN"), provisioned=True)
    engine.run_for(100)

    update = engine.submit(with_image("DRAIN", dynamic=4))
    engine.run_until(lambda: update.status().state == "waiting")

    assert "q-st-cr-[1-2] to boot" in update.status().step("stop-clustermgtd").detail
    assert engine.finish(update).state == "succeeded"
    assert set(engine.sim.replacements().values()) == {1}


def test_that_wait_has_a_deadline_and_an_override(make_engine):
    engine = make_engine(timing={"window_wait": 5})
    stall_the_heartbeat(engine)

    status = engine.apply(GROWN)

    assert (*ended(status), status.error.code) == ("failed", "unchanged", "no_room_in_window")
    assert "--force-window" in status.next_commands[0]
    assert engine.apply(GROWN, force_window=True).state == "succeeded"


def test_an_update_that_waits_for_a_heartbeat_gives_way_to_an_urgent_one(engine):
    stall_the_heartbeat(engine)
    waiting = engine.submit(GROWN)
    engine.run_until(lambda: waiting.status().state == "waiting")
    began = engine.sim.clock.now()

    urgent = engine.apply(with_setting(KillWait=45), now=True, force_window=True)

    assert urgent.state == "succeeded" and engine.sim.clock.now() - began < 10
    assert engine.finish(waiting).error.code == "superseded"


def test_slow_steps_give_up_while_there_is_still_time_to_undo(engine):
    engine.sim.faults.delay("mounts.mount", 70, times=None)

    status = engine.apply(with_efs(GROWN, "/a", "/b", "/c", "/d", "/e"))
    engine.run_for(60)

    assert (*ended(status), status.error.code) == ("failed", "restored", "window_expired")
    assert engine.sim.worst_heartbeat_age() < STALE


def test_a_daemon_that_an_administrator_had_stopped_stays_stopped(engine):
    engine.sim.admin.stop("clustermgtd")

    status = engine.apply(GROWN)

    assert (status.state, status.live.clustermgtd) == ("succeeded", "stopped")
    assert states(status)["start-clustermgtd"] == "skipped"


def test_one_started_in_mid_update_is_restarted_to_see_the_new_queues(engine):
    update = engine.submit(GROWN)
    engine.run_until(lambda: states(update.status())["stop-clustermgtd"] == "succeeded")
    engine.sim.admin.start("clustermgtd")

    assert engine.finish(update).state == "succeeded"
    assert engine.sim.mapping_is_current()


def test_when_it_cannot_be_started_the_status_says_so_and_the_worker_keeps_trying(engine):
    engine.sim.faults.fail("clustermgtd.start", times=None)

    status = engine.apply(GROWN)

    assert ended(status) == ("failed", "needs_attention")
    assert (status.revision, status.live.clustermgtd) == (1, "stopped")
    engine.sim.faults.clear()
    engine.run_for(20)
    assert engine.sim.clustermgtd.status().state == "running"
    retried = engine.finish(engine.client.retry(status.id, step="start-clustermgtd"))
    assert (*ended(retried), retried.live.paused) == ("succeeded", "applied", None)


def test_a_retry_after_the_commit_only_finishes_the_update(engine):
    engine.sim.faults.fail("clustermgtd.start", times=6)
    failed = engine.apply(GROWN)

    status = engine.finish(engine.client.retry(failed.id))

    assert (*ended(status), status.revision) == ("succeeded", "applied", 1)
    assert engine.calls().count("slurmctld.start") == 1
