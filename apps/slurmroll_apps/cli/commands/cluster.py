"""A cluster's revisions, its drift and its pause."""

import click

from slurmroll_apps.cli import options
from slurmroll_apps.cli.output import Line, emit_json, emit_verbatim, report
from slurmroll_apps.cli.target import Target
from slurmroll_apps.cli.views.listings import history_lines
from slurmroll_apps.cli.views.live import live_lines
from slurmroll_apps.cli.views.plan import drift_lines

_common = options.several(options.cluster, options.target, options.as_json)


@click.command()
@_common
def history(target: Target, cluster: str | None, as_json: bool) -> None:
    """List the revisions: who changed what, when and why."""
    name = target.named_or_only_cluster(cluster)
    entries = [entry.model_dump(mode="json") for entry in target.client.history(name)]
    report(entries, history_lines(entries, target.client.live(name).revision), as_json)


@click.command()
@click.argument("revision", type=int, required=False, metavar="[N]")
@_common
def show(target: Target, revision: int | None, cluster: str | None, as_json: bool) -> None:
    """Print a revision's configuration as it was submitted.

    By default the live one's. With --json, its side inputs too.
    """
    from slurmroll_apps.cli.configs import as_text

    inputs = target.client.show(target.named_or_only_cluster(cluster), revision)
    if as_json:
        emit_json(inputs.model_dump(mode="json"))
    else:
        emit_verbatim(as_text(inputs))


@click.command()
@options.seconds("How long to wait for the worker's answer. By default 300.", 300)
@_common
def drift(target: Target, cluster: str | None, timeout: float, as_json: bool) -> None:
    """Show how the cluster differs from its live revision.

    Exits 0 whether it differs or not.
    """
    found = target.client.drift(target.named_or_only_cluster(cluster), timeout)
    report(found.model_dump(mode="json") | {"clean": found.is_clean}, drift_lines(found), as_json)


@click.command()
@click.option("--reason", default="", help="Why, for whoever finds it paused.")
@_common
def pause(target: Target, cluster: str | None, reason: str, as_json: bool) -> None:
    """Hold queued updates and rollouts.

    A running update goes on, and so do retry, rollback and submit --now.
    """
    name = target.named_or_only_cluster(cluster)
    target.client.pause(name, reason)
    _report_live(target, name, "Paused.", as_json)


@click.command()
@_common
def resume(target: Target, cluster: str | None, as_json: bool) -> None:
    """Let queued updates and rollouts go on."""
    name = target.named_or_only_cluster(cluster)
    target.client.resume(name)
    _report_live(target, name, "Resumed.", as_json)


def _report_live(target: Target, cluster: str, done: str, as_json: bool) -> None:
    live = target.client.live(cluster).model_dump(mode="json")
    report({"cluster": cluster, "live": live}, [Line(done), *live_lines(cluster, live)], as_json)
