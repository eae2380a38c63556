"""Celery's settings and the names of the tasks. Nothing here needs the tasks' code."""

import ssl
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery

from slurmroll.store.keys import queue_name

SUBMIT = "slurmroll.submit"
RETRY = "slurmroll.retry"
ANSWER = "slurmroll.answer"
ROLLOUT = "slurmroll.rollout"


def step_task_name(step: str) -> str:
    return f"slurmroll.{step}"


def broker_url(redis_url: str) -> str:
    """The same server in kombu's spelling. TLS options travel in `settings`."""
    parts = urlsplit(redis_url)
    query = dict(parse_qsl(parts.query))
    credentials, _, address = parts.netloc.rpartition("@")
    if "password" in query:
        credentials = f":{urlencode({'': query['password']})[1:].replace('+', '%20')}"
    login = f"{credentials}@" if credentials else ""
    if parts.scheme == "unix":
        return f"redis+socket://{login}{parts.path}?virtual_host={query.get('db', 0)}"
    return f"{parts.scheme}://{login}{address}/{query.get('db') or parts.path.strip('/') or 0}"


def settings(redis_url: str) -> dict[str, Any]:
    chosen: dict[str, Any] = {
        "broker_url": broker_url(redis_url),
        # Celery lets CELERY_BROKER_URL override broker_url, and it may name the caller's own.
        "broker_read_url": broker_url(redis_url),
        "broker_write_url": broker_url(redis_url),
        "broker_transport_options": {
            # Records drive recovery. Redelivery would only add duplicates.
            "ack_emulation": False,
            "socket_timeout": 3,
            "socket_connect_timeout": 2,
            "health_check_interval": 2,
            "socket_keepalive": not redis_url.startswith("unix:"),
            "priority_steps": [0],
        },
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "accept_content": ["json"],
        "task_ignore_result": True,
        "worker_prefetch_multiplier": 1,
        "worker_send_task_events": True,
        # With it, anyone who can reach Redis could shut down every cluster's worker.
        "worker_enable_remote_control": False,
    }
    if redis_url.startswith("rediss:"):
        options = parse_qsl(urlsplit(redis_url).query)
        # Celery checks no certificate unless it is told to.
        chosen["broker_use_ssl"] = {
            key: text for key, text in options if key.startswith("ssl_")
        } | {
            "ssl_cert_reqs": ssl.CERT_REQUIRED,
            "ssl_check_hostname": True,
        }
    return chosen


def create_app(redis_url: str, cluster: str | None = None) -> "Celery[Any]":
    """An app that sends by name, by default to the queue of `cluster`."""
    app: Celery[Any] = Celery("slurmroll", set_as_current=False)
    app.conf.update(settings(redis_url))
    if cluster:
        app.conf.task_default_queue = queue_name(cluster)
    return app
