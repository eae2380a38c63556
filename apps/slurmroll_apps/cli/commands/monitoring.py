"""Metrics, for sites that run no API."""

import click

from slurmroll.errors import Refused
from slurmroll.metrics import exposition
from slurmroll.store import reading
from slurmroll_apps.cli import options
from slurmroll_apps.cli.target import Target


@click.command()
@options.cluster
@options.flag("--all-clusters", "Every cluster's, even with a site file.")
@options.target
def metrics(target: Target, cluster: str | None, all_clusters: bool) -> None:
    """Print Prometheus metrics, as node_exporter's textfile collector takes them."""
    if all_clusters and cluster:
        raise click.UsageError("give either --cluster or --all-clusters")
    name = None if all_clusters else target.cluster_if_named(cluster)
    with target.redis() as redis:
        if cluster and cluster not in reading.clusters(redis):
            raise Refused("unknown_cluster", f"no cluster is named {cluster}")
        click.echo(exposition(redis, [name] if name else None), nl=False)
