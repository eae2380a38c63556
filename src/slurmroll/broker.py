"""Celery's settings and the names of the tasks. Nothing here needs the tasks' code."""

import ssl
from dataclasses import astuple
from typing import Any
from urllib.parse import quote

from celery import Celery

from slurmroll.store.address import Address
from slurmroll.store.connection import sentinel_options
from slurmroll.store.keys import queue_name

SUBMIT = "slurmroll.submit"
RETRY = "slurmroll.retry"
REPORT_HEALTH = "slurmroll.report_health"
ANSWER = "slurmroll.answer"
ROLLOUT = "slurmroll.rollout"


def step_task_name(step: str) -> str:
    return f"slurmroll.{step}"


def broker_url(redis_url: str) -> str:
    """The same server in kombu's spelling. The options of TLS and Sentinel are in `settings`."""
    address = Address.of(redis_url)
    user, password = (quote(text or "", safe="") for text in astuple(address.login))
    login = f"{user}:{password}@" if user or password else ""
    if address.socket:
        return f"redis+socket://{login}{quote(address.socket)}?virtual_host={address.db}"
    scheme = "sentinel" if address.master else "rediss" if address.tls else "redis"
    return ";".join(
        f"{scheme}://{login}{f'[{host}]' if ':' in host else host}:{port}/{address.db}"
        for host, port in address.hosts
    )


def settings(redis_url: str) -> dict[str, Any]:
    address = Address.of(redis_url)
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
            "socket_keepalive": not address.socket,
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
    if address.master:
        chosen["broker_transport_options"] |= {
            "master_name": address.master,
            "sentinel_kwargs": sentinel_options(address),
        }
    if address.tls:
        # Celery checks no certificate unless it is told to.
        chosen["broker_use_ssl"] = {**address.tls, "ssl_cert_reqs": ssl.CERT_REQUIRED}
    return chosen


def create_app(redis_url: str, cluster: str | None = None) -> "Celery[Any]":
    """An app that sends by name, by default to the queue of `cluster`."""
    app: Celery[Any] = Celery("slurmroll", set_as_current=False)
    app.conf.update(settings(redis_url))
    if cluster:
        app.conf.task_default_queue = queue_name(cluster)
    return app
