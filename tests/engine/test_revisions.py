"""History, rollback, drift, pausing and retention."""

import pytest

from slurmroll import Refused
from slurmroll.planner.drift import drift_of
from tests.support.changes import GROWN, START, ended, with_setting
from tests.support.lab import custom_settings_file


def test_the_history_says_who_submitted_what_when_and_why(engine):
    status = engine.apply(GROWN, submitter="capacity-planner", reason="more students")

    adopted, first = engine.client.history("lab")

    assert (adopted.revision, adopted.update_id) == (0, None)
    assert (first.update_id, first.submitter) == (status.id, "capacity-planner")
    assert first.reason == "more students" and "MaxCount" in first.changes[0]
    assert status.submitted_at < first.committed_at < status.finished_at
    assert engine.client.show("lab").config.text == GROWN
    assert engine.client.show("lab", 0).config.text == START


@pytest.mark.parametrize("adopt", [True, False])
def test_a_rollback_to_the_adopted_files_gives_them_back(make_engine, adopt):
    engine = make_engine(adopt=adopt)
    files = engine.files()
    engine.apply(with_setting(KillWait=45), instance_types=engine.instance_types)
    engine.apply(GROWN)

    status = engine.finish(engine.client.rollback("lab", to=0))

    assert (*ended(status), status.revision) == ("succeeded", "applied", 3)
    assert engine.files() == files and engine.sim.slurm.live_config().matches_disk


def test_a_plain_rollback_means_the_revision_that_was_previous_when_it_was_asked(engine):
    engine.apply(GROWN)
    engine.submit(with_setting(KillWait=45))

    status = engine.finish(engine.client.rollback("lab"))

    assert status.error.code == "revision_mismatch"


def test_a_rollback_to_nowhere_says_which_revisions_exist(engine):
    with pytest.raises(Refused, match="no earlier revision"):
        engine.client.rollback("lab")
    engine.apply(GROWN)

    assert "0 to 1 are kept" in engine.finish(engine.client.rollback("lab", to=9)).error.message


def test_drift_shows_an_edit_and_a_controller_that_has_not_loaded_it(engine):
    engine.apply(GROWN)
    assert drift_of(engine.head).is_clean
    custom_settings_file(engine.site).write_text("KillWait=99\n")

    drift = drift_of(engine.head)

    assert "+KillWait=99" in drift.files[0].diff
    assert drift.differences == ("slurmctld does not run the files that are on disk",)


def test_a_pause_holds_the_queue_but_not_what_is_urgent(engine):
    engine.apply(GROWN)
    engine.client.pause("lab", "at work")
    held = engine.submit(with_setting(KillWait=45))

    assert engine.finish(engine.client.rollback("lab")).state == "succeeded"
    assert held.status().state == "queued" and held.status().live.paused.reason == "at work"
    engine.client.resume("lab")
    assert engine.finish(held).state == "succeeded"


def test_retention_bounds_both_redis_and_the_journal(make_engine):
    engine = make_engine(retention={"updates": 3, "revisions": 2})

    def size():
        engine.run_for(1)
        on_disk = sum(path.is_file() for path in engine.site.state_dir.rglob("*"))
        return engine.redis.dbsize() - engine.redis.exists("slurmroll.lab:wake"), on_disk

    first = [engine.apply(with_setting(KillWait=seconds)) for seconds in range(40, 44)]
    early = size()
    for seconds in range(44, 50):
        engine.apply(with_setting(KillWait=seconds))

    assert size() == early
    assert [entry.revision for entry in engine.client.history("lab")] == [9, 10]
    assert len(engine.client.updates("lab")) == 3
    with pytest.raises(Refused, match="no update"):
        engine.client.status(first[0].id)


def test_clusters_are_independent(make_engine):
    one, other = make_engine(cluster="one"), make_engine(cluster="other")
    one.client.pause("one")
    held = one.submit(GROWN, id="shared-id")

    assert other.apply(GROWN).state == "succeeded"
    assert held.status().state == "queued"
    with pytest.raises(Refused, match="belongs to an update"):
        other.submit(GROWN, id="shared-id")
