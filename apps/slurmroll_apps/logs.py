"""Logs as one JSON object a line, each naming its cluster, update and step."""

import json
import logging
import os
from datetime import UTC, datetime

from celery import current_task

from slurmroll.errors import Refused
from slurmroll.updates.names import Step, update_id_in

FORMAT_VARIABLE = "SLURMROLL_LOG_FORMAT"


def log_as_json_if_asked(cluster: str | None = None) -> bool:
    """Returns whether the environment asks for it. If not, logging is left as it was."""
    chosen = os.environ.get(FORMAT_VARIABLE) or "text"
    if chosen not in ("text", "json"):
        raise Refused("bad_log_format", f"{FORMAT_VARIABLE} is {chosen!r}; use text or json")
    if chosen == "json":
        handler = logging.StreamHandler()
        handler.setFormatter(JsonFormatter(cluster))
        logging.basicConfig(handlers=[handler], level=logging.INFO, force=True)
        logging.captureWarnings(True)
    return chosen == "json"


class JsonFormatter(logging.Formatter):
    """A call's `extra` may give `cluster` and `update`; else they are the running task's."""

    def __init__(self, cluster: str | None) -> None:
        super().__init__()
        self._cluster = cluster

    def format(self, record: logging.LogRecord) -> str:
        update, step = _concerned(record)
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "cluster": getattr(record, "cluster", self._cluster),
            "update": getattr(record, "update", update),
            "step": step,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def _concerned(record: logging.LogRecord) -> tuple[str | None, Step | None]:
    if current_task:
        request = current_task.request
        task_id, update = str(request.id), (request.kwargs or {}).get("update_id")
    else:  # Celery's own lines about a task, which the main process writes
        task_id, update = str(getattr(record, "data", {}).get("id")), None
    for step in Step:
        if f"@{step}." in task_id:
            return update_id_in(task_id), step
    return update if isinstance(update, str) else None, None
