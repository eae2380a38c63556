"""Commands for many clusters on one Redis."""

import secrets
from pathlib import Path

import click

from slurmroll.errors import Refused
from slurmroll_apps.cli import options
from slurmroll_apps.cli.output import Line, emit, report

_SHORTEST_PASSWORD = 16


@click.command()
@click.argument("cluster")
@click.option(
    "--password-file",
    type=options.PATH,
    metavar="FILE",
    help="Holds the user's password. By default a new one is made, and shown on stderr.",
)
@options.flag("--sentinel", "Print the line for sentinel.conf instead.")
@options.as_json
def acl(cluster: str, password_file: Path | None, sentinel: bool, as_json: bool) -> None:
    """Print the Redis ACL rule for one cluster's head node.

    It is a line for redis.conf or an ACL file, and holds only a hash of the password.
    """
    from pydantic import TypeAdapter, ValidationError

    from slurmroll.site.model import ClusterName
    from slurmroll.store import acl as rules

    try:
        TypeAdapter(ClusterName).validate_python(cluster)
    except ValidationError as error:
        message = f"{cluster!r} cannot name a cluster: {error.errors()[0]['msg']}"
        raise Refused("bad_cluster_name", message) from None
    password = _password_in(password_file) if password_file else secrets.token_hex(32)
    user = rules.user_name(cluster)
    made = {
        "user": user,
        "password": None if password_file else password,
        "rule": rules.rule(cluster, password),
        "sentinel_rule": rules.sentinel_rule(cluster, password),
    }
    report(made, [Line(str(made["sentinel_rule" if sentinel else "rule"]))], as_json)
    if not (password_file or as_json):
        emit([Line(f"The head node's redis_url: rediss://{user}:{password}@HOST:PORT")], err=True)


def _password_in(path: Path) -> str:
    from slurmroll.documents import read_document

    password = read_document(path).text.strip()
    if len(password) < _SHORTEST_PASSWORD or not password.isprintable():
        message = f"{path} must hold one line of at least {_SHORTEST_PASSWORD} characters"
        raise Refused("bad_password", message)
    return password
