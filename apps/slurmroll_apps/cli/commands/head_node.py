"""What runs on the head node itself."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from slurmroll.errors import ExitCode, Refused
from slurmroll.findings import Finding
from slurmroll.site.discovery import completed
from slurmroll_apps.cli import options
from slurmroll_apps.cli.output import Line, report
from slurmroll_apps.cli.target import DEFAULT_SITE_FILE, Target
from slurmroll_apps.cli.views.findings import checklist_lines


@click.command()
@click.option("--cluster", metavar="NAME", help="By default the stack's name, else ClusterName.")
@options.flag("--install", "Also write and start the systemd units, and a private Redis.")
@options.flag("--force", "Replace the site file if there is one.")
@options.target
@options.as_json
def init(target: Target, cluster: str | None, install: bool, force: bool, as_json: bool) -> int:
    """Inspect this head node, write its site file and check it.

    A URL given with --redis is written into the file, and --install then joins that Redis.
    --install keeps a site file that exists, and restarts only what is out of date.
    """
    url = target.url if target.given_url else None
    path = target.given_site or DEFAULT_SITE_FILE
    if install:
        return _install(path, cluster, url, force, as_json)
    _write_site_file(path, cluster, url, force)
    return _check(Target(path, url), as_json, Line(f"Wrote {path}.", "bold"))


def _write_site_file(path: Path, cluster: str | None, url: str | None, force: bool) -> None:
    from slurmroll.site.inspection import inspect_head_node
    from slurmroll.site.writing import write_site_file

    site = inspect_head_node(cluster).model_copy(update={"redis_url": url})
    with suppress(Refused):  # the check reports it, once there is a file to correct
        site = completed(site)
    write_site_file(path, site, overwrite=force)


def _install(path: Path, cluster: str | None, url: str | None, force: bool, as_json: bool) -> int:
    from slurmroll_apps.install import installation, machine, site_file

    machine.require_root_and_systemd()
    if writes := force or not path.exists():
        _write_site_file(path, cluster, site_file.chosen_redis(url), force)
    else:
        writes = site_file.keep_site_file(path, cluster, url)
    site = Target(path).required_site()
    done = list(installation.Installation(site, path).run())
    preface = Line(f"{'Wrote' if writes else 'Kept'} {path}.", "bold")
    return _check(Target(path, site.redis_url), as_json, preface, earlier=done)


@click.command()
@options.target
@options.as_json
def doctor(target: Target, as_json: bool) -> int:
    """Check this head node, its Redis and its worker.

    Exits 2 if any finding is an error, or 3 if the only one is that Redis is unreachable.
    """
    return _check(target, as_json)


@click.command()
@options.target
def worker(target: Target) -> None:
    """Run this head node's worker, in the foreground."""
    site, url = completed(target.required_site()), target.url
    from slurmroll_apps.worker import run_worker

    run_worker(site, url)


@click.command()
@options.site
@options.flag(
    "--routine", "For a timer: give a restarting worker its turn, and say only what is done."
)
@options.as_json
def recover(site: Path | None, routine: bool, as_json: bool) -> None:
    """Make the cluster safe after a crash, with no Redis or worker."""
    from slurmroll_workflows import recovery

    settings = Target(site).required_site()
    # Damaged files can defeat discovery, and then recovery is needed all the more.
    with suppress(Refused):
        settings = completed(settings)
    actions = recovery.recover(settings, routine=routine)
    report({"cluster": settings.cluster, "actions": actions}, map(Line, actions), as_json)


def _check(target: Target, as_json: bool, *preface: Line, earlier: Sequence[Finding] = ()) -> int:
    from slurmroll.site.checks import check_site

    site = target.required_site()
    assert target.site_file
    found = check_site(site, target.site_file, target.given_url)
    findings = [finding.model_dump() for finding in (*earlier, *found)]
    errors = {finding["code"] for finding in findings if finding["level"] == "error"}
    result = {"site_file": str(target.site_file), "cluster": site.cluster, "healthy": not errors}
    report(result | {"findings": findings}, [*preface, *checklist_lines(findings)], as_json)
    if errors == {"redis_unreachable"}:
        return ExitCode.UNREACHABLE
    return ExitCode.REFUSED if errors else ExitCode.DONE
