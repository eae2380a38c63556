"""Whether a Redis is fit to hold a cluster's updates."""

from contextlib import suppress
from dataclasses import replace

from redis import AuthenticationError, Redis, RedisError, ResponseError

from slurmroll.findings import Finding
from slurmroll.store.address import Address, Login
from slurmroll.store.connection import connect, connect_to, reaching, sentinel_options


def redis_findings(url: str, real_cluster: bool) -> list[Finding]:
    address, findings = Address.of(url), []
    with reaching(url), connect(url) as redis:
        redis.ping()
        if real_cluster and not address.socket and _lets_anyone_in(address):
            message = (
                "this Redis takes no password, and whoever can write to it is root on the "
                "cluster: set requirepass, or use a unix socket"
            )
            findings.append(Finding(code="redis_without_password", message=message))
        if real_cluster and (sentinel := _open_sentinel(address)):
            message = (
                f"the Sentinel at {sentinel} takes no password, and whoever can instruct it can "
                "send the worker to a Redis of their own: set requirepass in sentinel.conf"
            )
            findings.append(Finding(code="sentinel_without_password", message=message))
        try:
            info = redis.info("memory") | redis.info("persistence")
        except ResponseError:  # an ACL may hide it
            return findings
    if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
        message = "this Redis may evict queued updates: set maxmemory-policy noeviction"
        findings.append(Finding(code="redis_evicts", message=message))
    if not info.get("aof_enabled"):
        message = "queued updates would not survive a crash of this Redis: set appendonly yes"
        findings.append(Finding(level="warning", code="redis_not_durable", message=message))
    return findings


def _lets_anyone_in(address: Address) -> bool:
    try:
        with connect_to(replace(address, login=Login())) as stranger:
            stranger.exists("slurmroll:probe")
    except (AuthenticationError, ResponseError):
        return False
    return True


def _open_sentinel(address: Address) -> str | None:
    options = sentinel_options(replace(address, sentinel_login=Login()))
    for host, port in address.hosts if address.master else ():
        with suppress(RedisError), Redis(host, port, **options) as stranger:
            stranger.execute_command("SENTINEL MASTERS")
            return f"{host}:{port}"
    return None
