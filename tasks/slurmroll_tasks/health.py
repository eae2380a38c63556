"""The task by which other services report on a node's health."""

from typing import Any

from celery import Task, shared_task

from slurmroll import broker
from slurmroll.errors import Refused, SlurmrollError
from slurmroll_tasks.public import _client
from slurmroll_tasks.wrapper import StepFailed, runner_of


@shared_task(name=broker.REPORT_HEALTH, bind=True, throws=(StepFailed,))
def report_health(task: "Task[Any, Any]", /, *args: Any, **fields: Any) -> str:
    """The report comes as one argument, with `node` and `source` beside it, or as keywords."""
    cluster = runner_of(task).head.site.cluster
    try:
        if (named := fields.pop("cluster", cluster)) != cluster:
            raise Refused("bad_request", f"this is the queue of {cluster}, not {named}")
        reports = [*args, *([fields.pop("report")] if "report" in fields else [])]
        if len(reports) > 1 or (reports and fields.keys() - {"node", "source"}):
            raise Refused("bad_request", "send one report, with at most node and source beside it")
        report, options = (reports[0], fields) if reports else (fields, {})
        receipt = _client(task).report_health(report, cluster=cluster, **options)
    except SlurmrollError as error:
        raise StepFailed(f"health report refused: {error}") from None
    return f"report {receipt.id}: {receipt.node} is {receipt.state}"
