import fcntl
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from slurmroll.cluster.commands import Runner
from slurmroll.errors import Fault, PassingFault
from tests.support.lab import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a head node runs Linux")


def is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_a_failure_carries_the_command_and_its_output():
    result = Runner(5).run(["sh", "-c", "echo said; echo 'no good' >&2; exit 3"])
    fault = result.fault(Fault, "broken")

    assert (result.status, fault.message) == (3, "sh failed: no good")
    assert fault.command.startswith("sh -c 'echo said;")
    assert fault.output.split("\n") == ["said", "", "no good"]


def test_a_missing_program_is_a_lasting_fault():
    with pytest.raises(Fault, match="cannot run /no/such/program") as raised:
        Runner(5).run(["/no/such/program"])

    assert not isinstance(raised.value, PassingFault)


def test_a_timeout_ends_the_program_and_its_children(tmp_path):
    lock = tmp_path / "lock"
    script = f"trap '' TERM; echo so far; flock {lock} sleep 60"

    with pytest.raises(PassingFault, match=r"did not finish within 0\.5 s") as raised:
        Runner(0.5).run(["sh", "-c", script])

    assert raised.value.output == "so far"
    eventually(lambda: not is_locked(lock))


def test_the_callers_settings_and_redis_password_are_withheld(monkeypatch):
    for name in (
        "SLURMROLL_REDIS_URL",
        "SLURM_CONF",
        "SQUEUE_USERS",
        "LC_TIME",
        "TZ",
        "AWS_REGION",
    ):
        monkeypatch.setenv(name, "theirs")

    printed = Runner(5).run(["env"]).stdout.splitlines()

    assert [line for line in printed if line.endswith("=theirs")] == ["AWS_REGION=theirs"]


def test_an_orphan_keeps_the_lock_until_its_deadline(tmp_path):
    lock, begun = tmp_path / "lock", tmp_path / "begun"
    worker = f"""
import fcntl
from slurmroll.cluster.commands import Runner
lock = open("{lock}", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
Runner(2, lambda: [lock.fileno()]).run(["sh", "-c", "touch {begun}; sleep 60"])
"""
    with subprocess.Popen([sys.executable, "-c", worker]) as process:
        eventually(begun.exists)
        process.send_signal(signal.SIGKILL)

    assert is_locked(lock)
    eventually(lambda: not is_locked(lock), seconds=10)


def test_a_daemon_left_by_a_command_holds_neither_us_nor_the_lock(tmp_path):
    lock = tmp_path / "lock"
    began = time.monotonic()
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        runner = Runner(10, lambda: [file.fileno()])
        result = runner.run(["sh", "-c", "sleep 3 & echo $!"], leaves_daemons=True)

    assert time.monotonic() - began < 3
    assert Path("/proc", result.stdout.strip()).exists()
    assert not is_locked(lock)
