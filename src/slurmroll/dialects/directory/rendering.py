"""From a directory to findings, and to a revision if none of them is an error."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping

from slurmroll import dialects
from slurmroll.dialects.directory.hosts import hosts_of
from slurmroll.dialects.directory.source import Source
from slurmroll.dialects.plain.checks import conf_faults
from slurmroll.documents.directory import MUNGE_KEY, check_directory
from slurmroll.errors import Refused
from slurmroll.findings import Finding, has_errors
from slurmroll.revision import (
    Daemon,
    DaemonName,
    Distribution,
    Hosts,
    Inputs,
    ManagedFile,
    MungeKey,
    Reach,
    Revision,
)
from slurmroll.sealing import TOKEN
from slurmroll.site.model import Site
from slurmroll.slurm import hostlist
from slurmroll.slurm.conf import SlurmConf, interpret

Readers = Mapping[str, tuple[DaemonName, ...]]

_BOTH: tuple[DaemonName, ...] = ("slurmctld", "slurmd")
_KEYED_FILES: Readers = {
    "gres.conf": _BOTH,
    "cgroup.conf": _BOTH,
    "topology.conf": _BOTH,
    "mpi.conf": _BOTH,
    "acct_gather.conf": _BOTH,
    "helpers.conf": _BOTH,
    "job_container.conf": ("slurmd",),
    "oci.conf": ("slurmd",),
    "burst_buffer.conf": ("slurmctld",),
}
_OTHER_FILES: Readers = {
    "plugstack.conf": ("slurmd",),
    "topology.yaml": _BOTH,
    "namespace.yaml": ("slurmd",),
    "resources.yaml": ("slurmctld",),
}
_DATABASE_PASSWORD = re.compile(r"(?i)\bStoragePass\s*=")


def validate(inputs: Inputs, site: Site | None) -> list[Finding]:
    try:
        return list(render(inputs, site or dialects.offline_site(inputs)).findings)
    except Refused as refused:
        return list(refused.findings)


def render(inputs: Inputs, site: Site) -> Revision:
    source = Source(inputs, site)
    check_directory(source.directory)
    lines, paths = source.lines("slurm.conf")
    complete = not source.unseen and not source.findings
    keyed = dict.fromkeys(paths, _BOTH)
    for name in _KEYED_FILES.keys() & source.directory.files.keys():
        keyed = dict.fromkeys(source.lines(name)[1], _KEYED_FILES[name]) | keyed
    try:
        conf = interpret(lines, paths)
        source.findings += conf_faults(conf, complete=complete)
        has_slurmdbd = "slurmdbd.conf" in source.directory.files
        slurmdbd = interpret(*source.lines("slurmdbd.conf")) if has_slurmdbd else None
        hosts = hosts_of(conf, slurmdbd.settings if slurmdbd else None)
        source.findings += _distribution_faults(conf, site.distribution, complete)
    except Refused as refused:
        source.findings += refused.findings
    source.findings += _text_faults(source, {*keyed, source.path("slurmdbd.conf")})
    source.findings += map(_unseen, source.unseen)
    findings = sorted(source.located(), key=lambda found: (found.file or "", found.line or 0))
    if has_errors(findings):
        raise Refused.because(findings)
    assert site.distribution is not None
    return Revision(
        files=tuple(_files(source, hosts, keyed, conf, slurmdbd)),
        hosts=hosts,
        distribution=site.distribution,
        munge_key=_munge_key(source, conf, hosts, site.distribution),
        daemons=tuple(_daemons(conf, hosts)),
        commit=source.directory.commit,
        findings=tuple(findings),
    )


def _files(
    source: Source, hosts: Hosts, keyed: Readers, conf: SlurmConf, slurmdbd: SlurmConf | None
) -> Iterator[ManagedFile]:
    directory = source.directory
    executable, latin1 = set(directory.executable), set(directory.latin1)
    for name, text in sorted(directory.files.items()):
        if name == MUNGE_KEY:
            continue
        path = source.path(name)
        file = ManagedFile(
            host=hosts.everyone,
            reach=Reach.DISTRIBUTED,
            path=path,
            content=text,
            encoding="latin-1" if name in latin1 else "utf-8",
            syntax="slurm" if path in keyed else "opaque",
            verbatim=True,
            mode=0o755 if name in executable else 0o644,
            read_by=keyed.get(path) or _OTHER_FILES.get(name, ()),
        )
        if slurmdbd and path in slurmdbd.paths and path not in keyed:
            file = _private(file, slurmdbd, hosts.database)
            yield file.model_copy(update={"syntax": "slurm", "read_by": ("slurmdbd",)})
        elif name == "acct_gather.conf" and TOKEN.search(text):  # only the daemons read it
            yield _private(file, conf, hosts.everyone).model_copy(update={"reach": file.reach})
        elif path in keyed or not (TOKEN.fullmatch(text) or _DATABASE_PASSWORD.search(text)):
            yield file
        elif posixpath.basename(name) in ("slurm.key", "slurm.jwks"):
            yield _private(file, conf, hosts.everyone)
        else:  # such as the key that signs tokens, which no node may have
            servers = {*hosts.controllers, *hostlist.expand(hosts.database)}
            yield _private(file, conf, hostlist.fold(servers))


def _private(file: ManagedFile, conf: SlurmConf, host: str) -> ManagedFile:
    owner, mode = conf.settings.get("slurmuser", "root"), file.mode & 0o700
    return file.model_copy(
        update={"host": host, "reach": Reach.LISTED, "owner": owner, "mode": mode}
    )


def _uses_munge(conf: SlurmConf) -> bool:
    return conf.settings.get("authtype", "munge").lower().endswith("munge")


def _munge_key(
    source: Source, conf: SlurmConf, hosts: Hosts, distribution: Distribution
) -> MungeKey | None:
    given = source.directory.files.get(MUNGE_KEY)
    # Where files travel without SSH, so must the key.
    if given or (distribution == "ssh" and _uses_munge(conf)):
        return MungeKey(host=hosts.everyone, secret=given)
    return None


def _daemons(conf: SlurmConf, hosts: Hosts) -> Iterator[Daemon]:
    places: dict[DaemonName, str] = {
        "munge": hosts.everyone if _uses_munge(conf) else "",
        "slurmdbd": hosts.database,
        "slurmctld": ",".join(hosts.controllers),
        "slurmd": hosts.compute,
    }
    return (Daemon(name=name, host=host) for name, host in places.items() if host)


def _distribution_faults(
    conf: SlurmConf, distribution: Distribution | None, complete: bool
) -> Iterator[Finding]:
    if distribution is None:
        message = (
            "the site file must say how files reach nodes: distribution: shared, configless or ssh"
        )
        yield Finding(code="no_distribution", message=message)
    serves = "enable_configless" in conf.settings.get("slurmctldparameters", "").lower()
    if distribution == "configless" and complete and not serves:
        message = "the site's nodes are configless, so SlurmctldParameters needs enable_configless"
        yield Finding(file=conf.paths[0], code="not_configless", message=message)


def _text_faults(source: Source, keyed: Collection[str]) -> Iterator[Finding]:
    """Files go as they are, so what an editor did to them reaches Slurm."""
    for path, text in source.texts.items():
        if path in keyed and text.startswith(("\ufeff", "\xef\xbb\xbf", "\xff\xfe", "\xfe\xff")):
            message = (
                "begins with a byte order mark, which Slurm cannot read; save it as plain UTF-8"
            )
            yield Finding(file=path, line=1, code="unreadable", message=message)
        if path in keyed and (lone := re.search(r"\r[ \t]*+[^\r\n]", text)):
            message = "has a line that ends in CR alone, which Slurm joins to the next; use LF"
            line = text.count("\n", 0, lone.start()) + 1
            yield Finding(file=path, line=line, code="unreadable", message=message)
        if path == source.path("slurmdbd.conf") and not text.strip():
            message = "is empty, and slurmdbd cannot start with it; fill it in or leave it out"
            yield Finding(file=path, code="missing_key", message=message)
        if re.match(r"#![^\n]*\r\n", text) and path not in keyed:
            message = "has Windows line ends, so it cannot run; save it with Unix ones"
            yield Finding(file=path, line=1, code="unreadable", message=message)


def _unseen(path: str) -> Finding:
    message = "is included from outside the directory, so it is neither checked here nor managed"
    return Finding(level="warning", file=path, code="outside_include", message=message)
