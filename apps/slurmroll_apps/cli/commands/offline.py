"""What needs no Redis and no cluster."""

import posixpath
from pathlib import Path

import click

from slurmroll import dialects
from slurmroll.cluster.files import write_atomically
from slurmroll.errors import ExitCode, Refused
from slurmroll.findings import Finding, has_errors
from slurmroll.revision import ManagedFile
from slurmroll.site.model import Site
from slurmroll.updates.request import Request
from slurmroll_apps.cli import options
from slurmroll_apps.cli.configs import read_config, read_inputs
from slurmroll_apps.cli.output import Json, Line, emit_json, report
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
    revision = dialects.render(inputs, Target(site).site or Site(cluster="cluster"))
    files = [_write_under(out, file) for file in revision.files]
    findings = [finding.model_dump() for finding in revision.findings]
    mounts = [mount.model_dump() for mount in revision.mounts]
    lines = [
        *finding_lines(findings),
        *(Line(file["written"]) for file in files),
        Line(f"Wrote {counted(len(files), 'file')}.", "green"),
    ]
    report({"files": files, "mounts": mounts, "findings": findings}, lines, as_json)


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
@options.site
@options.as_json
def diff(old: str, new: str, fleet: str, site: Path | None, as_json: bool) -> None:
    """Compare two configurations by ParallelCluster's update policies.

    Exits 0 whether the change is allowed or not.
    """
    verdict = dialects.diff(
        read_config(old), read_config(new), fleet_running=fleet == "running", site=Target(site).site
    )
    report(verdict.to_json(), verdict_lines(verdict), as_json)


@click.command()
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def schema() -> None:
    """Print the JSON Schema of a request."""
    emit_json(Request.model_json_schema())


def _write_under(out: Path, file: ManagedFile) -> Json:
    # Resolved as text first, so that ".." in a site's folder cannot lead out of `out`.
    path = out / file.host / posixpath.normpath(file.path).lstrip("/")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, file.content.encode(), file.mode)
    except OSError as error:
        raise Refused("unwritable", f"cannot write {path}: {error.strerror}") from None
    return {"host": file.host, "path": file.path, "mode": f"{file.mode:04o}", "written": str(path)}
