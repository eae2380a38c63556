"""A crash before and after every act of every step, the undo's included.

An act is a call that changes the cluster, a write to the journal or a write to a record.
"""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

from slurmroll import dialects
from slurmroll.planner.files import says
from slurmroll_tasks.steps import STEPS
from slurmroll_tasks.update import Update
from tests.engine.crashing import WORSE, at_each_moment, lose_redis, restart_the_worker
from tests.support.changes import (
    DRAINING,
    SHRUNK,
    START,
    ebs,
    ended,
    with_efs,
    with_image,
    with_setting,
    with_storage,
)
from tests.support.engine import Crash, Engine
from tests.support.invariants import assert_healthy
from tests.support.lab import cluster_config, database_settings, queue
from tests.support.stack import inputs_of

WITH_EXTRA = cluster_config(queue(), queue("extra", static=1, dynamic=1))
EVERYTHING = with_efs(with_image("DRAIN", queue("new", static=0), dynamic=3), "/data")


@dataclass
class Scenario:
    config: str
    start: str = START
    options: dict = field(default_factory=dict)
    fails: str | None = None
    replaced: tuple = ()
    kills: bool = False
    site: dict = field(default_factory=dict)
    secrets: bool = False


OLD_VOLUME, NEW_VOLUME = "vol-0000000000000000a", "vol-0000000000000000b"
ON_OLD_VOLUME = with_storage(DRAINING, ebs("/apps", OLD_VOLUME))
ON_NEW_VOLUME = with_storage(
    cluster_config(queue(dynamic=3), QueueUpdateStrategy="DRAIN"), ebs("/apps", NEW_VOLUME, "other")
)
HOOKS = {"hooks": {"provision": ["true"], "post_update": ["true"]}}
SECRET = "arn:aws:secretsmanager:us-east-1:123456789012:secret:both-AbCdEf"
PASSWORD = "p" * 44  # also the base64 of a munge key
WITH_SECRETS = cluster_config(Database=database_settings(SECRET), MungeKeySecretArn=SECRET)
BOTH = ("q-st-cr-1", "q-st-cr-2")
SCENARIOS = {
    "setting": Scenario(with_setting(KillWait=45)),
    "shrink": Scenario(SHRUNK),
    "everything": Scenario(EVERYTHING, WITH_EXTRA, replaced=BOTH),
    "terminate": Scenario(with_image("TERMINATE"), replaced=BOTH, kills=True),
    "waiting": Scenario(cluster_config(queue(static=0)), options={"wait_for_jobs": True}),
    "undone": Scenario(EVERYTHING, WITH_EXTRA, fails="slurm.reconfigure"),
    "exchange": Scenario(ON_NEW_VOLUME, ON_OLD_VOLUME, {"wait_for_jobs": True}),
    "exchange undone": Scenario(
        ON_NEW_VOLUME, ON_OLD_VOLUME, {"kill_jobs": True}, "slurm.reconfigure", kills=True
    ),
    "hooks": Scenario(with_image("DRAIN", dynamic=3), site=HOOKS, replaced=BOTH),
    "hooks undone": Scenario(with_image("DRAIN", dynamic=3), site=HOOKS, fails="slurm.reconfigure"),
    "secrets": Scenario(WITH_SECRETS, secrets=True),
    "secrets undone": Scenario(WITH_SECRETS, secrets=True, fails="slurm.reconfigure"),
}
QUICK = ["setting", "shrink"]


@pytest.fixture(autouse=True)
def secrets_manager(monkeypatch):
    """It is tested elsewhere, and would take most of the time here."""
    monkeypatch.setattr("slurmroll.aws.secret", lambda site, arn: PASSWORD)


@contextmanager
def fresh_engine(tmp_path, redis_url, scenario):
    engine = Engine(tmp_path / "head", redis_url, scenario.start, **scenario.site)
    engine.idle_step = 55
    engine.sim.admin.create_volume(NEW_VOLUME)
    engine.sim.admin.create_database(database_settings()["UserName"], PASSWORD)
    if scenario.secrets:
        engine.sim.admin.set_fleet_status("STOPPED")
        engine.sim.advance(300)
    yield engine
    engine.redis.flushall()
    engine.close()
    shutil.rmtree(tmp_path / "head")


def is_rendered(engine, config):
    wanted = dialects.render(inputs_of(config), engine.site).files
    return all(says(file, engine.head.read(file.path)) for file in wanted)


