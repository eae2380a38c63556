"""Submissions, faults, crashes and jobs, interleaved at random from a seed."""

import random
from contextlib import suppress

import pytest

from slurmroll import Refused, dialects
from slurmroll.errors import Fault
from slurmroll.planner.drift import drift_of
from tests.support.engine import Crash
from tests.support.invariants import assert_healthy
from tests.support.lab import cluster_config, queue
from tests.support.stack import inputs_of

FALLIBLE = (
    *("files.write", "files.remove", "slurmctld.start", "slurmctld.stop", "slurm.reconfigure"),
    *("clustermgtd.start", "clustermgtd.stop", "slurm.fence", "slurm.unfence", "slurm.jobs"),
    *("slurm.update_nodes", "slurm.set_partition_state", "slurm.nodes", "slurm.live_config"),
)


def any_config(rng):
    image = {"CustomAmi": f"ami-{rng.randrange(2):017}"}
    queues = [queue(static=rng.randint(1, 2), dynamic=rng.randint(1, 3), Image=image)]
    queues += [queue("extra", static=rng.randint(0, 1))] * rng.randint(0, 1)
    settings = [{"KillWait": rng.choice((30, 45))}]
    return cluster_config(*queues, QueueUpdateStrategy="DRAIN", CustomSlurmSettings=settings)


class History:
    def __init__(self, engine, seed):
        self.engine, self.sim, self.rng = engine, engine.sim, random.Random(seed)
        self.configs, self.updates = {}, []

    def play(self, events):
        self.sim.set_hook(self.between_calls)
        acts = [self.submit] * 3 + [self.job] * 2 + [self.fault] * 2 + [self.by_hand, self.wait]
        for _ in range(events):
            with suppress(Refused, Fault):
                self.rng.choice(acts)()
            for _ in range(self.rng.randrange(14)):
                self.engine.turn() or self.sim.advance(1)
        self.sim.set_hook(None)
        self.sim.faults.clear()

    def between_calls(self, when, name):
        luck = self.rng.random()
        if luck < 0.02:
            raise Crash
        # Slurm has no way to refuse a job in the instant between the last look and the reload.
        if luck < 0.08 and name not in ("slurmctld.stop", "slurm.reconfigure"):
            with suppress(Fault):
                self.job()

    def submit(self):
        config = any_config(self.rng)
        waits = self.rng.random() < 0.5
        update = self.engine.submit(config, provisioned=True, wait_for_jobs=waits)
        self.configs[update.id] = config
        self.updates.append(update)

    def job(self):
        if self.sim.slurm.ping():
            partition = self.rng.choice(sorted(self.sim.slurm.partitions()))
            self.sim.submit_job(partition, cpus=2, duration=self.rng.choice((20, 200, 900)))

    def fault(self):
        rng = self.rng
        options = {"passing": rng.random() < 0.6, "applied": rng.random() < 0.3}
        self.sim.faults.fail(rng.choice(FALLIBLE), times=rng.choice((1, 1, 2, 5)), **options)

    def by_hand(self):
        if self.updates:
            update, client = self.rng.choice(self.updates[-3:]), self.engine.client
            self.rng.choice((client.cancel, client.retry))(update.id)
            client.resume("lab")

    def wait(self):
        self.engine.run_for(self.rng.choice((30, 300)))


def check_history(engine, seed):
    history, sim = History(engine, seed), engine.sim
    history.play(events=25)

    def all_ended():
        engine.client.resume("lab")
        return engine.is_idle()

    engine.run_until(all_ended, 50_000)
    statuses = [update.status() for update in history.updates]
    assert all(status.is_final for status in statuses)
    live = engine.head.journal.live_number()
    said = [line["message"] for s in statuses for line in engine.client.logs(s.id)]
    if engine.head.journal.leftovers() or not sim.slurm.ping():
        assert any("undo failed" in line or "needs_attention" in line for line in said)
        mended = engine.finish(engine.client.rollback("lab", live, wait_for_jobs=True))
        assert mended.state == "succeeded", mended.error
        engine.run_until(all_ended, 50_000)
    engine.run_for(200)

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
