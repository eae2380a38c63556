"""Updates on real Slurm, Redis and Celery, each met by a fault at a random moment."""

import os
import random
import re
import signal
import time
from collections import Counter
from contextlib import suppress

import pytest

from slurmroll.errors import Fault, Unreachable, WaitTimedOut
from tests.lab import looking
from tests.support.lab import cluster_config, eventually, queue

STEADY = queue("steady", static=1, dynamic=0)
ROLLED = "q-st-cr-1"
UNTIL_SAVED = 6  # seconds; slurmctld writes its state every five


class Chaos:
    def __init__(self, real, sabotage, seed):
        self.real, self.lab, self.sabotage = real, real.lab, sabotage
        self.rng = random.Random(seed)
        self.live = {"kill_wait": 30, "dynamic": 2, "extra": False, "image": None}
        self.images = 0
        self.diary = self.lab.directory / "jobs.txt"
        self.faults, self.outcomes = Counter(), Counter()

    def kill_the_worker(self):
        self.real.kill_worker()
        self.real.start_worker(wait=False)

    def kill_the_pool(self):
        with suppress(OSError):
            for pid in self.real.pool():
                os.kill(pid, signal.SIGKILL)

    def kill_redis(self):
        self.real.redis.kill()
        self.real.redis.start()

    def kill_the_worker_and_redis(self):
        self.real.redis.kill()
        self.real.kill_worker()
        self.real.redis.start()
        self.real.start_worker(wait=False)

    def kill_slurmctld(self):
        controller = self.lab.supervised("slurmctld")
        with suppress(TypeError, ProcessLookupError):
            os.kill(self.lab.slurmctld_pid(), signal.SIGKILL)
        time.sleep(0.1)
        with suppress(Fault):
            controller.start()  # as its supervisor would

    def cut_the_connections(self):
        with self.real.raw_redis() as redis:
            redis.client_kill_filter(_type="normal", skipme=True)
            redis.delete("slurmroll.lab")

    def break_reconfigure_and_kill_the_worker(self):
        self.sabotage.fail_reconfigure()
        time.sleep(self.rng.uniform(0, 0.8))
        self.kill_the_worker()

    FAULTS = (
        *(kill_the_worker, kill_the_worker, kill_the_pool, kill_redis, kill_the_worker_and_redis),
        *(kill_slurmctld, cut_the_connections, break_reconfigure_and_kill_the_worker),
    )

    def one_round(self, number):
        rng, real = self.rng, self.real
        wanted = self.live | {"kill_wait": 31 + number}
        kind = rng.choices(("setting", "size", "queue", "image"), (2, 5, 2, 1))[0]
        wanted |= {
            "setting": {},
            "size": {"dynamic": rng.choice([n for n in (1, 2, 3, 4) if n != wanted["dynamic"]])},
            "queue": {"extra": not wanted["extra"]},
            "image": {"image": f"ami-{number:017}"},
        }[kind]
        fault, release = rng.choice(self.FAULTS), self.lab.directory / f"release-{number}"
        if fault is Chaos.kill_slurmctld:
            self.start_saved_job(number, release)
        else:
            self.start_job(number, "sleep 1")

        update = real.submit(self.config(**wanted), provisioned=True, wait_for_jobs=True)
        time.sleep(rng.uniform(0, 0.25 if kind == "setting" else 1.0))
        self.faults[fault.__name__, "hit" if not update.status().is_final else "late"] += 1
        fault(self)
        eventually(lambda: self.has_ended(update), 200)
        release.touch()
        eventually(lambda: self.has_ended(update, rollout=True), 200)
        status = update.status()
        self.sabotage.mend()

        self.outcomes[status.state.value, status.outcome.value] += 1
        assert status.outcome in ("applied", "restored", "unchanged"), status
        if status.outcome == "applied":
            self.live, self.images = wanted, self.images + (kind == "image")
        self.check(status)

    def has_ended(self, update, **options):
        # Celery exits if its pool is killed while it starts, and its unit would restart it.
        if not self.real.worker_is_running():
            self.real.start_worker(wait=False)
        with suppress(WaitTimedOut, Unreachable):
            return update.wait(1, **options)

    def start_job(self, number, work):
        script = f"echo began {number} >>{self.diary}; {work}; echo ended {number} >>{self.diary}"
        return self.lab.sbatch("-p", "q", f"--nodelist={ROLLED}", script=script)

    def start_saved_job(self, number, release):
        """A killed slurmctld runs again what it has not saved, with or without an update."""
        job = self.start_job(number, f"until [ -e {release} ]; do sleep 0.1; done")
        eventually(lambda: self.jobs_left() == [f"{job} RUNNING"], 200)
        time.sleep(UNTIL_SAVED)

    def jobs_left(self):
        return self.lab.run("squeue", "-h", "-p", "q", "-o", "%i %T").splitlines()

    def config(self, kill_wait, dynamic, extra, image):
        changing = queue(
            static=1, dynamic=dynamic, **({"Image": {"CustomAmi": image}} if image else {})
        )
        queues = [STEADY, changing, *[queue("extra", static=0, dynamic=1)] * extra]
        settings = [{"KillWait": kill_wait}]
        return self.real.config(*queues, QueueUpdateStrategy="DRAIN", CustomSlurmSettings=settings)

    def check(self, status):
        lab, live = self.lab, self.live
        assert looking.clustermgtd(lab).state == "running", status
        assert looking.setting(lab, "KillWait") == f"{live['kill_wait']} sec", status
        assert looking.runs_the_files(lab)
        assert len(looking.node_names(lab)) == 2 + live["dynamic"] + live["extra"]
        assert (
            status.live.revision
            == self.outcomes["succeeded", "applied"] + self.outcomes["failed", "applied"]
        )
        eventually(lambda: not looking.fences(lab))


def run_chaos(make_real, sabotage, rounds, seed):
    real = make_real(cluster_config(STEADY, queue(static=1)))
    job = looking.running_job(real.lab, "-p", "steady")
    chaos = Chaos(real, sabotage, seed)

    for number in range(rounds):
        chaos.one_round(number)

    eventually(lambda: not chaos.jobs_left(), 200)
    once_each = [f"{event} {number}" for event in ("began", "ended") for number in range(rounds)]
    assert sorted(chaos.diary.read_text().splitlines()) == sorted(once_each)
    log = (real.lab.directory / "log/slurmctld.log").read_text(errors="replace")
    assert looking.runs_undisturbed(real.lab, job)
    assert not re.findall(r"(?i).*(?:killing|requeue|requeuing) jobid.*|.*NODE_FAIL.*", log)
    machines = (real.lab.directory / "log/cloud.out").read_text().count(f"replace {ROLLED}\n")
    assert machines == chaos.images
    assert len(real.client.updates("lab", rounds + 1)) == rounds
    print(
        f"\noutcomes: {dict(chaos.outcomes)}\nfaults: {dict(chaos.faults)}\nimages: {chaos.images}"
    )


def test_a_short_chaos_run_leaves_a_recorded_revision_and_every_job(make_real, sabotage):
    run_chaos(make_real, sabotage, rounds=8, seed=1)


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_so_does_one_of_200_updates_and_200_faults(make_real, sabotage):
    run_chaos(make_real, sabotage, rounds=200, seed=2)
