"""`Database` and `ExternalSlurmdbd`."""

from collections.abc import Iterator

from slurmroll.dialects.parallelcluster import database, slurm_text
from slurmroll.dialects.parallelcluster.source import SETTINGS, Source
from slurmroll.documents.tree import quote
from slurmroll.findings import Finding
from slurmroll.site.model import Site

MAX_CLUSTER_NAME_LENGTH = 40


def check(source: Source, site: Site | None) -> Iterator[Finding]:
    settings, finding = source.config.settings, source.tree.finding
    if settings.database:
        path = (*SETTINGS, "Database")
        if settings.database.uri:
            yield from _uri(source, settings.database.uri)
        if fault := slurm_text.value_fault(user := settings.database.user_name):
            yield finding((*path, "UserName"), "bad_value", f"{quote(user)} {fault}")
        if site and len(site.cluster) > MAX_CLUSTER_NAME_LENGTH:
            message = f"needs a cluster name of at most {MAX_CLUSTER_NAME_LENGTH} characters"
            yield finding(path, "cluster_name", message)
    if settings.external_slurmdbd:
        path = (*SETTINGS, "ExternalSlurmdbd")
        if settings.database:
            yield finding(path, "external_slurmdbd", "cannot be used together with Database")
        if not settings.munge_key_secret_arn:
            message = "needs MungeKeySecretArn, since both ends must share the munge key"
            yield source.launch_fault(path, "external_slurmdbd", message)
        message = "traffic between the head node and slurmdbd is not encrypted"
        yield finding(path, "unencrypted_accounting", message, "warning")


def _uri(source: Source, uri: str) -> Iterator[Finding]:
    path = (*SETTINGS, "Database", "Uri")
    try:
        _, port = database.split_uri(uri)
    except ValueError as error:
        # The value is left out, since a URI with a scheme often holds a password.
        yield source.tree.finding(path, "database_uri", str(error))
        return
    if port is None:
        message = f"has no port, so {database.DEFAULT_PORT} is used"
        yield source.tree.finding(path, "database_uri", message, "info")
