"""Reaching Redis, with timeouts and with errors that do not show its password."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.exceptions import NoPermissionError
from redis.retry import Retry

from slurmroll.errors import Refused, Unreachable
from slurmroll.store.address import Address
from slurmroll.store.address import without_password as without_password

URL_VARIABLE = "SLURMROLL_REDIS_URL"
SOCKET_TIMEOUT = 5
LONGEST_BLOCK = 1.0  # of a blocking read, which must end before the socket's timeout
PATIENCE_FOR_REPLICAS = 2.0

# redis-py types every reply as "value or awaitable", which no caller can use without a cast.
Connection = Any


def redis_url(given: str | None = None, site_url: str | None = None) -> str:
    url = given or os.environ.get(URL_VARIABLE) or site_url
    if not url:
        raise Refused("no_redis_url", f"set {URL_VARIABLE}, or redis_url in the site file")
    Address.of(url)
    return url


def connect(url: str) -> Connection:
    return connect_to(Address.of(url))


def connect_to(address: Address) -> Connection:
    options = {
        **asdict(address.login),
        **_tls(address),
        "db": address.db,
        "decode_responses": True,
        "encoding_errors": "replace",  # a cluster's own user can store any bytes
        "socket_timeout": SOCKET_TIMEOUT,
        "socket_connect_timeout": 2,
        # One more try replaces a connection that a restart of Redis left dead.
        "retry": Retry(NoBackoff(), 1),
        "max_connections": 100_000,  # the API holds one for each open stream
    }
    connection: Connection
    if address.master:
        sentinels = redis.Sentinel(address.hosts, sentinel_kwargs=sentinel_options(address))
        connection = sentinels.master_for(address.master, **options)
    elif address.socket:
        connection = redis.Redis(unix_socket_path=address.socket, **options)
    else:
        connection = redis.Redis(*address.hosts[0], **options)
    connection.replicas = address.replicas
    return connection


def sentinel_options(address: Address) -> dict[str, Any]:
    """A silent Sentinel is soon passed over for the next."""
    timeouts = {"socket_timeout": 1, "socket_connect_timeout": 1}
    return asdict(address.sentinel_login) | _tls(address) | timeouts


def execute_replicated(connection: Connection, batch: Connection, otherwise: str) -> list[Any]:
    """Runs a `pipeline(transaction=False)` that writes, and waits until replicas have that.

    WAIT speaks only of the connection that it is sent on, so it joins the pipeline.
    """
    if not (needed := connection.replicas):
        return list(batch.execute())
    *replies, reached = batch.wait(needed, int(PATIENCE_FOR_REPLICAS * 1000)).execute()
    if reached < needed:
        raise Unreachable(
            "not_replicated",
            f"Redis stored this, but {reached} of its replicas confirmed it and {needed} must, "
            f"so a failover could lose it: {otherwise}",
        )
    return list(replies)


@contextmanager
def reaching(url: str) -> Iterator[None]:
    try:
        yield
    except NoPermissionError as error:
        raise Refused("forbidden", f"Redis at {without_password(url)}: {error}") from error
    except redis.RedisError as error:
        raise Unreachable(
            "redis_unreachable", f"Redis at {without_password(url)}: {error}"
        ) from error


def _tls(address: Address) -> dict[str, Any]:
    return {"ssl": True, **address.tls} if address.tls else {}
