"""Watching and steering the replacement of nodes."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from slurmroll.errors import Refused
from slurmroll_apps.cli import options
from slurmroll_apps.cli.output import Json, Line, report
from slurmroll_apps.cli.target import Target
from slurmroll_apps.cli.views.rollouts import report_lines

if TYPE_CHECKING:
    from slurmroll.rollout.control import RolloutReport

_PATIENCE = 10.0  # for the worker to carry an order out, which it does later otherwise

_common = options.several(
    click.argument("update_id", metavar="[ID]", required=False),
    options.cluster,
    options.target,
    options.as_json,
)
_reason = click.option("--reason", default="", help="Why, for whoever finds it so.")


@click.group()
def rollout() -> None:
    """Watch and steer the replacement of nodes.

    ID is an update's. It can be left out where the cluster has just one rollout under way.
    """


@rollout.command()
@options.flag("--all", "List every node, however many there are.")
@_common
def status(
    target: Target, update_id: str | None, cluster: str | None, as_json: bool, **flags: bool
) -> None:
    """Show each node's progress."""
    found = [_as_json(each) for each in _find(target, update_id, cluster)]
    lines = [x for each in found for x in (Line(), *report_lines(each, every_node=flags["all"]))]
    report(found[0] if update_id else found, lines[1:] or [Line("There is no rollout.")], as_json)


@rollout.command()
@_reason
@_common
def pause(
    target: Target, update_id: str | None, cluster: str | None, reason: str, as_json: bool
) -> None:
    """Take no more nodes, and give back those that wait for jobs."""
    _steer(target, update_id, cluster, as_json, lambda i: target.client.pause_rollout(i, reason))


@rollout.command()
@_common
def resume(target: Target, update_id: str | None, cluster: str | None, as_json: bool) -> None:
    """Go on after a pause or a halt, checking failed nodes again."""
    _steer(target, update_id, cluster, as_json, target.client.resume_rollout)


@rollout.command()
@_reason
@_common
def abort(
    target: Target, update_id: str | None, cluster: str | None, reason: str, as_json: bool
) -> None:
    """Leave the remaining nodes as they are, for good."""
    _steer(target, update_id, cluster, as_json, lambda i: target.client.abort_rollout(i, reason))


@rollout.command()
@_reason
@_common
def release(
    target: Target, update_id: str | None, cluster: str | None, reason: str, as_json: bool
) -> None:
    """Let the nodes that failed take jobs again, as they are."""
    _steer(target, update_id, cluster, as_json, lambda i: target.client.release_rollout(i, reason))


def _find(target: Target, update_id: str | None, cluster: str | None) -> list[RolloutReport]:
    if update_id:
        return [target.client.rollout(update_id)]
    return target.client.rollouts(target.named_or_only_cluster(cluster))


def _steer(
    target: Target,
    update_id: str | None,
    cluster: str | None,
    as_json: bool,
    order: Callable[[str], RolloutReport],
) -> None:
    found = _find(target, update_id, cluster)
    if len(found) != 1:
        ids = ", ".join(each.id for each in found)
        raise Refused("no_rollout", f"name one of {ids}" if ids else "there is no rollout")
    now, give_up = order(found[0].id), time.monotonic() + _PATIENCE
    while now.asked and time.monotonic() < give_up:
        time.sleep(0.1)
        now = target.client.rollout(now.id)
    report(shown := _as_json(now), report_lines(shown, every_node=False), as_json)


def _as_json(found: RolloutReport) -> Json:
    return found.model_dump(mode="json") | {"nodes": [n.model_dump() for n in found.nodes()]}
