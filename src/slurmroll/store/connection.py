"""Reaching Redis, with timeouts and with errors that do not show its password."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from slurmroll.errors import Refused, Unreachable

URL_VARIABLE = "SLURMROLL_REDIS_URL"
SOCKET_TIMEOUT = 5
LONGEST_BLOCK = 1.0  # of a blocking read, which must end before the socket's timeout

# redis-py types every reply as "value or awaitable", which no caller can use without a cast.
Connection = Any


def redis_url(given: str | None = None, site_url: str | None = None) -> str:
    url = given or os.environ.get(URL_VARIABLE) or site_url
    if not url:
        raise Refused("no_redis_url", f"set {URL_VARIABLE}, or redis_url in the site file")
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise Refused("bad_redis_url", "a Redis URL starts with redis://, rediss:// or unix://")
    if re.search(r"[?&](ssl_cert_reqs=(?!required)|ssl_check_hostname=)", url):
        raise Refused("bad_redis_url", "TLS is always verified: name the CA with ssl_ca_certs")
    return url


def without_password(url: str) -> str:
    return re.sub(r"(?<=://).*@|(?<=password=)[^&]*", "", url)


def connect(url: str) -> Connection:
    try:
        return redis.Redis.from_url(
            url,
            decode_responses=True,
            socket_timeout=SOCKET_TIMEOUT,
            socket_connect_timeout=2,
            # One more try replaces a connection that a restart of Redis left dead.
            retry=Retry(NoBackoff(), 1),
        )
    except ValueError:
        raise Refused("bad_redis_url", f"cannot read {without_password(url)} as a URL") from None


@contextmanager
def reaching(url: str) -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise Unreachable(
            "redis_unreachable", f"Redis at {without_password(url)}: {error}"
        ) from error
