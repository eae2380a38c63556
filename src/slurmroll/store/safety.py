"""Whether a Redis is fit to hold a cluster's updates."""

from urllib.parse import urlsplit

from redis import AuthenticationError, ResponseError

from slurmroll.findings import Finding
from slurmroll.store.connection import connect, reaching, without_password


def redis_findings(url: str, real_cluster: bool) -> list[Finding]:
    findings = []
    with reaching(url), connect(url) as redis:
        redis.ping()
        if real_cluster and urlsplit(url).scheme != "unix" and _lets_anyone_in(url):
            message = (
                "this Redis takes no password, and whoever can write to it is root on the "
                "cluster: set requirepass, or use a unix socket"
            )
            findings.append(Finding(code="redis_without_password", message=message))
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


def _lets_anyone_in(url: str) -> bool:
    try:
        with connect(without_password(url)) as stranger:
            stranger.exists("slurmroll:probe")
    except (AuthenticationError, ResponseError):
        return False
    return True
