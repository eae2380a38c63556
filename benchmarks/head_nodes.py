"""Many simulated head nodes behind one Celery worker, since one machine cannot hold 500 workers.

Each has its own Redis connection, runner, dispatcher, journal and cluster. They share the
worker's Celery queue, and dispatch between its tasks and not in threads of their own.
"""

import warnings

from celery import signals
from celery.exceptions import SecurityWarning

from slurmroll.head_node import HeadNode
from slurmroll.simulator import create_head_node, site_in
from slurmroll.store.connection import connect
from slurmroll_tasks.mirror import mirror_cluster
from slurmroll_tasks.runner import Runner
from slurmroll_workflows.app import CeleryPost, create_worker_app
from slurmroll_workflows.dispatch import Dispatcher
from slurmroll_workflows.reconciler import TICK
from tests.support.changes import START
from tests.support.stack import inputs_of


def serve(directory, url, names):
    runners = {name: _runner(directory, url, name) for name in names}
    app = create_worker_app(runners[names[0]], url)
    dispatchers = {n: Dispatcher(r, CeleryPost(app, n).send_route) for n, r in runners.items()}
    idle = set(names)

    def dispatch(name):
        runner = runners[name]
        runner.board.claim(runner.identity)
        dispatchers[name].tick()
        (idle.discard if runner.records.line().active else idle.add)(name)

    def wake_the_idle():
        for name in list(idle):
            dispatch(name)

    @signals.worker_ready.connect(weak=False)
    def start(sender, **_):
        sender.timer.call_repeatedly(TICK, wake_the_idle)

    @signals.task_prerun.connect(weak=False)
    def enter(kwargs, **_):
        app.conf["slurmroll_runner"] = runners[kwargs["cluster"]]

    @signals.task_postrun.connect(weak=False)
    def leave(task, kwargs, **_):
        if not task.request.chain:
            dispatch(kwargs["cluster"])

    warnings.filterwarnings("ignore", category=SecurityWarning)
    app.set_default()
    options = {"without_mingle": True, "without_gossip": True, "quiet": True}
    app.Worker(hostname=f"{names[0]}@load", pool="solo", **options).start()


def _runner(directory, url, name):
    site = site_in(directory / name, name)
    runner = Runner(HeadNode.open(site, create_head_node(site, inputs_of(START))), connect(url))
    mirror_cluster(runner.head, runner.board)
    return runner
