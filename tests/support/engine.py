"""The worker's logic driven one message at a time, on real Redis and a virtual clock.

It is for tests that need thousands of exact crash points or hours of waiting. What Celery adds
is tested with a real worker, through `Stack`.
"""

from collections import deque
from functools import partial
from pathlib import Path

from slurmroll import Client
from slurmroll.client import build_request
from slurmroll.errors import SlurmrollError
from slurmroll.head_node import HeadNode
from slurmroll.revision import Document
from slurmroll.simulator import create_head_node, site_in
from slurmroll.store.connection import connect
from slurmroll_tasks.background import advance_rollout
from slurmroll_tasks.preview import preview
from slurmroll_tasks.runner import Runner
from slurmroll_workflows.dispatch import Dispatcher
from slurmroll_workflows.guard import Guard
from slurmroll_workflows.monitor import Monitor
from tests.support.lab import cluster_config
from tests.support.stack import inputs_of


class Crash(BaseException):
    """The worker dies here. No handler of the product's may see it."""


class Engine:
    instance_types = inputs_of("").instance_types

    def __init__(self, directory, url, config=None, *, adopt=True, cluster="lab", **site):
        self.name = cluster
        self.site = site_in(directory, cluster, **site)
        self.sim = create_head_node(self.site, inputs_of(config or cluster_config()), adopt=adopt)
        self.head = HeadNode.open(self.site, self.sim)
        self.redis, self.client = connect(url), Client(url)
        self.deliveries = []
        self.idle_step = 20  # seconds; coarse, since every look costs real time
        self.after_crash = lambda: None
        self.start_worker()

    def start_worker(self):
        """A new one, which has lost the old one's messages."""
        self.runner = Runner(self.head, self.redis, self.sim.clock.now)
        self._chains, self._rollouts = deque(), deque()
        self._dispatcher = Dispatcher(self.runner, self._send_route)
        self._monitor = Monitor(self.runner, self._rollouts.append)
        self._guard = Guard(self.head)
        self.runner.board.claim(self.runner.identity)
        self._monitor.publish_facts()

    def close(self):
        self.redis.close()

    @staticmethod
    def document(text):
        return Document(name="cluster.yaml", text=text)

    def submit(self, config, **options):
        return self.client.submit(self.document(config), cluster=self.name, **options)

    def apply(self, config, **options):
        return self.finish(self.submit(config, **options))

    def plan(self, config, **options):
        request = build_request(config=self.document(config), cluster=self.name, **options)
        return preview(self.head, request)

    def finish(self, update):
        self.run_until(lambda: update.status().is_final)
        return update.status()

    def finish_rollouts(self):
        self.run_until(lambda: not self.head.journal.rollout_ids())

    def is_idle(self):
        line, journal = self.runner.records.line(), self.head.journal
        on_disk = journal.attempt_ids() or journal.rollout_ids() or journal.window()
        return not (line.active or line.next or line.parked or on_disk)

    def run_until(self, done, seconds=6000):
        give_up = self.sim.clock.now() + seconds
        while not done():
            assert self.sim.clock.now() < give_up, self.client.updates(self.name)[0]
            if not self.turn():
                self.sim.advance(0.5 if self.head.journal.window() else self.idle_step)

    def run_for(self, seconds):
        end = self.sim.clock.now() + seconds
        self.run_until(lambda: self.sim.clock.now() >= end, seconds + 60)

    def turn(self):
        """Deliver one message, or else let the reconciler look. Returns whether anything ran."""
        try:
            return self._deliver() or self._reconcile()
        except Crash:
            self.after_crash()
            self.start_worker()
            return True

    def calls(self):
        return [call.name for call in self.sim.calls()]

    def waiting(self, config, **options):
        update = self.submit(config, wait_for_jobs=True, **options)
        self.run_until(lambda: update.status().state == "waiting")
        return update

    def stop_fleet(self):
        self.sim.admin.set_fleet_status("STOPPED")
        self.run_for(300)

    def save_redis(self):
        """Returns a function that takes Redis back to now, as a lost last second would."""
        dump = partial(self.redis.execute_command, "DUMP", NEVER_DECODE=True)
        saved = {key: dump(key) for key in self.redis.scan_iter()}

        def rewind():
            self.redis.flushdb()
            for key, value in saved.items():
                self.redis.restore(key, 0, value)
            self.start_worker()

        return rewind

    def files(self):
        roots = (self.site.slurm.etc_dir, self.site.parallelcluster.etc_dir)
        found = (path for root in roots for path in Path(root).rglob("*") if path.is_file())
        return {str(path): path.read_bytes() for path in found}

    def _send_route(self, record):
        self._chains.append((record.id, list(record.progress.route), 0))

    def _deliver(self):
        now = self.sim.clock.now()
        for chain in [chain for chain in self._chains if chain[2] <= now][:1]:
            self._chains.remove(chain)
            update_id, (step, *rest), _ = chain
            delivery = self.runner.deliver(update_id, step)
            self.deliveries.append((step, delivery))
            if delivery.then == "again":
                self._chains.append(
                    (update_id, [step, *rest], self.sim.clock.now() + delivery.delay)
                )
            elif delivery.then == "go on" and rest:
                self._chains.append((update_id, rest, 0))
            return True
        return False

    def _reconcile(self):
        self.runner.board.claim(self.runner.identity)
        waiting = len(self._chains)
        for job in (
            self._guard.tick,
            self._monitor.sweep,
            self._monitor.look,
            self._move_rollouts,
            self._dispatcher.tick,
        ):
            try:
                job()
            except SlurmrollError as error:  # the reconciler's threads log these and go on
                self.deliveries.append((job.__name__, error))
        return len(self._chains) > waiting

    def _move_rollouts(self):
        while self._rollouts:
            advance_rollout(self.runner, self._rollouts.popleft())
