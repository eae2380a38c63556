"""With `appendfsync everysec`, a power cut costs Redis its last writes. The journal has them."""

import pytest

from slurmroll_workflows.recovery import settle_without_redis
from tests.support.changes import GROWN, SHRUNK, ended, states
from tests.support.invariants import assert_healthy


@pytest.mark.parametrize("step", ["prepare", "generate-configs", "reconfigure", "commit"])
def test_an_applied_update_is_recorded_as_applied_and_not_done_again(engine, step):
    update = engine.submit(GROWN, expect_revision=0)
    engine.run_until(lambda: states(update.status())[step] == "succeeded")
    rewind = engine.save_redis()
    engine.finish(update)
    calls = engine.calls()

    rewind()

    status = engine.finish(update)
    assert (*ended(status), status.revision) == ("succeeded", "applied", 1)
    assert engine.calls() == calls


def test_an_update_whose_wait_is_forgotten_can_still_be_recovered(engine):
    job = engine.sim.submit_job("q", nodes="q-st-cr-2")
    update = engine.submit(SHRUNK, wait_for_jobs=True)
    engine.run_until(lambda: states(update.status())["prepare"] == "succeeded")
    rewind = engine.save_redis()
    engine.run_until(lambda: update.status().state == "waiting")
    rewind()
    engine.sim.finish_job(job)
    engine.run_until(lambda: states(update.status())["generate-configs"] == "succeeded")

    settle_without_redis(engine.head)

    assert engine.sim.clustermgtd.status().state == "running"
    assert ended(engine.finish(update)) == ("failed", "restored")
    assert_healthy(engine)
