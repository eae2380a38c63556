"""What needs no Redis and no cluster."""

from pathlib import Path

import click

from slurmroll import dialects
from slurmroll.errors import ExitCode, Refused
from slurmroll.findings import Finding, has_errors
from slurmroll.revision import Inputs
from slurmroll.site.model import Site
from slurmroll.updates.request import Request
from slurmroll_apps.cli import options
from slurmroll_apps.cli.configs import read_inputs
from slurmroll_apps.cli.output import Line, emit_json, report
from slurmroll_apps.cli.rendered import write_directories, write_files
from slurmroll_apps.cli.target import Target
from slurmroll_apps.cli.views.findings import counted, finding_lines, tally
from slurmroll_apps.cli.views.verdict import verdict_lines


@click.command()
@click.argument("config")
@options.side_inputs
@options.site
@options.as_json
def validate(config: str, site: Path | None, as_json: bool, **side_inputs: str | None) -> int:
    """Check a configuration, and report every finding at once.

    Exits 2 if any is an error.
    """
    found: list[Finding]
    try:
        found = dialects.validate(read_inputs(config, **side_inputs), Target(site).site)
    except Refused as refused:
        found = list(refused.findings)
    valid, findings = not has_errors(found), [finding.model_dump() for finding in found]
    summary = Line(
        f"{config} is {'valid' if valid else 'not valid'}: {tally(findings)}",
        "green" if valid else "bold red",
    )
    report({"valid": valid, "findings": findings}, [*finding_lines(findings), summary], as_json)
    return ExitCode.DONE if valid else ExitCode.REFUSED


@click.command()
@click.argument("config")
@click.option("--out", type=options.PATH, required=True, metavar="DIR", help="Where to write.")
@options.side_inputs
@options.site
@options.as_json
def render(
    config: str, out: Path, site: Path | None, as_json: bool, **side_inputs: str | None
) -> None:
    """Write the generated files as DIR/<host>/<absolute path>."""
    inputs = read_inputs(config, **side_inputs)
    settings = _site_for(inputs, site)
    revision = dialects.render(inputs, settings)
    files = list(write_files(out, revision, settings))
    directories = list(write_directories(out, revision))
    written = [file["written"] for file in files if file["written"]]
    findings = [finding.model_dump() for finding in revision.findings]
    mounts = [mount.model_dump() for mount in revision.mounts]
    lines = [
        *finding_lines(findings),
        *map(Line, written),
        Line(f"Wrote {counted(len(written), 'file')}.", "green"),
    ]
    daemons = [daemon.model_dump() for daemon in revision.daemons]
    made = {"files": files, "directories": directories, "daemons": daemons, "mounts": mounts}
    report(made | {"findings": findings}, lines, as_json)


@click.command()
@click.argument("old")
@click.argument("new")
@click.option(
    "--fleet",
    type=click.Choice(["running", "stopped"], case_sensitive=False),
    default="running",
    show_default=True,
    help="The compute fleet's status.",
)
@click.option("--facts", metavar="FILE", help="Ansible's facts, for two inventories.")
@options.site
@options.as_json
def diff(
    old: str, new: str, fleet: str, facts: str | None, site: Path | None, as_json: bool
) -> None:
    """Compare two configurations: ParallelCluster's by its update policies.

    Exits 0 whether the change is allowed or not.
    """
    sides = before, after = read_inputs(old, facts=facts), read_inputs(new, facts=facts)
    if before.dialect == after.dialect == "parallelcluster":
        verdict = dialects.diff(
            before.config, after.config, fleet_running=fleet == "running", site=Target(site).site
        )
        report(verdict.to_json(), verdict_lines(verdict), as_json)
        return
    if "parallelcluster" in (before.dialect, after.dialect):
        message = "a ParallelCluster configuration can only be compared with another"
        raise Refused("unsupported_input", message)
    from slurmroll.dialects.plain.changes import changes

    found = list(changes(*(dialects.render(side, _site_for(side, site)) for side in sides)))
    entries = [
        {"parameter": change.parameter, "requestedValue": change.new, "currentValue": change.old}
        for change in found
    ]
    summary = Line(f"{counted(len(found), 'change')}." if found else "No changes.", "green")
    report({"changeSet": entries}, [*(Line(str(change)) for change in found), summary], as_json)


@click.command()
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def schema() -> None:
    """Print the JSON Schema of a request."""
    emit_json(Request.model_json_schema())


def _site_for(inputs: Inputs, site: Path | None) -> Site:
    return Target(site).site or dialects.offline_site(inputs)
