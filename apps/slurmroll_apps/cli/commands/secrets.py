"""Sealing a secret by hand."""

import sys

import click

from slurmroll.errors import Refused
from slurmroll_apps.cli import options
from slurmroll_apps.cli.output import Line, report
from slurmroll_apps.cli.target import Target

_LONGEST = 64 * 1024


@click.command()
@options.cluster
@options.target
@options.as_json
def seal(target: Target, cluster: str | None, as_json: bool) -> None:
    """Seal the secret on standard input to a cluster's worker.

    What is printed may stand for the secret in a Slurm etc directory or an inventory.
    """
    try:
        secret = sys.stdin.buffer.read(_LONGEST + 1).decode().removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError:
        raise Refused("bad_secret", "the secret is not UTF-8; give a munge key in base64") from None
    if not 0 < len(secret.encode()) < _LONGEST - 1:
        raise Refused("bad_secret", "give a secret of under 64 KiB on standard input")
    sealed = target.client.seal(secret, cluster=target.named_or_only_cluster(cluster))
    report({"sealed": sealed}, [Line(sealed)], as_json)
