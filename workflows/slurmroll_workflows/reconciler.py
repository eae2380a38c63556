"""The threads of the worker's main process, which keep everything moving without a person."""

import logging
import os
import threading
import time
from collections.abc import Callable

from kombu.exceptions import OperationalError
from redis import RedisError

from slurmroll.errors import SlurmrollError, Unreachable
from slurmroll.health.keeper import HealthKeeper
from slurmroll.sealing.comparing import answered_at_once
from slurmroll_tasks.runner import Runner
from slurmroll_workflows import recovery
from slurmroll_workflows.app import CeleryPost
from slurmroll_workflows.catching_up import CatchingUp
from slurmroll_workflows.dispatch import Dispatcher
from slurmroll_workflows.guard import Guard
from slurmroll_workflows.monitor import Monitor
from slurmroll_workflows.pulse import Pulse

logger = logging.getLogger("slurmroll")

TICK = 0.5
FACTS_EVERY = 2.0
SLOWEST_LOOK = 10.0
# Celery waits up to 30 s between attempts to reconnect, and is given time for one.
DEAF_FOR = 45.0


class Reconciler:
    """A thread for each job, so that a silent Redis, Slurm or host holds up no other."""

    def __init__(self, runner: Runner, post: CeleryPost) -> None:
        self._runner, self._head, self._post = runner, runner.head, post
        self._dispatcher = Dispatcher(runner, post.send_route)
        self._monitor = Monitor(runner, post.send_rollout)
        self._health = HealthKeeper(runner.head, runner.redis, runner.identity)
        self._guard = Guard(runner.head)
        self._catching_up = CatchingUp(runner)
        self._pulse = Pulse(runner.head.site)
        self._stopping = threading.Event()
        self._redis_heard_at = time.monotonic()
        self._next_facts = self._next_look = 0.0
        self._look_interval = TICK
        self._watched: frozenset[str] = frozenset()

    def start(self) -> None:
        never = threading.Event()  # the guard stays until the process ends
        jobs = {
            self._dispatch: self._stopping,
            self._watch: self._stopping,
            self._health.turn: self._stopping,
            self._catch_up: self._stopping,
            self._keep_guard: never,
        }
        for job, until in jobs.items():
            threading.Thread(target=_repeat, args=(job, until), daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _dispatch(self) -> float:
        board = self._runner.board
        try:
            if (holder := board.claim(self._runner.identity)) != self._runner.identity:
                raise Unreachable("not_owner", f"the worker {holder} has taken this cluster")
            self._dispatcher.tick()
            self._redis_heard_at = time.monotonic()
            self._exit_if_deaf()
            asked = (self._runner.questions, self._runner.records, self._head.site.state_dir)
            if (ticket := board.sleep(TICK)) and not answered_at_once(ticket, *asked):
                self._post.send_question(ticket)
        except (RedisError, OperationalError, Unreachable):
            self._dispatcher.unanswered_since = None
            self._settle_without_redis()
            raise
        return 0

    def _settle_without_redis(self) -> None:
        silent_for = time.monotonic() - self._redis_heard_at
        open_window = self._head.journal.window()
        late = open_window is not None and self._head.cluster.clock.now() > open_window.give_up_at
        if late or silent_for > self._head.site.timing.redis_outage:
            recovery.settle_without_redis(self._head)

    def _exit_if_deaf(self) -> None:
        since = self._dispatcher.unanswered_since
        if since and time.time() - since > DEAF_FOR and self._head.lock.is_free():
            logger.critical("this worker takes no messages; exiting, for its supervisor to restart")
            os._exit(1)

    def _watch(self) -> float:
        now = time.monotonic()
        if now >= self._next_facts:
            self._next_facts = now + FACTS_EVERY
            self._monitor.publish_facts()
            self._monitor.sweep()
        watched, earlier = self._monitor.watched(), self._watched
        self._watched = watched
        if watched - earlier:
            self._next_look, self._look_interval = now, TICK
        if watched and now >= self._next_look:
            self._next_look = now + self._look_interval
            # Jobs can run for weeks, and each look asks Slurm about every node or job.
            slower = min(self._look_interval * 1.1, SLOWEST_LOOK)
            self._look_interval = TICK if self._monitor.look() else slower
        return TICK

    def _catch_up(self) -> float:
        self._catching_up.tick()
        return TICK

    def _keep_guard(self) -> float:
        self._pulse.beat()
        self._guard.tick()
        return TICK


def _repeat(job: Callable[[], float], until: threading.Event) -> None:
    """The job returns how long to pause before its next turn."""
    last_complaint = ""
    while not until.is_set():
        pause = TICK
        try:
            pause, last_complaint = job(), ""
        except Exception as error:
            known = isinstance(error, SlurmrollError | RedisError | OperationalError)
            if repr(error) != last_complaint:
                logger.warning("%s", error, exc_info=not known)
            last_complaint = repr(error)
        until.wait(pause)
