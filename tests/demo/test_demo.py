import os
import re
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from slurmroll import Client
from slurmroll_apps.demo.terminal import SLURMROLL
from tests.demo.installed import installed_from_git, installed_from_wheel
from tests.flower.server import FlowerClient
from tests.support.lab import eventually, require_lab

# Each demo takes Flower's usual port if it is free.
pytestmark = pytest.mark.xdist_group("demo")

CALLERS_MODULE = """
import sys
from celery import Celery

assert sys.argv[1:] == ["mine"], "slurmroll imported the caller's module"

@Celery("theirs").task
def add(a, b):
    return a + b
"""


@pytest.fixture
def scratch():
    """The demo's TMPDIR: short enough for a socket, and open to any user."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        yield Path(name)


@contextmanager
def demo(scratch, *options, program=SLURMROLL, beside=None, **popen):
    # A viewer's own settings must not lead the demo to their cluster.
    own = {"SLURMROLL_REDIS_URL": f"unix://{scratch}/theirs", "SLURMROLL_SITE": f"{scratch}/theirs"}
    own["SLURMROLL_API_URL"] = "not a URL"
    own |= {"PYTHONPATH": str(beside)} if beside else {}
    with subprocess.Popen(
        [*program, "demo", *options],
        env=os.environ | own | {"TMPDIR": str(scratch), "HOME": str(scratch)} | _cache(),
        cwd=beside or scratch,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **popen,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _cache():
    return {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")}


def read_until(process, words):
    shown = ""
    for line in process.stdout:
        shown += line
        if words in line:
            return shown
    raise AssertionError(f"the demo ended before {words!r}:\n{shown}")


def processes_of(scratch):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            traces = (process / "environ").read_bytes() + bytes((process / "cwd").readlink())
            if bytes(scratch) in traces:
                found.append(process.name)
    return found


def assert_ends_cleanly(process, scratch):
    rest = process.stdout.read()
    assert process.wait() == 0, rest
    assert "Traceback" not in rest
    assert list(scratch.iterdir()) == []
    eventually(lambda: not processes_of(scratch), 10)
    return rest


def assert_tells_the_whole_story(shown):
    commands = re.findall(r"^\$ slurmroll (\w+)", shown, re.MULTILINE)
    assert commands == ["plan", "submit", "submit", "retry", "history"]
    failure = shown.partition("== 3.")[2].partition("== 4.")[0]
    # Slurm 24.11 takes the change without a restart.
    assert re.search("(restart-slurmctld|reconfigure) failed", failure), failure
    assert "restored" in failure
    ending = shown.partition("== 5.")[2]
    assert "log-jobs.yaml" in ending
    assert ending.count("is RUNNING") == 2


def test_the_demo_on_real_slurm_ends_by_itself(scratch):
    require_lab()
    with demo(scratch, "--real") as process:
        shown = assert_ends_cleanly(process, scratch)

    assert_tells_the_whole_story(shown)
    assert "demo --real --keep" in shown


def test_a_kept_demo_can_be_explored_as_it_says_until_ctrl_c(scratch):
    with demo(scratch, "--keep") as process:
        shown = read_until(process, "Ctrl-C")
        assert_tells_the_whole_story(shown)

        commands = re.findall(r"^  (\S.*)", shown.partition("== Keep exploring")[2], re.MULTILINE)
        typed = subprocess.run(["sh", "-ec", "\n".join(commands)], capture_output=True, text=True)
        assert typed.returncode == 0, typed.stdout + typed.stderr
        assert "applied" in typed.stdout

        flower = FlowerClient(re.search(r"127\.0\.0\.1:(\d+)", shown)[1])
        assert "grow@prepare" in flower.listing()

        console, token = re.search(r"API are at (\S+)/\. Sign in.*\s+(\S+)", shown).groups()
        assert Client(console, token=token).status("log-jobs").outcome == "applied"

        os.killpg(process.pid, signal.SIGINT)
        assert_ends_cleanly(process, scratch)


@pytest.mark.parametrize("moment", ["== Starting", "$ slurmroll submit"])
def test_sigterm_leaves_nothing_behind(scratch, moment):
    with demo(scratch) as process:
        read_until(process, moment)
        process.terminate()

        assert "== 5." not in assert_ends_cleanly(process, scratch)


def test_no_process_outlives_a_killed_demo(scratch):
    with demo(scratch) as process:
        read_until(process, "Flower shows")
        assert len(processes_of(scratch)) > 3

    eventually(lambda: not processes_of(scratch), 30)


@pytest.fixture
def callers_project():
    """With modules named as our top-level folders are. Any that we import fails the demo."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        for module in ("tasks", "workflows", "apps", "ops", "celeryconfig"):
            Path(name, f"{module}.py").write_text(CALLERS_MODULE)
        yield Path(name)


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("installed", [installed_from_wheel, installed_from_git])
def test_installed_it_runs_without_root_beside_a_caller_s_own_tasks(
    installed, scratch, callers_project
):
    nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    with installed() as venv:
        program = [venv / "bin/slurmroll"]
        with demo(scratch, "--keep", program=program, beside=callers_project, **nobody) as process:
            shown = read_until(process, "Ctrl-C")
            process.terminate()
            assert_ends_cleanly(process, scratch)
        assert_tells_the_whole_story(shown)
        assert "`api` extra" in shown

        both = "import slurmroll_workflows.app, tasks; print(tasks.add.app.main, tasks.add(1, 2))"
        argv = [venv / "bin/python", "-c", both, "mine"]
        assert subprocess.check_output(argv, cwd=callers_project) == b"theirs 3\n"
