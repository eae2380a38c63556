"""The three ways to call, each as its own process, against one worker and one API."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from slurmroll.broker import broker_url
from slurmroll_apps.private_redis import PrivateRedis
from tests.api.server import ApiServer, fresh_config
from tests.cli.running import EXAMPLES, environment
from tests.support.lab import eventually, queue
from tests.support.stack import Stack

pytestmark = pytest.mark.xdist_group("examples")

PYTHON = (sys.executable, EXAMPLES / "submit.py")
CURL = (EXAMPLES / "submit.sh",)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with (
        tempfile.TemporaryDirectory() as short,
        PrivateRedis(Path(short), appendfsync="no") as redis,
        Stack.simulated(tmp_path_factory.mktemp("stack"), redis) as stack,
    ):
        yield stack


@pytest.fixture(scope="module")
def through_api(stack):
    with ApiServer(stack.url, stack.directory) as api:
        token = api.token("submit", clusters=["lab"])
        yield {"SLURMROLL_API_URL": api.url, "SLURMROLL_API_TOKEN": token, "no_proxy": "*"}


def run(command, config, update_id, variables):
    argv = [*command, "lab", config, update_id]
    return subprocess.run(argv, env=environment(**variables), capture_output=True, text=True)


def assert_is_live(stack, config, update_id):
    assert stack.client.history("lab")[-1].update_id == update_id
    assert stack.client.show("lab").config.text == config.read_text()


@pytest.mark.parametrize(("command", "name"), [(PYTHON, "python"), (CURL, "curl")])
def test_a_caller_of_the_api_waits_for_the_result(stack, through_api, command, name):
    config = fresh_config(stack)

    done = run(command, config, name, through_api)

    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith("succeeded applied\n")
    assert_is_live(stack, config, name)

    refused = run(command, stack.config(queue(Typo=1)), f"{name}-bad", through_api)
    assert refused.returncode == 1
    assert "Typo" in refused.stdout + refused.stderr


def test_curl_shows_why_the_api_turned_it_away(stack, through_api):
    done = run(CURL, fresh_config(stack), "stranger", through_api | {"SLURMROLL_API_TOKEN": "no"})

    assert done.returncode == 2
    assert '"status":401' in done.stderr


def test_send_task_needs_celery_alone(stack):
    without_us = "import runpy, sys; sys.modules['slurmroll'] = None; del sys.argv[0];"
    command = (sys.executable, "-c", f"{without_us} runpy.run_path(sys.argv[0])")
    config, variables = fresh_config(stack), {"CELERY_BROKER_URL": broker_url(stack.url)}

    done = run((*command, EXAMPLES / "send_task.py"), config, "bare", variables)

    assert done.returncode == 0, done.stderr
    eventually(lambda: any(u.id == "bare" and u.is_final for u in stack.client.updates("lab")))
    assert stack.client.status(done.stdout.strip()).outcome == "applied"
    assert_is_live(stack, config, "bare")
