"""The demo, the HTTP API and Flower."""

from pathlib import Path

import click

from slurmroll.errors import Refused
from slurmroll_apps.api import is_installed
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
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
@click.option("--tls-cert", type=options.PATH, help="Serve HTTPS with this certificate chain.")
@click.option("--tls-key", type=options.PATH, help="Its private key.")
@options.flag("--plain-http", "Serve HTTP beyond loopback, as behind a proxy that adds TLS.")
@click.option(
    "--flower-url",
    metavar="URL",
    default="http://127.0.0.1:5555",
    show_default=True,
    envvar="SLURMROLL_FLOWER_URL",
    help="Where browsers find Flower, for the console's links.",
)
@click.option(
    "--rate",
    type=click.IntRange(1, 10**6),
    default=200,
    show_default=True,
    metavar="N",
    help="Requests a second that each token may keep up.",
)
@options.target
def api(
    target: Target,
    address: str,
    port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    plain_http: bool,
    flower_url: str,
    rate: int,
) -> None:
    """Serve the HTTP API and the console.

    Both take a token, which `slurmroll token create` makes.
    """
    if bool(tls_cert) != bool(tls_key):
        raise click.UsageError("give --tls-cert and --tls-key together")
    if not is_installed():
        raise Refused("missing_extra", "the API needs its extra: install slurmroll[api]")
    from slurmroll_apps.api.server import run_api

    tls = (tls_cert, tls_key) if tls_cert and tls_key else None
    run_api(
        target.url,
        address=address,
        port=port,
        tls=tls,
        plain_http=plain_http,
        flower_url=flower_url,
        rate=rate,
    )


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
