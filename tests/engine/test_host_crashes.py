"""A crash before and after every act of an update of many hosts, and of its undo."""

import shutil
from dataclasses import dataclass, field

import pytest

from tests.engine.crashing import WORSE, at_each_moment, lose_redis, restart_the_worker
from tests.engine.plain import FIRST_KEY, SECOND_KEY, PlainEngine, etc, with_accounting, with_key
from tests.support.changes import ended
from tests.support.invariants import everything_in

START = etc(backup=True)
EVERYTHING = with_key(with_accounting(nodes="n[1-2,4]", backup=True, TaskPlugin="task/affinity"))
BREAKS_SLURMD = etc(backup=True, files={"cgroup.conf": "ConstrainCores=nope\n"})


@dataclass
class Scenario:
    files: dict
    distribution: str = "ssh"
    version: str = "22.05"
    start: dict | None = field(default_factory=lambda: START)
    fails: str | None = None
    down: str = ""

    @property
    def succeeds(self):
        return not self.fails and self.files is not BREAKS_SLURMD


SCENARIOS = {
    "everything": Scenario(EVERYTHING),
    "undone": Scenario(EVERYTHING, fails="slurm.reconfigure"),
    "host down": Scenario(EVERYTHING, down="n2"),
    "host down, undone": Scenario(EVERYTHING, down="n2", fails="slurm.reconfigure"),
    "setting": Scenario(etc(backup=True, KillWait=45)),
    "shared": Scenario(EVERYTHING, "shared", "24.11"),
    "configless": Scenario(EVERYTHING, "configless"),
    "canary": Scenario(BREAKS_SLURMD),
    "canary, configless": Scenario(BREAKS_SLURMD, "configless", "24.11"),
    "first": Scenario(EVERYTHING, start=None),
    "first, undone": Scenario(EVERYTHING, start=None, fails="slurm.reconfigure"),
}


def crash_once(engine, acts, scenario, moment, afterwards):
    sim = engine.sim
    if scenario.start:
        sim.submit_job(nodes="n1")
        sim.advance(6)  # Slurm has saved it
    engine.hosts.break_slurmd_on("=nope")
    engine.hosts.take_down(scenario.down)
    if scenario.fails:
        sim.faults.fail(scenario.fails, times=None, passing=False)
    update = engine.submit(scenario.files)
    acts.count, acts.crash_at, acts.crashed = 0, moment, None
    sim.set_hook(acts)
    engine.after_crash = lambda: afterwards(engine)
    engine.run_until(engine.is_idle)
    engine.run_for(30)
    assert engine.fenced() == engine.behind() if sim.slurm.ping() else not engine.behind()
    engine.hosts.bring_up(scenario.down)
    engine.run_for(60)
    acts.crash_at = None
    engine.run_for(30)

    is_new = engine.head.journal.live_number() == 1
    files = scenario.files if is_new else scenario.start
    if files:
        assert engine.head.read(engine.conf) == files["slurm.conf"]
        assert engine.head.read(engine.key_file) == files.get("munge.key", FIRST_KEY)
        engine.assert_consistent()
        assert bool(engine.starts("slurmdbd", "db")[0]) == ("slurmdbd.conf" in files)
        assert sum(map(bool, engine.starts("slurmd", "n[1-4]"))) == 3
    else:
        assert not engine.files() and not sim.slurm.ping()
        assert not any(engine.starts("slurmd", "n[1-4]") + engine.starts("munge", "n[1-4]"))
    assert SECOND_KEY not in everything_in(engine.redis)
    if afterwards is not lose_redis or engine.client.updates():
        status = update.status()
        if is_new:
            assert ended(status) == ("succeeded", "applied"), status.error
        else:
            assert status.state == "failed" and status.outcome in ("restored", "unchanged")
    if afterwards is restart_the_worker:
        assert is_new == scenario.succeeds, status.error


def crash_everywhere(tmp_path, redis_url, acts, scenario, afterwards, stride):
    def once(moment):
        kind = scenario.start, scenario.distribution, scenario.version
        engine = PlainEngine(tmp_path / "head", redis_url, *kind)
        crash_once(engine, acts, scenario, moment, afterwards)
        engine.redis.flushall()
        engine.close()
        shutil.rmtree(tmp_path / "head")

    return at_each_moment(acts, once, stride)


@pytest.mark.parametrize("name", ["host down", "undone", "canary"])
def test_a_crash_leaves_every_host_on_one_revision(tmp_path, redis_url, acts, name):
    scenario = SCENARIOS[name]
    assert crash_everywhere(tmp_path, redis_url, acts, scenario, restart_the_worker, 17) > 50


@pytest.mark.long
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("afterwards", [restart_the_worker, *WORSE])
@pytest.mark.parametrize("name", SCENARIOS)
def test_that_holds_at_every_moment(tmp_path, redis_url, acts, name, afterwards):
    moments = crash_everywhere(tmp_path, redis_url, acts, SCENARIOS[name], afterwards, 1) - 1

    print(f"crashed at {moments} moments")
    assert moments > 50
