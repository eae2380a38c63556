"""Shared storage comes, moves and goes, and no data goes with it."""

import math

import pytest

from slurmroll.planner.drift import drift_of
from tests.support.changes import DRAINING, START, ebs, ended, states, with_efs, with_storage

OLD, NEW = "vol-0000000000000000a", "vol-0000000000000000b"
WITH_OLD = with_storage(DRAINING, ebs("/data", OLD))


def storage_of(engine):
    """Each directory with its source, provided that the kernel, fstab and exports agree."""
    mounts = engine.sim.mounts
    assert mounts.mounted().keys() >= mounts.persisted().keys() >= set(mounts.exported())
    assert not engine.sim.endangered_volumes()
    return {directory: mount.source for directory, mount in mounts.persisted().items()}


def is_attached(engine, volume_id):
    return engine.sim.disk(volume_id).attached_from is not None


@pytest.mark.parametrize("formatted", [False, True])
def test_a_new_volume_is_formatted_only_if_it_is_blank(engine, formatted):
    engine.sim.admin.create_volume(NEW, formatted)

    status = engine.apply(with_storage(DRAINING, ebs("/data", NEW)))
    engine.finish_rollouts()

    assert ended(status) == ("succeeded", "applied")
    assert engine.sim.disk(NEW).formats == (0 if formatted else 1)
    assert storage_of(engine)["/data"].startswith("UUID=")
    assert list(engine.sim.mounts.exported()) == ["/data"]
    assert engine.sim.replacements() == {"q-st-cr-1": 1, "q-st-cr-2": 1}


def test_a_volume_that_holds_something_else_is_left_as_it_is(engine):
    engine.sim.admin.create_volume(NEW, holding="LVM2_member")

    status = engine.apply(with_storage(DRAINING, ebs("/data", NEW)))
    engine.run_for(60)

    assert status.state in ("failed", "refused") and "LVM2_member" in status.error.message
    assert engine.sim.disk(NEW).formats == 0 and not is_attached(engine, NEW)
    assert "clustermgtd.stop" not in engine.calls()


def test_slow_storage_is_waited_for_while_clustermgtd_runs(engine):
    config = with_efs(DRAINING, "/data")
    engine.sim.admin.create_file_system(
        engine.plan(config).storage.added[0].source, reachable_after=400
    )

    status = engine.apply(config)

    assert (status.state, status.step("attach-storage").attempts) == ("succeeded", 1)
    assert engine.sim.worst_heartbeat_age() < 120


def test_storage_that_never_answers_fails_the_update_with_nothing_changed(engine):
    config = with_efs(DRAINING, "/data")
    source = engine.plan(config).storage.added[0].source
    engine.sim.admin.create_file_system(source, reachable_after=math.inf)

    status = engine.apply(config)

    assert (*ended(status), status.error.code) == ("failed", "unchanged", "storage_not_ready")


def test_old_storage_stays_until_the_last_job_that_uses_it_has_ended(make_engine):
    engine = make_engine(with_storage(WITH_OLD, ebs("/data2", NEW, "other")))
    job = engine.sim.submit_job("q")

    update = engine.submit(with_storage(DRAINING, ebs("/data2", NEW, "other")))
    assert states(engine.finish(update))["stop-clustermgtd"] == "succeeded"
    engine.run_for(1000)
    assert set(engine.sim.mounts.exported()) == {"/data", "/data2"}
    assert "/data" in update.status().rollout.unmounts
    engine.sim.finish_job(job)
    engine.finish_rollouts()

    assert list(storage_of(engine)) == list(engine.sim.mounts.exported()) == ["/data2"]
    assert not is_attached(engine, OLD) and engine.sim.disk(OLD).fstype == "ext4"


def test_a_node_that_someone_else_drained_keeps_its_export(make_engine):
    engine = make_engine(WITH_OLD)
    job = engine.sim.submit_job("q", nodes="q-st-cr-1")
    engine.sim.admin.drain(["q-st-cr-1"], "bad memory")

    engine.apply(DRAINING)
    engine.run_for(1000)
    assert "/data" in engine.sim.mounts.exported()

    engine.sim.finish_job(job)
    engine.finish_rollouts()
    assert not storage_of(engine)


def test_a_busy_mount_is_reported_with_its_users_and_never_forced(make_engine):
    engine = make_engine(WITH_OLD)
    engine.sim.admin.set_busy("/data", users=["backup"])

    update = engine.submit(DRAINING)
    engine.run_for(1000)
    assert "backup" in update.status().rollout.unmounts["/data"]
    assert "/data" in engine.sim.mounts.mounted() and is_attached(engine, OLD)

    engine.sim.admin.set_busy("/data", False)
    engine.finish_rollouts()
    assert "/data" not in engine.sim.mounts.mounted()


def test_a_moved_volume_is_at_both_places_until_its_nodes_have_gone(make_engine):
    engine = make_engine(WITH_OLD)
    source, job = storage_of(engine)["/data"], engine.sim.submit_job("q")

    engine.apply(with_storage(DRAINING, ebs("/moved", OLD)))
    assert storage_of(engine) == {"/data": source, "/moved": source}
    engine.sim.finish_job(job)
    engine.finish_rollouts()

    assert storage_of(engine) == {"/moved": source} and is_attached(engine, OLD)


