"""Crashing the worker at a chosen moment, and what else may happen then."""

from slurmroll.updates.status import Error
from slurmroll_workflows.recovery import settle_open_updates
from tests.support.engine import Crash


class Acts:
    """Counts the moments before and after each act, and crashes at one of them."""

    def __init__(self):
        self.count, self.crash_at, self.on_crash, self.crashed = 0, None, None, None

    def __call__(self, when, name):
        if self.crash_at is not None and self.crashed is None:
            self.count += 1
            if self.count == self.crash_at:
                self.crashed = f"{when} {name}"
                raise Crash

    def around(self, function):
        def wrapped(*args, **kwargs):
            self("before", function.__name__)
            result = function(*args, **kwargs)
            self("after", function.__name__)
            return result

        return wrapped


def restart_the_worker(engine):
    pass


def reboot_the_head_node(engine):
    engine.sim.reboot_head_node()


def recover_without_redis(engine):
    settle_open_updates(engine.head, Error(code="worker_down", message="it stayed down"))


def lose_redis(engine):
    engine.redis.flushall()


WORSE = [reboot_the_head_node, recover_without_redis, lose_redis]


def at_each_moment(acts, crash_once, stride):
    """Until `crash_once(moment)` runs out of moments. Returns the first that it lacked."""
    moment = 1
    while True:
        try:
            crash_once(moment)
        except Exception as error:
            error.add_note(f"after a crash at moment {moment}, {acts.crashed}")
            raise
        if acts.crashed is None:
            return moment
        moment += stride
