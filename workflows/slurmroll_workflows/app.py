"""The worker's Celery app, and the messages that it sends to itself."""

from typing import Any

from celery import Celery, chain

from slurmroll import broker
from slurmroll.updates.names import step_task_id
from slurmroll.updates.record import Record
from slurmroll_tasks.runner import Runner

TASK_MODULES = (
    "slurmroll_tasks.wrapper",
    "slurmroll_tasks.public",
    "slurmroll_tasks.background",
    "slurmroll_tasks.health",
)


def create_worker_app(runner: Runner, redis_url: str) -> "Celery[Any]":
    app = broker.create_app(redis_url, runner.head.site.cluster)
    app.conf.update(imports=TASK_MODULES, slurmroll_runner=runner, slurmroll_redis_url=redis_url)
    app.conf.worker_consumer = "slurmroll_workflows.consumer:BatchingConsumer"
    return app


class CeleryPost:
    def __init__(self, app: "Celery[Any]", cluster: str) -> None:
        self._app = app
        self._cluster = cluster

    def send_route(self, record: Record) -> None:
        """A real chain from the next step to the end. First start and recovery share it."""
        arguments = {"update_id": record.id, "cluster": self._cluster}
        steps = [
            self._app.signature(
                broker.step_task_name(step),
                kwargs=arguments,
                immutable=True,
                task_id=step_task_id(record.id, step, record.progress.dispatches),
            )
            for step in record.progress.route
        ]
        chain(*steps, app=self._app).apply_async()

    def send_question(self, ticket: str) -> None:
        self._app.send_task(broker.ANSWER, kwargs={"ticket": ticket, "cluster": self._cluster})

    def send_rollout(self, update_id: str) -> None:
        arguments = {"update_id": update_id, "cluster": self._cluster}
        self._app.send_task(broker.ROLLOUT, kwargs=arguments)
