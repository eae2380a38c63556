"""Commands for many clusters on one Redis."""

import secrets
import shlex
from pathlib import Path

import click

from slurmroll.errors import ExitCode, Fault, Refused, SlurmrollError
from slurmroll_apps.cli import options
from slurmroll_apps.cli.failures import Interrupted, report_failure
from slurmroll_apps.cli.output import Line, emit, report
from slurmroll_apps.cli.target import Target

_SHORTEST_PASSWORD = 16


@click.group()
def fleet() -> None:
    """Change many clusters, in waves."""


@fleet.command()
@click.argument("file")
@click.option("--id", "run_id", metavar="ID", help="The same id again goes on with the same run.")
@options.flag("--dry-run", "Check the file and list the waves, and submit nothing.")
@options.seconds("Stop waiting after this long. What was submitted goes on.")
@options.target
@options.as_json
def apply(
    target: Target,
    file: str,
    run_id: str | None,
    dry_run: bool,
    timeout: float | None,
    as_json: bool,
) -> int:
    """Submit each wave once the canaries of the one before have passed.

    Stops at the first failure, and exits 1.
    """
    from slurmroll.fleet.file import load_fleet
    from slurmroll.fleet.run import FleetRun
    from slurmroll.updates.request import new_id
    from slurmroll_apps.cli.views import fleet as view

    run_id = new_id() if run_id is None else run_id
    run = FleetRun(target.client, load_fleet(target.client, file, run_id))
    online = {c.name for c in target.client.clusters() if c.live and c.live.worker == "online"}
    for member in run.members:
        member.detail = "its worker is away" * (member.cluster not in online)
    stopped: SlurmrollError | None = None
    if not dry_run:
        emit([Line(f"Run {run_id}", "bold")], err=as_json)
        try:
            for member in run.apply(timeout):
                emit([view.news_line(member)], err=as_json)
        except KeyboardInterrupt:
            stopped = Interrupted("interrupted", "stopped; what was submitted goes on")
        except SlurmrollError as error:
            stopped = error
    summary = view.summary(run_id, run.members)
    if not as_json:
        emit([*[Line()] * (not dry_run), *view.summary_lines(run.members)])
    if stopped is None:
        report(summary | {"error": None}, [], as_json)
        return ExitCode.DONE
    if not isinstance(stopped, Fault):
        stopped.message += f"\nTo go on: slurmroll fleet apply {shlex.quote(file)} --id {run_id}"
    return report_failure(stopped, as_json, summary)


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
