"""A real worker and a real Redis, each killed, frozen or emptied in the middle of an update."""

import os
import signal
import time

import pytest

from slurmroll import broker
from slurmroll.updates.names import CHAIN
from tests.support.changes import ended, states
from tests.support.lab import eventually, queue


def in_mid_update(stack, seconds=1.0):
    """The new files are live, clustermgtd is stopped, and a step is running."""
    stack.sim.faults.delay("slurm.reconfigure", seconds)
    update = stack.submit(stack.config(queue(dynamic=4)))
    eventually(lambda: states(update.status())["reconfigure"] == "running")
    time.sleep(0.3)  # past the simulator's lock, which a frozen process would keep
    return update


def is_new(stack):
    return "q-dy-cr-4" in stack.sim.slurm.nodes()


def clustermgtd_runs(stack):
    return stack.sim.clustermgtd.status().state == "running"


def assert_applied_once(stack, update):
    assert ended(update.wait(60)) == ("succeeded", "applied")
    assert is_new(stack) and clustermgtd_runs(stack)
    assert [call.name for call in stack.sim.calls()].count("slurmctld.start") == 1


def test_a_killed_worker_goes_on_where_it_was(stack):
    update = in_mid_update(stack)

    stack.kill_worker()
    stack.start_worker()

    assert_applied_once(stack, update)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_frozen_pool_process_is_replaced(stack, how):
    update = in_mid_update(stack, 3)

    os.kill(int((stack.site.state_dir / "step.lock").read_text().split()[0]), how)

    assert_applied_once(stack, update)
    assert update.status().step("reconfigure").attempts == 2


def test_a_step_that_hangs_is_killed_at_its_limit(make_stack):
    stack = make_stack(timing={"step": 2})

    assert_applied_once(stack, in_mid_update(stack, 600))


def test_a_stopping_worker_first_sees_clustermgtd_back(stack):
    update = in_mid_update(stack)

    stack.kill_worker(signal.SIGTERM)

    assert is_new(stack) and clustermgtd_runs(stack)
    assert update.status().live.worker == "away"
    stack.start_worker()
    assert_applied_once(stack, update)


def test_a_frozen_worker_is_overruled_by_recover_and_does_no_harm_on_waking(stack):
    update = in_mid_update(stack, 2)
    everyone = [stack.worker.pid, *stack.pool()]
    for pid in everyone:
        os.kill(pid, signal.SIGSTOP)
    os.utime(stack.site.state_dir / "pulse", (0, 0))  # in place of waiting for it to age

    done = stack.cli("recover", "--site", stack.site_file)

    assert done.returncode == 0, done.stderr
    assert clustermgtd_runs(stack) and not is_new(stack)
    for pid in everyone:
        os.kill(pid, signal.SIGCONT)
    assert ended(update.wait(60)) == ("failed", "restored")
    assert clustermgtd_runs(stack) and not is_new(stack)


def test_recover_leaves_a_healthy_or_restarting_worker_its_update(stack):
    update = in_mid_update(stack, 3)
    assert "worker is running" in stack.cli("recover", "--site", stack.site_file).stdout

    stack.kill_worker()
    assert stack.cli("recover", "--routine", "--site", stack.site_file).stdout == ""
    stack.start_worker()

    assert_applied_once(stack, update)


def test_a_restart_of_redis_loses_neither_the_update_nor_the_queue(stack):
    update = in_mid_update(stack)
    queued = stack.submit(stack.config(queue(dynamic=4), CustomSlurmSettings=[{"KillWait": 45}]))

    stack.redis.kill()
    time.sleep(1.5)
    stack.redis.start()

    assert_applied_once(stack, update)
    assert queued.wait(60).revision == 2


def test_while_redis_stays_away_the_worker_undoes_the_update_alone(make_stack):
    stack = make_stack(timing={"redis_outage": 1})
    update = in_mid_update(stack)

    stack.redis.kill()

    eventually(lambda: clustermgtd_runs(stack))
    assert not is_new(stack)
    stack.redis.start()
    status = update.wait(60)
    assert (*ended(status), status.error.code) == ("failed", "restored", "redis_outage")


def test_an_emptied_redis_is_repaired_from_the_journal(stack):
    stack.apply(stack.config(queue(dynamic=3)))
    update = in_mid_update(stack)

    following = stack.client.watch(update.id, 60)
    next(following)

    stack.raw_redis().flushall()

    *_, status = following
    assert (*ended(status), status.error.code) == ("failed", "restored", "record_lost")
    assert clustermgtd_runs(stack) and not is_new(stack)
    eventually(lambda: [entry.revision for entry in stack.client.history("lab")] == [0, 1])
    assert stack.client.retry(update.id).wait(60).revision == 2


def test_the_timer_starts_clustermgtd_while_a_step_hangs_and_redis_is_gone(make_stack):
    stack = make_stack(timing={"window": 4})
    stack.sim.faults.delay("slurm.reconfigure", 600)
    update = stack.submit(stack.config(queue(dynamic=4)), force_window=True)
    eventually(lambda: states(update.status())["reconfigure"] == "running")
    stack.redis.kill()
    assert not clustermgtd_runs(stack)

    eventually(lambda: clustermgtd_runs(stack), 10)


def test_duplicate_messages_run_no_step_twice(stack):
    update = in_mid_update(stack)

    app = broker.create_app(stack.url, "lab")
    for step in (*CHAIN, "undo", *CHAIN):
        app.send_task(f"slurmroll.{step}", kwargs={"update_id": update.id, "cluster": "lab"})

    assert_applied_once(stack, update)
    assert {step.attempts for step in update.status().steps} == {1}


def test_a_lost_message_is_sent_again(stack):
    update = in_mid_update(stack)
    redis = stack.raw_redis()
    os.kill(stack.worker.pid, signal.SIGSTOP)
    redis.client_kill_filter(_type="normal", skipme=True)  # its waiting read would take the message

    assert redis.brpop("slurmroll.lab", 4)
    os.kill(stack.worker.pid, signal.SIGCONT)

    assert_applied_once(stack, update)
