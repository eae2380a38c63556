"""Tokens for the HTTP API. These commands need Redis itself."""

from typing import TYPE_CHECKING

import click

from slurmroll_apps.cli import options
from slurmroll_apps.cli.output import Line, report, table
from slurmroll_apps.cli.target import Target
from slurmroll_apps.cli.views.live import local_time

if TYPE_CHECKING:
    from slurmroll_apps.api.tokens import Tokens


@click.group()
def token() -> None:
    """Create, list and revoke tokens for the HTTP API."""


@token.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(["read", "submit", "operate", "report"]),
    multiple=True,
    required=True,
    help="Repeatable. Submit and operate include read. Submit is root on the cluster.",
)
@click.option("--cluster", "clusters", metavar="NAME", multiple=True, help="Repeatable.")
@options.flag("--all-clusters", "Every cluster, including those still to come.")
@options.target
@options.as_json
def create(
    target: Target,
    name: str,
    scopes: tuple[str, ...],
    clusters: tuple[str, ...],
    all_clusters: bool,
    as_json: bool,
) -> None:
    """Print a new token, which cannot be shown again.

    NAME is recorded as the submitter of whatever the token does.
    """
    if bool(clusters) == all_clusters:
        raise click.UsageError("give either --cluster or --all-clusters")
    secret = _tokens(target).create(name, scopes, clusters or None)
    report({"name": name, "token": secret}, [Line(secret)], as_json)


@token.command("list")
@options.target
@options.as_json
def list_tokens(target: Target, as_json: bool) -> None:
    """List the tokens, without their secrets."""
    tokens = [token.model_dump(mode="json") for token in _tokens(target).all()]
    rows = [
        (
            token["name"],
            ",".join(token["scopes"]),
            local_time(token["created_at"]),
            ", ".join(token["clusters"] or ["(all)"]),
        )
        for token in tokens
    ]
    lines = table([(("NAME", "SCOPES", "CREATED", "CLUSTERS"), "bold"), *((r, "") for r in rows)])
    report(tokens, lines if tokens else [Line("There are no tokens.")], as_json)


@token.command()
@click.argument("name")
@options.target
@options.as_json
def revoke(target: Target, name: str, as_json: bool) -> None:
    """End a token, with its streams and console sessions."""
    _tokens(target).revoke(name)
    report({"name": name, "revoked": True}, [Line(f"Revoked {name}.")], as_json)


def _tokens(target: Target) -> "Tokens":
    from slurmroll_apps.api.tokens import Tokens

    return Tokens(target.url)
