"""The tasks that other services send, with no need to install this package."""

import functools
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeGuard

from celery import Task, shared_task

from slurmroll import broker
from slurmroll.client import Client
from slurmroll.errors import Refused
from slurmroll.store import reading
from slurmroll.updates.names import ID_PATTERN, State
from slurmroll.updates.record import Record
from slurmroll.updates.request import Request, checked, new_id
from slurmroll.updates.status import Error
from slurmroll_tasks.runner import Runner
from slurmroll_tasks.wrapper import StepFailed, runner_of

_connected = functools.cache(Client)


@shared_task(name=broker.SUBMIT, bind=True, throws=(StepFailed,))
def submit(task: "Task[Any, Any]", /, *args: object, **kwargs: object) -> str:
    """The request's fields come as keyword arguments, or as one object."""
    runner = runner_of(task)
    cluster = runner.head.site.cluster
    fields = args[0] | kwargs if len(args) == 1 and isinstance(args[0], dict) else kwargs
    update_id = next(filter(_is_id, (fields.get("id"), task.request.id, new_id())))
    runner.records.alias(str(task.request.id), update_id)
    try:
        request = checked(lambda: Request.model_validate({"cluster": cluster} | fields))
        if request.cluster != cluster:
            raise Refused("bad_request", f"this is the queue of {cluster}, not {request.cluster}")
        update = _client(task).send(request.model_copy(update={"id": update_id}))
    except Refused as error:
        _record_refusal(runner, update_id, error)
        raise StepFailed(f"update {update_id} refused: {error}") from None
    return f"update {update_id} {'was submitted before' if update.repeated else 'queued'}"


@shared_task(name=broker.RETRY, bind=True, throws=(StepFailed,))
def retry(
    task: "Task[Any, Any]", id: str, step: str | None = None, skip: Sequence[str] = ()
) -> str:
    runner = runner_of(task)
    try:
        cluster, update_id = reading.locate(runner.redis, str(id))
        if cluster != runner.head.site.cluster:
            raise Refused("bad_request", f"update {update_id} belongs to the cluster {cluster}")
        runner.records.alias(str(task.request.id), update_id)
        steps = [skip] if isinstance(skip, str) else skip
        _client(task).retry(update_id, step=step, skip=steps)
    except Refused as error:
        raise StepFailed(f"retry refused: {error}") from None
    return f"update {update_id} queued again"


def _client(task: "Task[Any, Any]") -> Client:
    return _connected(task.app.conf["slurmroll_redis_url"])


def _is_id(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and re.fullmatch(ID_PATTERN, value) is not None


def _record_refusal(runner: Runner, update_id: str, error: Refused) -> None:
    record = Record(id=update_id, cluster=runner.head.site.cluster)
    record.fail(Error.of(error), State.REFUSED)
    record.conclude()
    with suppress(Refused):  # the id is another update's, which must not be disturbed
        runner.records.create(record, None)
