import html
import json
import os
import shutil
import subprocess

import pytest

from slurmroll import broker
from slurmroll.updates.names import CHAIN
from tests.flower.server import FlowerServer
from tests.support.lab import cluster_config, eventually, queue

GROWN = cluster_config(queue(dynamic=6))


def wait_for(stack, update_id):
    eventually(lambda: update_id in [update.id for update in stack.client.updates()], 60)
    return stack.client.wait(update_id, 60)


@pytest.mark.parametrize("routing", [{"queue": "slurmroll.lab"}, {}])
def test_an_update_is_submitted_fails_and_is_retried_through_flower(stack, tmp_path, routing):
    stack.sim.faults.die_after_start()
    with FlowerServer(stack.url, tmp_path) as flower:
        request = {"cluster": "lab", "id": "grow", "config": GROWN}
        assert flower.send(broker.SUBMIT, request, **routing)[0] == 200
        assert wait_for(stack, "grow").outcome == "restored"

        *_, failed, _ = flower.steps("grow", last="start-clustermgtd")
        assert (failed["name"], failed["state"]) == ("slurmroll.restart-slurmctld", "FAILURE")
        assert "slurmctld exited" in failed["exception"]
        assert "Undone: the previous files are back" in failed["exception"]
        assert failed["exception"].endswith("slurmroll retry grow --wait")

        assert flower.send(broker.RETRY, {"id": failed["uuid"]}, **routing)[0] == 200
        eventually(lambda: stack.client.status("grow").outcome == "applied", 60)

    assert "q-dy-cr-6" in stack.sim.slurm.nodes()


def test_each_step_shows_under_its_name_with_its_update_and_its_reason(stack, tmp_path):
    with FlowerServer(stack.url, tmp_path) as flower:
        status = stack.apply(stack.config(queue(dynamic=6)), id="grow")
        tasks = flower.steps("grow")

    assert [task["name"] for task in tasks] == [f"slurmroll.{step}" for step in CHAIN]
    for task, step in zip(tasks, status.steps, strict=True):
        assert task["uuid"].startswith(f"grow@{step.name}.")
        assert json.loads(task["kwargs"].replace("'", '"')) == {
            "update_id": "grow",
            "cluster": "lab",
        }
        assert step.detail in task["result"]
        assert ("skipped" in task["result"]) == (step.state == "skipped")


def test_a_browser_shows_a_failure_in_the_task_list(stack, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium; on Debian: sudo apt-get install chromium")
    stack.sim.faults.fail("slurm.reconfigure", passing=False, message="<b>no</b> answer")
    with FlowerServer(stack.url, tmp_path, login=None) as flower:
        stack.apply(stack.config(queue(dynamic=6)), id="grow")
        eventually(lambda: "FAILURE" in flower.listing())
        browser = [
            *(chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            *(f"--user-data-dir={tmp_path}/browser", "--virtual-time-budget=3000", "--dump-dom"),
        ]
        page = subprocess.run([*browser, flower.url], capture_output=True, text=True).stdout

    assert "skipped: no storage is added" in page
    assert html.escape("reconfigure failed: <b>no</b> answer") in page
    assert "slurmroll retry grow --wait" in page
