"""Starting a head node's worker."""

import gc
import logging
import multiprocessing
import os
import socket
import time
import warnings
from contextlib import ExitStack, suppress
from typing import Any

from celery import Celery, signals
from celery.exceptions import SecurityWarning
from redis import RedisError

from slurmroll import dialects
from slurmroll.errors import Refused, Unreachable
from slurmroll.findings import has_errors
from slurmroll.head_node import HeadNode
from slurmroll.journal.lock import Busy
from slurmroll.site.model import Site
from slurmroll.store import reading
from slurmroll.store.connection import connect, reaching
from slurmroll.store.safety import redis_findings
from slurmroll_apps.logs import log_as_json_if_asked
from slurmroll_tasks.mirror import mirror_cluster
from slurmroll_tasks.runner import Runner
from slurmroll_workflows.app import CeleryPost, create_worker_app
from slurmroll_workflows.pulse import Pulse
from slurmroll_workflows.reconciler import Reconciler
from slurmroll_workflows.recovery import see_window_closed, settle_without_redis

logger = logging.getLogger("slurmroll")

# With one, a step would wait behind a plan, and recovery from its death takes twice as long.
POOL_SIZE = 2
PATIENCE_FOR_REDIS = 5.0


def run_worker(site: Site, url: str) -> None:
    """Until SIGTERM or SIGINT, after which it still sees clustermgtd back."""
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]  # they would be another application's, and override our settings
    if log_as_json_if_asked(site.cluster):
        # With a receiver, Celery leaves logging alone.
        signals.setup_logging.connect(lambda **_: None, weak=False)
    runner = Runner(HeadNode.open(site), connect(url))
    with ExitStack() as stack:
        try:
            stack.enter_context(Pulse(site).as_the_only_worker())
        except Busy:
            message = f"another worker is using {site.state_dir}"
            raise Refused("worker_running", message) from None
        _check_redis(runner.head, url)
        _warm_up(runner.head)
        with reaching(url):
            _claim(runner)
        stack.callback(_release, runner)
        _serve(runner, create_worker_app(runner, url))


def _check_redis(head: HeadNode, url: str) -> None:
    give_up = time.monotonic() + PATIENCE_FOR_REDIS
    while True:
        try:
            findings = redis_findings(url, real_cluster=head.site.simulator is None)
            break
        except Unreachable:
            if time.monotonic() > give_up:
                settle_without_redis(head)
                raise
            time.sleep(0.1)
    if has_errors(findings):
        raise Refused.because(findings)
    for finding in findings:
        logger.warning("%s", finding)


def _warm_up(head: HeadNode) -> None:
    """Before the fork, so that the pool shares the dialect's models and builds none itself."""
    current = head.journal.current()
    if inputs := current.inputs if current else dialects.adopt(head.site, head.read):
        dialects.validate(inputs, head.site)


def _claim(runner: Runner) -> None:
    name = runner.head.site.cluster
    reading.live(runner.redis, name)  # refuses records of a newer format
    if (holder := runner.board.claim(runner.identity)) != runner.identity:
        raise Refused("worker_running", f"{name} already has a worker, {holder}")
    mirror_cluster(runner.head, runner.board)


def _release(runner: Runner) -> None:
    with suppress(RedisError):
        runner.board.release(runner.identity)


def _serve(runner: Runner, app: "Celery[Any]") -> None:
    cluster = runner.head.site.cluster
    app.set_default()
    reconciler = Reconciler(runner, CeleryPost(app, cluster))
    signals.worker_ready.connect(lambda **_: reconciler.start(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: reconciler.stop(), weak=False)
    # Root is intended: it restarts daemons and writes their files.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    # The pool would make a directory in /tmp, and every killed worker would leave one.
    multiprocessing.current_process()._config["tempdir"] = str(runner.head.site.state_dir)  # type: ignore[attr-defined]
    worker = app.Worker(
        hostname=f"{cluster}@{socket.gethostname()}",
        pool="prefork",
        concurrency=POOL_SIZE,
        without_mingle=True,
        without_gossip=True,
        loglevel="INFO",
        quiet=True,
    )
    # The pool shares what is loaded by now, as long as no search for garbage touches it.
    gc.freeze()
    gc.set_threshold(2_000)
    try:
        worker.start()
    finally:
        reconciler.stop()
        see_window_closed(runner)
    if worker.exitcode:
        raise SystemExit(worker.exitcode)
