"""The options that pace a rollout, each named after the field of `Request` that it sets."""

import re
from typing import get_args

import click

from slurmroll.rollout.settings import OnDeadline
from slurmroll_apps.cli import options

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhd]?)", text.strip())):
        raise click.BadParameter("must be seconds, or a time such as 90m, 12h or 7d")
    return float(match[1]) * _UNITS[match[2]]


pace = options.several(
    click.option("--replace-nodes", metavar="NODES|ALL", help="Replace these nodes in any case."),
    click.option("--max-unavailable", metavar="N|P%", help="The most nodes that are out at once."),
    click.option("--canary", type=int, metavar="N", help="So many nodes must pass first."),
    click.option("--max-failures", type=int, metavar="N", help="Halt when more nodes have failed."),
    click.option(
        "--drain-deadline",
        metavar="TIME",
        callback=_seconds,
        help="How long a node may wait for its jobs, such as 12h.",
    ),
    click.option(
        "--on-deadline",
        type=click.Choice(get_args(OnDeadline)),
        help="What happens then. By default halt; the last two need --kill-jobs.",
    ),
)
forecast = options.flag("--forecast", "Simulate the rollout on the live nodes and jobs.")
