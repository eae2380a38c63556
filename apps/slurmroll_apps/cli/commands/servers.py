"""The demo and Flower."""

from pathlib import Path

import click

from slurmroll_apps.cli import options
from slurmroll_apps.cli.target import Target


@click.command()
@options.flag("--real", "Use real Slurm, in namespaces of its own.")
@options.flag("--keep", "Stay up afterwards, until Ctrl-C.")
def demo(real: bool, keep: bool) -> None:
    """Run the whole system on this machine, on a cluster of its own."""
    from slurmroll_apps.demo import run_demo

    run_demo(real=real, keep=keep)


@click.command()
@click.option("--address", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(1, 65535), default=5555, show_default=True)
@click.option("--db", type=options.PATH, help="Where it keeps its tasks across restarts.")
@click.option(
    "--basic-auth",
    metavar="USER:PASSWORD",
    envvar="SLURMROLL_FLOWER_AUTH",
    help="Ask for this login. $SLURMROLL_FLOWER_AUTH keeps it out of the process list.",
)
@options.target
def flower(
    target: Target, address: str, port: int, db: Path | None, basic_auth: str | None
) -> None:
    """Serve Flower, which shows each step as a task."""
    from slurmroll_apps.flower import run_flower

    run_flower(target.url, address=address, port=port, db=db, basic_auth=basic_auth)
