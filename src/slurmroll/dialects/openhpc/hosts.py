"""What each host runs, and the files and folders that its daemons need."""

from collections.abc import Iterator, Mapping

from slurmroll.dialects.openhpc.settings import is_configless
from slurmroll.dialects.openhpc.source import Source
from slurmroll.revision import (
    Address,
    Daemon,
    DaemonName,
    Hosts,
    ManagedDirectory,
    ManagedFile,
    Reach,
)
from slurmroll.slurm import hostlist

_OPTIONS_FILE = "/etc/sysconfig/slurmd"
_DEBIANS_OPTIONS_FILE = "/etc/default/slurmd"  # the only one that its own unit reads

Settings = Mapping[str, str]  # slurm.conf's, by lower-case key


def hosts_of(source: Source, settings: Settings) -> Hosts:
    everyone, head = set(source.hosts_with()), source.control_host
    named = [text.partition("(")[0] for text in settings.get("slurmctldhost", "").split("\n")]
    enabled = source.hosts_with("control")
    controllers = tuple(dict.fromkeys([head, *(name for name in named[1:] if name in enabled)]))
    if idle := set(enabled) - set(controllers):
        message = f"gives control to {hostlist.fold(idle)[:200]}, which no SlurmctldHost names"
        source.note(("enable",), "not_a_controller", message, "warning")
    login = everyone.intersection(source.login_hosts)
    # A login host's slurmd is there to fetch the configuration for the commands.
    compute = {*source.hosts_with("batch"), *(login if is_configless(source) else ())}
    addresses = dict(source.evaluated.addresses)
    if address := source.variables.slurm_control_host_address:
        addresses.setdefault(head, Address(host=address))
    return Hosts(
        controllers=controllers,
        compute=hostlist.fold(compute),
        login=hostlist.fold(login),
        database=hostlist.fold(source.hosts_with("database")),
        everyone=hostlist.fold(everyone),
        addresses={name: found for name, found in addresses.items() if name in everyone},
    )


def daemons(source: Source, hosts: Hosts) -> Iterator[Daemon]:
    places: dict[DaemonName, str] = {
        "munge": hosts.everyone,
        "slurmdbd": hosts.database,
        "slurmctld": ",".join(hosts.controllers),
        "slurmd": hosts.compute,
    }
    by_state: dict[tuple[bool, bool], set[str]] = {}
    for alike in source.evaluated.hosts:
        by_state.setdefault((alike.enabled, alike.started), set()).update(alike.names)
    for name, listed in places.items():
        for (enabled, started), names in sorted(by_state.items()):
            if host := hostlist.fold(names.intersection(hostlist.expand(listed))):
                yield Daemon(name=name, host=host, enabled=enabled, started=started)


def directories(
    source: Source, settings: Settings, hosts: Hosts, etc_dir: str
) -> Iterator[ManagedDirectory]:
    # munged refuses to start below a folder that a group may write.
    yield ManagedDirectory(host=hosts.everyone, path="/etc", cleared_bits=0o020)
    controllers = ",".join(hosts.controllers)
    wanted = [(controllers, settings.get("statesavelocation", ""))]
    if not source.is_old:
        spool = settings.get("slurmdspooldir", "/var/spool/slurmd")
        wanted += [(controllers, etc_dir), (hosts.compute, spool)]
    user = slurm_user(settings)
    for host, path in wanted:
        if host and path.startswith("/") and "%" not in path:  # slurmd fills in %n and %h itself
            yield ManagedDirectory(host=host, path=path, owner=user, group=user, mode=0o755)


def host_files(
    source: Source, settings: Settings, hosts: Hosts, *, on_debian: bool
) -> Iterator[ManagedFile]:
    paths = [_OPTIONS_FILE, _DEBIANS_OPTIONS_FILE] if on_debian else [_OPTIONS_FILE]
    for path in paths if is_configless(source) and hosts.compute else ():
        yield ManagedFile(
            host=hosts.compute,
            reach=Reach.LISTED,
            path=path,
            content=f"SLURMD_OPTIONS='--conf-server {_conf_servers(source, settings, hosts)}'\n",
            syntax="assignments",
            owner="root",
            group="root",
            enforced=True,
            owned_keys=("SLURMD_OPTIONS",),
            owned_option="--conf-server",
            read_by=("slurmd",),
        )
    log = settings.get("jobcomploc", "")
    if settings.get("jobcomptype") == "jobcomp/filetxt" and log.startswith("/"):
        yield ManagedFile(
            host=hosts.everyone,
            reach=Reach.LISTED,
            path=log,
            content="",
            syntax="opaque",
            owner=slurm_user(settings),
            group=slurm_user(settings),
            enforced=True,
            create_only=True,
        )


def slurm_user(settings: Settings) -> str:
    return settings.get("slurmuser", "root")


def _conf_servers(source: Source, settings: Settings, hosts: Hosts) -> str:
    primary = source.variables.slurm_control_host_address or hosts.head
    port = settings.get("slurmctldport", "6817").partition("-")[0]
    suffix = f":{port}" if port.isdecimal() and port != "6817" else ""
    return ",".join(server + suffix for server in (primary, *hosts.controllers[1:]))