def crash_once(engine, acts, scenario, moment, afterwards):
    sim, old_files = engine.sim, engine.files()
    job = None if scenario.secrets else sim.submit_job("q", nodes="q-st-cr-1", duration=200)
    mounts = sim.mounts.persisted()
    sim.advance(6)  # Slurm has saved it
    if scenario.fails:
        sim.faults.fail(scenario.fails, times=None, passing=False)
    update = engine.submit(scenario.config, provisioned=not scenario.site, **scenario.options)
    acts.count, acts.crash_at, acts.crashed = 0, moment, None
    sim.set_hook(acts)
    engine.after_crash = lambda: afterwards(engine)
    engine.run_until(engine.is_idle)
    acts.crash_at = None
    engine.run_for(60)

    assert_healthy(
        engine, may_lose=[job] if scenario.kills else [], fleet_runs=not scenario.secrets
    )
    is_new = engine.head.journal.live_number() == 1
    assert is_rendered(engine, scenario.config) if is_new else engine.files() == old_files
    assert ("/data" in sim.mounts.mounted()) == (is_new and "/data" in scenario.config)
    assert (sim.mounts.persisted() != mounts) == (is_new and "SharedStorage" in scenario.config)
    assert (
        sim.mounts.persisted().keys() <= sim.mounts.mounted().keys()
        and not sim.endangered_volumes()
    )
    assert sim.munge_runs_with(engine.site.munge.key_file.read_bytes())
    assert sim.accounting.answers() == (is_new and scenario.secrets)
    assert engine.head.journal.post_update() is None
    counts = {node: sim.replacements().get(node, 0) for node in scenario.replaced}
    assert counts == dict.fromkeys(scenario.replaced, int(is_new))
    if afterwards is not lose_redis or engine.client.updates():
        status = update.status()
        assert status.live.revision == int(is_new)
        if is_new:
            assert (*ended(status), status.revision) == ("succeeded", "applied", 1), status.error
        else:
            assert status.state == "failed" and status.outcome in ("restored", "unchanged")
    if afterwards is restart_the_worker:
        assert is_new == (scenario.fails is None)


def crash_everywhere(tmp_path, redis_url, acts, scenario, afterwards, stride=1):
    def once(moment):
        with fresh_engine(tmp_path, redis_url, scenario) as engine:
            crash_once(engine, acts, scenario, moment, afterwards)

    return at_each_moment(acts, once, stride)


@pytest.mark.parametrize("name", SCENARIOS)
def test_an_update_survives_a_crash_at_any_moment(tmp_path, redis_url, acts, name):
    stride = 1 if name in QUICK else 7  # the long test below takes every moment
    assert (
        crash_everywhere(tmp_path, redis_url, acts, SCENARIOS[name], restart_the_worker, stride)
        > 50
    )


@pytest.mark.parametrize("afterwards", WORSE)
@pytest.mark.parametrize("name", ["everything", "undone"])
def test_a_crash_and_worse_leaves_the_old_or_the_new(tmp_path, redis_url, acts, name, afterwards):
    assert crash_everywhere(tmp_path, redis_url, acts, SCENARIOS[name], afterwards, 7) > 50


@pytest.mark.long
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("afterwards", [restart_the_worker, *WORSE])
@pytest.mark.parametrize("name", SCENARIOS)
def test_that_holds_at_every_moment(tmp_path, redis_url, acts, name, afterwards):
    moments = crash_everywhere(tmp_path, redis_url, acts, SCENARIOS[name], afterwards) - 1

    print(f"crashed at {moments} moments")
    assert moments > 50


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_step_run_twice_does_nothing_the_second_time(tmp_path, redis_url, acts, name):
    with fresh_engine(tmp_path, redis_url, SCENARIOS[name]) as engine:
        assert len(steps_that_owe_nothing_more(engine, SCENARIOS[name])) >= 8


def steps_that_owe_nothing_more(engine, scenario):
    if scenario.fails:
        engine.sim.faults.fail(scenario.fails, passing=False)
    update = engine.submit(scenario.config, provisioned=not scenario.site, **scenario.options)
    checked = set()

    def look_again():
        if engine.deliveries and engine.head.journal.attempt_ids():
            step, delivery = engine.deliveries.pop()
            step = "undo" if delivery.then == "fail" else step
            if delivery.then in ("go on", "fail"):
                assert not isinstance(STEPS[step](Update(engine.head, update.id)), list)
                checked.add(step)
        return update.status().is_final

    engine.run_until(look_again)
    return checked


def test_a_step_that_kills_the_worker_every_time_is_given_up_and_undone(engine):
    def die(when, name):
        if name == "mounts.mount":
            raise Crash

    engine.sim.set_hook(die)
    status = engine.apply(with_efs(SHRUNK, "/data"))
    engine.run_for(120)

    assert (*ended(status), status.error.code) == ("failed", "restored", "worker_crashed")
    assert_healthy(engine)
