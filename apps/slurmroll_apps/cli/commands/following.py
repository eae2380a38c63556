"""Reading updates. Free of pydantic and rich, so that these start quickly."""

import click

from slurmroll_apps.cli import options
from slurmroll_apps.cli.output import Json, Line, report
from slurmroll_apps.cli.target import Target
from slurmroll_apps.cli.views.listings import log_lines, update_lines
from slurmroll_apps.cli.views.status import status_lines


@click.command()
@options.update_id
@click.option("--plan", "with_plan", is_flag=True, help="Also show the plan that it last made.")
@options.target
@options.as_json
def status(target: Target, update_id: str, with_plan: bool, as_json: bool) -> None:
    """Show an update, and what is true of its cluster now.

    ID may also be a task id from Flower.
    """
    found = target.reader.status(update_id)
    lines = status_lines(found)
    if with_plan:
        found["plan"], described = _stored_plan(target, found["id"])
        lines += [Line(), *described]
    report(found, lines, as_json)


@click.command("list")
@options.cluster
@options.flag("--all-clusters", "Every cluster's, even with a site file.")
@click.option("--limit", type=click.IntRange(1, 10**6), default=20, show_default=True, metavar="N")
@options.target
@options.as_json
def list_updates(
    target: Target, cluster: str | None, all_clusters: bool, limit: int, as_json: bool
) -> None:
    """List the newest updates."""
    if all_clusters and cluster:
        raise click.UsageError("give either --cluster or --all-clusters")
    name = None if all_clusters else target.cluster_if_named(cluster)
    updates = target.reader.recent(name, limit)
    report(updates, update_lines(updates), as_json)


@click.command()
@options.update_id
@options.target
@options.as_json
def logs(target: Target, update_id: str, as_json: bool) -> None:
    """Show everything that an update did, in order."""
    entries = target.reader.log(update_id)
    report(entries, log_lines(entries), as_json)


@click.command()
@options.update_id
@options.flag("--wait-rollout", "Go on until its nodes are replaced too.")
@options.seconds("Stop watching after this long. The update goes on.")
@options.target
@options.as_json
def watch(
    target: Target, update_id: str, wait_rollout: bool, timeout: float | None, as_json: bool
) -> int:
    """Follow an update to its end, and exit as it did."""
    from slurmroll_apps.cli.waiting import wait_for

    return wait_for(target, update_id, timeout, rollout=wait_rollout, as_json=as_json)


def _stored_plan(target: Target, update_id: str) -> tuple[Json | None, list[Line]]:
    from slurmroll_apps.cli.views.plan import plan_json, plan_lines

    if plan := target.client.plan_of(update_id):
        return plan_json(plan), plan_lines(plan)
    return None, [Line("It has made no plan.")]
