"""What a service that has only Celery can do."""

import json

import jsonschema
import pytest
from celery import Celery

from slurmroll import Refused, broker
from slurmroll.updates.request import Request
from tests.support.changes import GROWN, ended
from tests.support.lab import eventually


def send(stack, name, *args, **kwargs):
    with Celery(broker=broker.broker_url(stack.url), set_as_current=False) as app:
        return app.send_task(name, args, kwargs, queue="slurmroll.lab").id


def final(stack, any_id):
    def known():
        try:
            return stack.client.status(any_id)
        except Refused:
            return None

    eventually(known)
    return stack.client.wait(any_id, 60)


def test_a_bare_task_submits_and_another_retries(stack):
    request = {"cluster": "lab", "id": "from-outside", "config": GROWN}
    jsonschema.validate(request, Request.model_json_schema())
    stack.sim.faults.fail("slurm.reconfigure", passing=False)

    task_id = send(stack, "slurmroll.submit", **request)
    send(stack, "slurmroll.submit", request)

    failed = final(stack, task_id)
    assert (failed.id, *ended(failed)) == ("from-outside", "failed", "restored")
    send(stack, "slurmroll.retry", id="from-outside@reconfigure.1")
    eventually(lambda: stack.client.status("from-outside").state == "succeeded")
    assert len(stack.client.updates()) == 1


def test_a_malformed_request_is_recorded_as_refused_under_its_id(stack):
    requests = {
        "no-config": {"cluster": "lab"},
        "misspelt": {"cluster": "lab", "config": GROWN, "kil_jobs": True},
        "wrong-type": {"cluster": "lab", "config": 7},
        "wrong-queue": {"cluster": "elsewhere", "config": GROWN},
        "not-yaml": {"cluster": "lab", "config": "{"},
        "only-a-forecast": {"cluster": "lab", "config": GROWN, "forecast": True},
    }
    for update_id, request in requests.items():
        send(stack, "slurmroll.submit", id=update_id, **request)
    nameless = send(stack, "slurmroll.submit", ["not", "an", "object"])

    for update_id in [*requests, nameless]:
        assert final(stack, update_id).state == "refused"
    assert "kil_jobs" in stack.client.status("misspelt").error.message
    assert stack.sim.calls() == []
    with pytest.raises(Refused, match="malformed"):
        stack.client.retry("misspelt")


def test_the_schema_in_the_docs_is_the_current_one(pytestconfig):
    published = (pytestconfig.rootpath / "docs/request.schema.json").read_text()

    assert json.loads(published) == Request.model_json_schema()
