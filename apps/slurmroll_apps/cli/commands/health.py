"""Reports on nodes' health, and what was done about them."""

from pathlib import Path
from typing import Literal

import click

from slurmroll_apps.cli import options
from slurmroll_apps.cli.output import Line, report
from slurmroll_apps.cli.target import Target
from slurmroll_apps.cli.views.health import health_lines, summary_lines, verdict_lines

_common = options.several(options.cluster, options.target, options.as_json)
_waiting = options.seconds("How long to wait for the worker. By default 30.", 30)
_report_file = options.several(
    click.argument("file", metavar="FILE", callback=lambda _context, _argument, name: _path(name)),
    click.option("--node", metavar="NAME", help="Slurm's name, in place of the report's."),
    click.option("--source", metavar="NAME", help="Who found it. By default the format's name."),
)


@click.group()
def health() -> None:
    """Report faulty nodes, and see what was done about them."""


@health.command()
@_report_file
@options.site
@options.as_json
def classify(
    file: Path, node: str | None, source: str | None, site: Path | None, as_json: bool
) -> None:
    """Say what a report means. Offline.

    FILE, or - for standard input, holds an Ascend report, DCGM's JSON, log lines with Xids,
    an NVSentinel event or a generic report. Exits 0 whether the node is healthy or not.
    """
    from slurmroll.documents import read_document
    from slurmroll.health import formats
    from slurmroll.health.settings import ACTIONS, HealthSettings

    loaded = Target(site).site
    settings, document = loaded.health if loaded else HealthSettings(), read_document(file)
    verdict = formats.classify(document.text, name=document.name, node=node, source=source)
    verdict = formats.xid.remapped(verdict, settings.xids)
    actions = [settings.rule_for(finding).action for finding in verdict.findings]
    shown = verdict.summary() | {"action": max(actions, key=ACTIONS.index, default="ignore")}
    report(shown, verdict_lines(shown), as_json)


@health.command("report")
@_report_file
@options.seconds("How long to wait for the worker to read it. By default 3.", 3)
@_common
def send(
    target: Target,
    file: Path,
    node: str | None,
    source: str | None,
    timeout: float,
    cluster: str | None,
    as_json: bool,
) -> None:
    """Send a report to the cluster's worker.

    FILE is as for classify. Exits 0 once the report is stored, even if the worker is away.
    """
    name = target.named_or_only_cluster(cluster)
    receipt = target.client.report_health(
        file, cluster=name, node=node, source=source, timeout=timeout
    )
    then = f"See: slurmroll health list {receipt.node} --cluster {name}"
    lines = [
        Line(f"Report {receipt.id}: {receipt.node} is {receipt.state}."),
        Line(then if receipt.read else f"The worker has yet to read it. {then}", "dim"),
    ]
    report(receipt.model_dump(mode="json"), lines, as_json)


@health.command("list")
@click.argument("nodes", required=False, metavar="[NODES]")
@_common
def list_(target: Target, nodes: str | None, cluster: str | None, as_json: bool) -> None:
    """Show each node, its findings and what was done.

    NODES is a host list, whose histories are then shown in full.
    """
    found = target.client.health(target.named_or_only_cluster(cluster), nodes)
    shown = found.model_dump(mode="json")
    report(shown, health_lines(shown, in_full=nodes is not None), as_json)


@health.command()
@click.argument("nodes", metavar="NODES")
@_waiting
@_common
def release(target: Target, nodes: str, timeout: float, cluster: str | None, as_json: bool) -> None:
    """Give nodes back, forgetting their findings and failures.

    NODES is a host list. A new report of a fault takes them out again.
    """
    found = target.client.release_nodes(target.named_or_only_cluster(cluster), nodes, timeout)
    shown = found.model_dump(mode="json")
    report(shown, health_lines(shown, in_full=False), as_json)


@health.command("reset-breaker")
@click.option(
    "--backlog",
    type=click.Choice(["drop", "replay"]),
    help="drop: the waiting reports were false. replay: repair all those nodes.",
)
@_waiting
@_common
def reset_breaker(
    target: Target,
    backlog: Literal["drop", "replay"] | None,
    timeout: float,
    cluster: str | None,
    as_json: bool,
) -> None:
    """Let repairs go on after the breaker has tripped."""
    name = target.named_or_only_cluster(cluster)
    shown = target.client.reset_breaker(name, backlog, timeout).model_dump(mode="json")
    report(shown, summary_lines(name, shown), as_json)


def _path(name: str) -> Path:
    return Path("/dev/stdin" if name == "-" else name)
