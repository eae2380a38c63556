"""Options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from slurmroll_apps.cli.target import DEFAULT_SITE_FILE, SITE_VARIABLE, Target

Handler = Callable[..., Any]

_LONGEST_WAIT = 366 * 24 * 3600

# Whoever reads the file reports on it, in the same way for every command.
PATH = click.Path(path_type=Path, readable=False)


def several(*options: Callable[[Handler], Handler]) -> Callable[[Handler], Handler]:
    return lambda handler: functools.reduce(lambda h, option: option(h), reversed(options), handler)


def flag(name: str, text: str) -> Callable[[Handler], Handler]:
    return click.option(name, is_flag=True, help=text)


def seconds(text: str, default: float | None = None) -> Callable[[Handler], Handler]:
    def checked(_context: click.Context, _option: click.Parameter, value: float | None) -> object:
        if value is not None and not 0 <= value <= _LONGEST_WAIT:
            raise click.BadParameter(f"must be from 0 to {_LONGEST_WAIT} seconds")
        return value

    return click.option(
        "--timeout", type=float, default=default, callback=checked, metavar="SECONDS", help=text
    )


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, errors included.")
update_id = click.argument("update_id", metavar="ID")
cluster = click.option("--cluster", metavar="NAME", help="By default the site file's.")
site = click.option(
    "--site",
    type=PATH,
    envvar=SITE_VARIABLE,
    help=f"The site file. By default ${SITE_VARIABLE}, else {DEFAULT_SITE_FILE}.",
)
side_inputs = several(
    click.option("--instance-types", metavar="FILE", help="EC2's instance type records."),
    click.option("--storage-data", metavar="FILE", help="Resolved shared storage."),
    click.option("--facts", metavar="FILE", help="Ansible's facts about an inventory's hosts."),
)


def target(handler: Handler) -> Handler:
    """Adds --site and --redis, which the handler receives as `target`."""

    @site
    @click.option(
        "--redis",
        metavar="URL",
        help="By default $SLURMROLL_REDIS_URL, else the site file's. Clients go through "
        "$SLURMROLL_API_URL instead, if it is set.",
    )
    @functools.wraps(handler)
    def with_target(site: Path | None, redis: str | None, **others: Any) -> Any:
        return handler(target=Target(site, redis), **others)

    return with_target
