"""Random histories of a ParallelCluster."""

import pytest

from slurmroll import dialects
from slurmroll.planner.drift import drift_of
from tests.engine.histories import History
from tests.support.invariants import assert_healthy
from tests.support.stack import inputs_of


def check_history(engine, seed):
    history, sim = History(engine, seed), engine.sim
    history.play(events=25)
    statuses = history.settle()

    assert_healthy(engine)
    assert drift_of(engine.head).is_clean
    entries = engine.client.history("lab")
    committed = {entry.update_id: entry.revision for entry in entries}
    for status in statuses:
        assert status.id not in committed or status.revision is not None
        assert status.outcome != "applied" or status.id in committed
        assert status.outcome != "restored" or status.id not in committed
    if last := next((e for e in reversed(entries) if e.update_id in history.configs), None):
        wanted = dialects.render(inputs_of(history.configs[last.update_id]), engine.site)
        assert all(engine.head.read(file.path) == file.content for file in wanted.files)
    images = sum(any("Image" in line for line in entry.changes) for entry in entries)
    assert sim.replacements().get("q-st-cr-1", 0) <= images


@pytest.mark.parametrize("seed", range(12))
def test_any_history_ends_on_a_recorded_revision_with_no_job_lost(make_engine, seed):
    version = "24.11" if seed % 3 == 0 else "22.05"
    check_history(make_engine(simulator={"slurm_version": version}), seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(12, 200))
def test_so_do_many_more(make_engine, seed):
    test_any_history_ends_on_a_recorded_revision_with_no_job_lost(make_engine, seed)
