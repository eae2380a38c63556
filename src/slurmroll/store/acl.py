"""The Redis user of one cluster: all that its head node needs, and nothing of another's."""

import hashlib

from slurmroll.store.keys import CLUSTERS, UPDATE_IDS, Keys, queue_name

# Of @keyspace and @connection only these: SCAN and CLIENT TRACKING would name others' keys.
_COMMANDS = """
    +@string +@hash +@list +@set +@sortedset +@stream +@transaction -@dangerous
    +del +unlink +exists +type +rename +expire +pexpire +expireat +pexpireat +persist +ttl +pttl
    +eval +evalsha +script|load +script|exists
    +hello +ping +select +time +wait +info +acl|whoami
"""


def user_name(cluster: str) -> str:
    return queue_name(cluster)


def cluster_of(user: str) -> str | None:
    cluster = user.removeprefix(user_name(""))
    return cluster if cluster != user else None


def rule(cluster: str, password: str) -> str:
    """A line for redis.conf or an ACL file. Redis 7 brought the selectors in parentheses."""
    queue = queue_name(cluster)
    return _line(
        *(cluster, password),
        # No name holds a colon, so the pattern of `lab` does not match the keys of `lab2`.
        f"~{queue} ~{Keys.of(cluster).prefix}*",
        f"~_kombu.binding.{queue} ~_kombu.binding_permanent.{queue}",
        *_COMMANDS.split(),
        # Celery's events show every cluster's requests, so it may send them and not listen.
        "+publish &/[0-9].celeryev/* &/[0-9][0-9].celeryev/*",
        # To the two shared keys it may add, and never change or remove.
        f"(+sadd ~{CLUSTERS}) (+hsetnx +hget ~{UPDATE_IDS})",
    )


def sentinel_rule(cluster: str, password: str) -> str:
    """A line for sentinel.conf. With more, it could send every cluster to a Redis of its own."""
    return _line(cluster, password, "+hello +ping +sentinel|masters")


def _line(cluster: str, password: str, *rights: str) -> str:
    digest = hashlib.sha256(password.encode()).hexdigest()
    return " ".join([f"user {user_name(cluster)} reset on #{digest}", *rights])
