"""What runs on the head node itself."""

from contextlib import suppress
from pathlib import Path

import click

from slurmroll.errors import Refused
from slurmroll.site.discovery import completed
from slurmroll_apps.cli import options
from slurmroll_apps.cli.output import Line, report
from slurmroll_apps.cli.target import Target


@click.command()
@options.target
def worker(target: Target) -> None:
    """Run this head node's worker, in the foreground."""
    site, url = completed(target.required_site()), target.url
    from slurmroll_apps.worker import run_worker

    run_worker(site, url)


@click.command()
@options.site
@options.as_json
def recover(site: Path | None, as_json: bool) -> None:
    """Make the cluster safe after a crash, with no Redis or worker."""
    from slurmroll_workflows import recovery

    settings = Target(site).required_site()
    # Damaged files can defeat discovery, and then recovery is needed all the more.
    with suppress(Refused):
        settings = completed(settings)
    actions = recovery.recover(settings)
    lines = map(Line, actions or ["Nothing needed recovery."])
    report({"cluster": settings.cluster, "actions": actions}, lines, as_json)