def test_storage_that_comes_back_before_it_is_unmounted_simply_stays(make_engine):
    engine = make_engine(WITH_OLD)
    before, _ = storage_of(engine), engine.sim.submit_job("q", duration=900)
    engine.apply(DRAINING)

    assert engine.finish(engine.client.rollback("lab")).state == "succeeded"
    engine.finish_rollouts()

    assert storage_of(engine) == before and "mounts.unmount" not in engine.calls()


@pytest.mark.parametrize("directory", ["/data", "/data/below"])
def test_another_source_in_the_same_place_needs_its_nodes_vacated_first(make_engine, directory):
    engine = make_engine(WITH_OLD)
    engine.sim.admin.create_volume(NEW)
    before, job = storage_of(engine), engine.sim.submit_job("q", duration=900)
    config = with_storage(DRAINING, ebs(directory, NEW, "other"))

    assert engine.apply(config).error.code == "jobs_would_be_killed"
    assert engine.apply(config, wait_for_jobs=True).state == "succeeded"
    engine.finish_rollouts()

    assert engine.sim.job(job).state == "COMPLETED"
    assert list(storage_of(engine)) == [directory] and storage_of(engine) != before
    assert (is_attached(engine, OLD), is_attached(engine, NEW)) == (False, True)
    assert not engine.sim.slurm.reservations()


def test_a_directory_goes_from_efs_to_ebs_in_one_update(make_engine):
    engine = make_engine(with_efs(DRAINING, "/data"))
    engine.sim.admin.create_volume(NEW)

    assert engine.apply(with_storage(DRAINING, ebs("/data", NEW))).state == "succeeded"
    engine.finish_rollouts()

    assert engine.sim.mounts.mounted()["/data"].fstype == "ext4"
    assert storage_of(engine)["/data"].startswith("UUID=")


def test_a_failed_exchange_puts_the_old_storage_back(make_engine):
    engine = make_engine(WITH_OLD)
    engine.sim.admin.create_volume(NEW)
    before = storage_of(engine)
    engine.sim.faults.fail("files.write", passing=False)

    status = engine.apply(with_storage(DRAINING, ebs("/data", NEW, "other")))
    engine.run_for(60)

    assert ended(status) == ("failed", "restored")
    assert storage_of(engine) == before and list(engine.sim.mounts.exported()) == ["/data"]
    assert (is_attached(engine, OLD), is_attached(engine, NEW)) == (True, False)


def test_a_directory_that_someone_else_has_mounted_is_not_taken(engine):
    theirs = engine.plan(with_efs(START, "/theirs")).storage.added[0]
    engine.sim.admin.mount(theirs.model_copy(update={"directory": "/data"}))

    assert engine.apply(with_efs(START, "/data")).error.code == "mount_point_in_use"


@pytest.mark.parametrize("directory", ["/data", "/var/lib"])
def test_nor_is_one_that_would_hide_a_mount_or_the_system(engine, directory):
    theirs = engine.plan(with_efs(START, "/theirs")).storage.added[0]
    engine.sim.admin.mount(theirs.model_copy(update={"directory": "/data/projects"}))

    assert "would hide" in engine.apply(with_efs(START, directory)).error.message


def test_storage_that_is_removed_a_second_time_waits_for_its_newer_nodes_too(make_engine):
    engine = make_engine(WITH_OLD)
    first = engine.sim.submit_job("q", nodes="q-st-cr-1")
    engine.apply(DRAINING)
    engine.finish(engine.client.rollback("lab"))
    engine.run_for(900)
    second = engine.sim.submit_job("q", nodes="q-st-cr-2")
    engine.apply(DRAINING)

    engine.sim.finish_job(first)
    engine.run_for(1500)
    assert engine.sim.job(second).state == "RUNNING" and "/data" in engine.sim.mounts.exported()

    engine.sim.finish_job(second)
    engine.finish_rollouts()
    assert not storage_of(engine)


def test_a_rollback_to_files_that_were_only_adopted_keeps_their_storage(make_engine):
    engine = make_engine(WITH_OLD, adopt=False)
    engine.apply(WITH_OLD, instance_types=engine.instance_types)

    engine.finish(engine.client.rollback("lab"))
    engine.run_for(200)

    assert "/data" in engine.sim.mounts.exported() and engine.calls() == []


def test_a_rollback_mends_an_exchange_that_could_not_be_undone(make_engine):
    engine = make_engine(WITH_OLD)
    engine.sim.admin.create_volume(NEW)
    before = storage_of(engine)
    engine.sim.faults.fail("files.write", passing=False)
    engine.sim.faults.fail("mounts.unmount", passing=False, skip=1, times=None)
    failed = engine.apply(with_storage(DRAINING, ebs("/data", NEW, "other")))
    assert failed.outcome == "needs_attention" and not drift_of(engine.head).is_clean
    engine.sim.faults.clear()

    engine.finish(engine.client.rollback("lab"))
    engine.finish_rollouts()

    assert storage_of(engine) == before and drift_of(engine.head).is_clean


def test_a_mount_that_has_fallen_off_is_put_back_and_no_node_replaced(make_engine):
    engine = make_engine(with_efs(DRAINING, "/data"))
    engine.sim.mounts.unmount("/data")

    assert engine.apply(with_efs(DRAINING, "/data")).rollout is None
    assert "/data" in engine.sim.mounts.mounted()
