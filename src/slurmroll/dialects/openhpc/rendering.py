"""From an evaluated inventory to findings, and to a revision if none of them is an error."""

import posixpath
from collections.abc import Iterator, Mapping

from slurmroll.dialects.openhpc import checks, hosts, settings
from slurmroll.dialects.openhpc.facts import read_facts
from slurmroll.dialects.openhpc.hardware import lack, lacking_facts
from slurmroll.dialects.openhpc.lines import merged, pairs
from slurmroll.dialects.openhpc.nodes import Layout, Placed
from slurmroll.dialects.openhpc.source import Source
from slurmroll.dialects.plain.checks import conf_faults
from slurmroll.errors import Refused
from slurmroll.findings import Finding, has_errors
from slurmroll.revision import (
    Distribution,
    Hosts,
    Inputs,
    ManagedFile,
    MungeKey,
    Origin,
    Reach,
    Revision,
)
from slurmroll.site.model import Site
from slurmroll.slurm import conf

_HEADER = "# Written by slurmroll from an Ansible inventory. Make changes there."


def validate(inputs: Inputs, site: Site | None) -> list[Finding]:
    try:
        return list(_render(inputs, site, needs_facts=inputs.facts is not None).findings)
    except Refused as refused:
        return list(refused.findings)


def render(inputs: Inputs, site: Site) -> Revision:
    return _render(inputs, site, needs_facts=True)


def _render(inputs: Inputs, site: Site | None, *, needs_facts: bool) -> Revision:
    source, facts = Source(inputs.config), read_facts(inputs.facts)
    checks.check(source)
    for path, group in lacking_facts(source, facts) if needs_facts else ():
        source.note(path, "facts_missing", f"{lack(source, group)}; pass them with --facts")
    etc_dir, layout = _etc_dir(source, site), Layout(source, facts, on_debian=inputs.on_debian)
    _stop_at_errors(source)
    contents = _contents(source, layout)
    texts = {name: "\n".join([_HEADER, *lines, ""]) for name, lines in contents.items()}
    templates = {str(name): text for name, text in source.evaluated.templates.items()}
    texts |= {name: text for name, text in templates.items() if name in texts}
    origins = tuple(
        Origin(path=f"{etc_dir}/{name}", line=number, location=source.locate(path))
        for name, lines in contents.items()
        for number, path in enumerate(lines.values(), 2)
        if path and name not in templates
    )
    values = _checked(source, f"{etc_dir}/slurm.conf", texts["slurm.conf"], origins)
    members = hosts.hosts_of(source, values)
    _stop_at_errors(source)
    key = source.variables.munge_key_b64 or source.variables.munge_key
    files = _conf_files(texts, etc_dir, members, hosts.slurm_user(values))
    return Revision(
        files=(*files, *hosts.host_files(source, values, members, on_debian=inputs.on_debian)),
        hosts=members,
        distribution=_distribution(source, site),
        directories=tuple(hosts.directories(source, values, members, etc_dir)),
        munge_key=MungeKey(host=members.everyone, secret=key or None),
        daemons=tuple(hosts.daemons(source, members)),
        commit=source.evaluated.commit,
        origins=origins,
        findings=tuple(dict.fromkeys(source.findings)),
    )


def _contents(source: Source, layout: Layout) -> dict[str, Placed]:
    overridden = {key.lower(): key for key in settings.overrides(source)}
    slurm: Placed = {}
    for key, value in settings.slurm_settings(source, layout.gres_types).items():
        at = ("config", overridden[key.lower()]) if key.lower() in overridden else None
        # Slurm wants a line for each controller.
        for item in value.split(",") if key.lower() == "slurmctldhost" else [value]:
            slurm |= dict.fromkeys(pairs({key: item}), at)
    contents: dict[str, Placed] = {
        "slurm.conf": slurm | layout.slurm,
        "gres.conf": layout.gres,
        "cgroup.conf": dict.fromkeys(pairs(settings.cgroup_settings(source)), ("cgroup_config",)),
    }
    if mpi := merged(source.variables.mpi_config):
        contents["mpi.conf"] = dict.fromkeys(pairs(mpi), ("mpi_config",))
    if source.hosts_with("database"):
        contents["slurmdbd.conf"] = dict.fromkeys(pairs(settings.slurmdbd_settings(source)))
    return contents


def _checked(
    source: Source, path: str, text: str, origins: tuple[Origin, ...]
) -> Mapping[str, str]:
    """The settings of this slurm.conf. Its faults are noted at the variables behind them."""
    try:
        loaded = conf.load(path, lambda wanted: text if wanted == path else "")
        faults, values = list(conf_faults(loaded, complete=len(loaded.paths) == 1)), loaded.settings
    except Refused as refused:
        faults, values = list(refused.findings), {}
    places = {origin.line: dict(origin.location) for origin in origins if origin.path == path}
    source.findings += (fault.model_copy(update=places.get(fault.line or 0)) for fault in faults)
    return values


def _conf_files(
    texts: Mapping[str, str], etc_dir: str, members: Hosts, slurm_user: str
) -> Iterator[ManagedFile]:
    for name, text in texts.items():
        for_slurmdbd = name == "slurmdbd.conf"
        private = {"gres.conf": slurm_user, "slurmdbd.conf": "slurm"}.get(name)
        yield ManagedFile(
            host=members.database if for_slurmdbd else members.everyone,
            reach=Reach.LISTED if for_slurmdbd else Reach.DISTRIBUTED,
            path=f"{etc_dir}/{name}",
            content=text,
            syntax="slurm",
            owner=private or "root",
            group=private or "root",
            mode=0o600 if private else 0o644,
            enforced=True,
            read_by=("slurmdbd",) if for_slurmdbd else ("slurmctld", "slurmd"),
        )


def _etc_dir(source: Source, site: Site | None) -> str:
    given = source.variables.slurm_conf_path
    stated = str(site.slurm.etc_dir) if site and "etc_dir" in site.slurm.model_fields_set else None
    folder, name = posixpath.split(
        posixpath.normpath(given or f"{stated or '/etc/slurm'}/slurm.conf")
    )
    if name != "slurm.conf":
        source.note(("slurm_conf_path",), "bad_value", "must end in /slurm.conf")
    elif stated not in (None, folder):
        message = f"is not in {stated}, which the site file gives as slurm.etc_dir"
        source.note(("slurm_conf_path",), "bad_value", message)
    return folder


def _distribution(source: Source, site: Site | None) -> Distribution:
    if settings.is_configless(source):
        return "configless"
    return "shared" if site and site.distribution == "shared" else "ssh"


def _stop_at_errors(source: Source) -> None:
    if has_errors(source.findings):
        raise Refused.because(dict.fromkeys(source.findings))
