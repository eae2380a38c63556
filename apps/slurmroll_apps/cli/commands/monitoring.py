"""Metrics, for sites that run no API."""

import click

from slurmroll_apps.cli import options
from slurmroll_apps.cli.target import Target


@click.command()
@options.cluster
@options.flag("--all-clusters", "Every cluster's, even with a site file.")
@options.target
def metrics(target: Target, cluster: str | None, all_clusters: bool) -> None:
    """Print Prometheus metrics, as node_exporter's textfile collector takes them."""
    from slurmroll.metrics import exposition
    from slurmroll.store import reading

    if all_clusters and cluster:
        raise click.UsageError("give either --cluster or --all-clusters")
    name = None if all_clusters else target.cluster_if_named(cluster)
    with target.redis() as redis:
        # The site file's own cluster may have had no worker yet, which is worth an alert.
        names = [name] if name and not cluster else reading.chosen(reading.clusters(redis), cluster)
        click.echo(exposition(redis, names), nl=False)
