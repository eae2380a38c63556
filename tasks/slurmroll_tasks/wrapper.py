"""The one place where steps meet Celery: a task for each, under the step's own name."""

from typing import Any

from celery import Task, shared_task

from slurmroll import broker
from slurmroll.updates.names import Step
from slurmroll_tasks.runner import Runner


class Told(Exception):
    """Flower shows an exception's repr, which would quote and escape the text."""

    def __repr__(self) -> str:
        return str(self)


class StepFailed(Told):
    pass


class StepPostponed(Told):
    pass


def runner_of(task: "Task[Any, Any]") -> Runner:
    runner: Runner = task.app.conf["slurmroll_runner"]
    return runner


def _register(step: Step) -> None:
    # The record counts the attempts, since a count in the message would die with it.
    @shared_task(
        name=broker.step_task_name(step), bind=True, max_retries=None, throws=(StepFailed,)
    )
    def run_step(task: "Task[Any, Any]", update_id: str, cluster: str) -> str:
        delivery = runner_of(task).deliver(update_id, step, task.request.id)
        if delivery.then == "again":
            raise task.retry(exc=StepPostponed(delivery.text), countdown=delivery.delay)
        if delivery.then == "fail":
            raise StepFailed(delivery.text)
        if delivery.then == "stop":
            task.request.chain = None
        return delivery.text


for _step in Step:
    _register(_step)
