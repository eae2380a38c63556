import json

from tests.cli.running import HOSTILE
from tests.support.lab import eventually, queue


def test_each_line_is_json_that_names_its_cluster_update_and_step(make_stack, monkeypatch):
    monkeypatch.setenv("SLURMROLL_LOG_FORMAT", "json")
    stack = make_stack()
    stack.apply(stack.config(queue(dynamic=4)), id="grow:1")
    stack.apply(stack.config(queue(**{f"{HOSTILE}\nsecond line": 1})), id="bad")
    eventually(lambda: "bad@prepare.1] raised" in stack.worker_log.read_text())
    stack.kill_worker()

    text = stack.worker_log.read_text()
    entries = [json.loads(line) for line in text.splitlines()]

    assert {entry["cluster"] for entry in entries} == {"lab"}
    about = {(e["logger"], e["update"], e["step"]) for e in entries}
    assert about >= {
        ("slurmroll", "grow:1", "generate-configs"),
        ("slurmroll", "bad", "prepare"),
        ("celery.worker.strategy", "grow:1", "commit"),
        ("celery.app.trace", "grow:1", "commit"),
        ("celery.apps.worker", None, None),
    }
    assert any("second line" in entry["message"] for entry in entries)
    assert "\x1b" not in text
