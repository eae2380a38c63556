"""Submissions, faults, crashes and jobs, interleaved at random from a seed."""

import random
from contextlib import suppress

from slurmroll import Refused
from slurmroll.errors import Fault
from tests.support.engine import Crash
from tests.support.lab import cluster_config, queue


class History:
    fallible = (
        *("files.write", "files.remove", "slurmctld.start", "slurmctld.stop", "slurm.reconfigure"),
        *("clustermgtd.start", "clustermgtd.stop", "slurm.fence", "slurm.unfence", "slurm.jobs"),
        *("slurm.update_nodes", "slurm.set_partition_state", "slurm.nodes", "slurm.live_config"),
    )

    def __init__(self, engine, seed):
        self.engine, self.sim, self.rng = engine, engine.sim, random.Random(seed)
        self.configs, self.updates = {}, []

    def play(self, events):
        self.sim.set_hook(self.between_calls)
        for _ in range(events):
            with suppress(Refused, Fault):
                self.rng.choice(self.acts())()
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
        config = self.any_config()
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
        self.sim.faults.fail(rng.choice(self.fallible), times=rng.choice((1, 1, 2, 5)), **options)

    def by_hand(self):
        if self.updates:
            update, client = self.rng.choice(self.updates[-3:]), self.engine.client
            self.rng.choice((client.cancel, client.retry))(update.id)
            client.resume("lab")

    def wait(self):
        self.engine.run_for(self.rng.choice((30, 300)))

    def any_config(self):
        rng = self.rng
        image = {"CustomAmi": f"ami-{rng.randrange(2):017}"}
        queues = [queue(static=rng.randint(1, 2), dynamic=rng.randint(1, 3), Image=image)]
        queues += [queue("extra", static=rng.randint(0, 1))] * rng.randint(0, 1)
        settings = [{"KillWait": rng.choice((30, 45))}]
        return cluster_config(*queues, QueueUpdateStrategy="DRAIN", CustomSlurmSettings=settings)

    def acts(self):
        return [self.submit] * 3 + [self.job] * 2 + [self.fault] * 2 + [self.by_hand, self.wait]

    def settle(self):
        """Let every update end, and mend what needs attention. Returns their statuses."""
        engine, sim = self.engine, self.sim

        def all_ended():
            engine.client.resume("lab")
            return engine.is_idle()

        engine.run_until(all_ended, 50_000)
        statuses = [update.status() for update in self.updates]
        assert all(status.is_final for status in statuses)
        live = engine.head.journal.live_number()
        said = [line["message"] for s in statuses for line in engine.client.logs(s.id)]
        if engine.head.journal.leftovers() or not sim.slurm.ping():
            assert any("undo failed" in line or "needs_attention" in line for line in said)
            mended = engine.finish(engine.client.rollback("lab", live, wait_for_jobs=True))
            assert mended.state == "succeeded", mended.error
            engine.run_until(all_ended, 50_000)
        engine.run_for(200)
        return statuses
