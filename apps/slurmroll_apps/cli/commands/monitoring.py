"""Metrics, for sites that run no API."""

import click

from slurmroll.metrics import exposition
from slurmroll.store import reading
from slurmroll_apps.cli import options
from slurmroll_apps.cli.target import Target


@click.command()
@options.cluster
@options.flag("--all", "Every cluster of this Redis, even where a site file names one.")
@options.target
def metrics(target: Target, cluster: str | None, all: bool) -> None:
    """Print Prometheus metrics, as node_exporter's textfile collector takes them."""
    name = None if all else target.cluster_if_named(cluster)
    if name is not None:
        target.client.live(name)  # refuses an unknown one
    with target.redis() as redis:
        click.echo(exposition(redis, reading.clusters(redis) if name is None else [name]), nl=False)
