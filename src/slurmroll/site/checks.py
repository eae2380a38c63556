"""Whether this machine is as its site file says, and a worker could do its job here."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal

from slurmroll.cluster.interface import Cluster, Service
from slurmroll.errors import Refused, SlurmrollError
from slurmroll.findings import Finding, has_errors
from slurmroll.head_node import HeadNode
from slurmroll.site.discovery import ControllerHost, completed, controller_hosts, is_unconfigured
from slurmroll.site.host_checks import host_findings
from slurmroll.site.inspection import installed_parallelcluster
from slurmroll.site.model import Site
from slurmroll.site.writing import holds_password
from slurmroll.store import reading
from slurmroll.store.connection import connect, reaching, redis_url, without_password
from slurmroll.store.safety import redis_findings

OLDEST_SLURM = (22, 5)


def check_site(site: Site, site_file: Path, given_url: str | None = None) -> list[Finding]:
    """Every finding at once. A check that passes is one of level `info`."""
    findings = _run(partial(_site_file, site, site_file), partial(_directories, site))
    if site.simulator:
        findings.append(_ok("simulated", "the cluster is simulated, so no Slurm is needed"))
    else:
        findings += _machine(site)
    return findings + _run(partial(_redis, site, given_url))


def _machine(site: Site) -> list[Finding]:
    # With logins of its own, which neither rest on the worker's nor are left to it.
    own_logins = site.ssh.model_copy(update={"keep_open": 1})
    head = HeadNode.open(site.model_copy(update={"ssh": own_logins}))
    cluster = head.cluster
    findings = _run(partial(_slurm_files, site), partial(_identity, site))
    if _awaits_first_submission(site):
        message = f"there is no {site.slurm.conf} yet; a first submission brings the cluster up"
        return [*findings, _problem("not_configured", message, level="warning")]
    if not any(finding.code == "slurm_missing" for finding in findings):
        findings += _run(
            partial(_version, cluster),
            partial(_controller, cluster),
            partial(_rehearsal, site, cluster),
            partial(host_findings, head),
        )
    return findings + _run(
        partial(_service, "slurmctld", cluster.slurmctld),
        partial(_clustermgtd, site, cluster),
        partial(_parallelcluster, site, cluster),
    )


def _awaits_first_submission(site: Site) -> bool:
    return is_unconfigured(site) and site.slurm.etc_dir.is_dir()


def _run(*checks: Callable[[], Iterable[Finding]]) -> list[Finding]:
    """One that cannot go on keeps what it had found, and stops no other."""
    findings: list[Finding] = []
    for check in checks:
        try:
            for finding in check():
                findings.append(finding)
        except SlurmrollError as error:
            reasons = error.findings if isinstance(error, Refused) else ()
            findings += reasons or [Finding(code=error.code, message=error.message)]
        except OSError as error:
            message = f"cannot read {error.filename}: {error.strerror}; run as root"
            findings.append(Finding(code="unreadable", message=message))
    return findings


def _site_file(site: Site, path: Path) -> Iterator[Finding]:
    mode = path.stat().st_mode
    if mode & stat.S_IWOTH:
        message = f"anyone may edit {path}, which names what the worker runs: chmod o-w it"
        yield _problem("site_file_open", message)
    if mode & stat.S_IROTH and holds_password(site):
        yield _problem("site_file_open", f"anyone may read the password in {path}: chmod 600 it")


def _directories(site: Site) -> Iterator[Finding]:
    directories = {
        "state_dir": site.state_dir,
        "slurm.etc_dir": site.slurm.etc_dir,
        "parallelcluster.etc_dir": site.parallelcluster.etc_dir,
        **{f"write_roots[{index}]": root for index, root in enumerate(site.write_roots)},
    }
    problems = []
    for key, directory in directories.items():
        nearest = next(p for p in (directory, *directory.parents) if os.access(p, os.F_OK))
        if not nearest.is_dir():
            problems.append(_problem("not_writable", f"{nearest} is not a directory", key))
        elif not os.access(nearest, os.W_OK | os.X_OK):
            message = f"cannot write in {nearest}; run as root, as the worker does"
            problems.append(_problem("not_writable", message, key))
    yield from problems or [_ok("directories", "the state and etc directories are writable")]


def _slurm_files(site: Site) -> Iterator[Finding]:
    slurm = site.slurm
    needed = {
        "slurm.etc_dir": [] if _awaits_first_submission(site) else [slurm.conf],
        "slurm.bin_dir": [slurm.bin_dir / name for name in ("scontrol", "squeue", "scancel")],
        "slurm.sbin_dir": [slurm.sbin_dir / "slurmctld"],
    }
    for key, paths in needed.items():
        if lacking := [path.name for path in paths if not path.is_file()]:
            message = f"{paths[0].parent} has no {', '.join(lacking)}; name the folder that has"
            yield _problem("slurm_missing", message, key)


def _identity(site: Site) -> Iterator[Finding]:
    if not site.slurm.conf.is_file():
        return
    facts = completed(site).parallelcluster
    ours = ControllerHost(str(facts.head_hostname), facts.head_ip)
    hosts = controller_hosts(site.slurm.conf)
    if ours in hosts:
        yield _ok("head_node", f"the controller's host is {ours}")
    else:
        now = ", ".join(map(str, hosts)) or "none"
        message = (
            f"head_hostname and head_ip differ from SlurmctldHost ({now}), which the next update "
            "would rewrite; if that is not meant, remove both keys"
        )
        yield _problem("head_node_differs", message, "parallelcluster", "warning")


def _version(cluster: Cluster) -> Iterator[Finding]:
    version = cluster.slurm.installed_version()
    name = "Slurm {}.{:02}".format(*version)
    if version < OLDEST_SLURM:
        message = "{} is older than {}.{:02}, the oldest supported".format(name, *OLDEST_SLURM)
        yield _problem("slurm_too_old", message, level="warning")
    else:
        yield _ok("slurm_version", f"{name} is installed")


def _controller(cluster: Cluster) -> Iterator[Finding]:
    if not cluster.slurm.ping():
        message = "slurmctld does not answer; `scontrol ping` and its log show why"
        yield _problem("controller_down", message)
    elif cluster.slurm.live_config().matches_disk:
        yield _ok("controller", "slurmctld answers, and runs the files on disk")
    else:
        message = "slurmctld does not run the files on disk, so the next update also loads those"
        yield _problem("controller_stale", message, level="warning")


def _rehearsal(site: Site, cluster: Cluster) -> Iterator[Finding]:
    if not site.rehearsal:
        message = "is off, so a bad setting is found only when the live slurmctld fails on it"
        yield _problem("rehearsal_off", message, "rehearsal", "warning")
        return
    rehearsal = cluster.rehearse({})
    yield from rehearsal.findings
    if rehearsal.complete and not has_errors(rehearsal.findings):
        yield _ok("rehearsal", "a scratch slurmctld loads the files, in namespaces of its own")


def _service(daemon: str, service: Service) -> Iterator[Finding]:
    key = f"services.{daemon}"
    try:
        state = service.status().state
    except SlurmrollError as error:
        message = f"{error.message}; check its manager, name and url"
        yield _problem("service_unknown", message, key)
        return
    if state == "running":
        yield _ok("service", f"{daemon} runs under its manager")
    else:
        message = f"its manager reports {daemon} as {state}; start it there, unless that is meant"
        yield _problem("service_not_running", message, key, "warning")


def _clustermgtd(site: Site, cluster: Cluster) -> Iterator[Finding]:
    if cluster.clustermgtd:
        yield from _service("clustermgtd", cluster.clustermgtd)
    elif site.heartbeat_file.exists():
        message = (
            f"is not set, yet there is a heartbeat in {site.heartbeat_file}; set it, or "
            "clustermgtd keeps running through updates and never learns of new queues"
        )
        yield _problem("clustermgtd_not_set", message, "services.clustermgtd")
    else:
        yield _ok("service", "the cluster has no clustermgtd")


def _parallelcluster(site: Site, cluster: Cluster) -> Iterator[Finding]:
    settings = site.parallelcluster
    installed = installed_parallelcluster(settings)
    if installed and installed.split(".")[:2] != settings.version.split(".")[:2]:
        message = f"is {settings.version}, and {installed} is installed; set that"
        yield _problem("version_differs", message, "parallelcluster.version", "warning")
    yield _ok("fleet", f"the compute fleet counts as {cluster.fleet.status()}")


def _redis(site: Site, given_url: str | None) -> Iterator[Finding]:
    try:
        url = redis_url(given_url, site.redis_url)
    except Refused as error:
        is_unset = error.code == "no_redis_url"  # which `plan --local` can do without
        yield _problem(error.code, error.message, level="warning" if is_unset else "error")
        return
    findings = redis_findings(url, real_cluster=site.simulator is None)
    yield from (_ok("redis", f"Redis answers at {without_password(url)}"), *findings)
    with reaching(url), connect(url) as redis:
        is_online = reading.live(redis, site.cluster)["worker"] == "online"
    if is_online:
        yield _ok("worker", f"the worker of {site.cluster} is online")
    else:
        message = f"the worker of {site.cluster} is not running; start it with: slurmroll worker"
        yield _problem("worker_away", message, level="warning")


def _ok(code: str, message: str) -> Finding:
    return Finding(level="info", code=code, message=message)


def _problem(
    code: str, message: str, key: str | None = None, level: Literal["error", "warning"] = "error"
) -> Finding:
    return Finding(level=level, code=code, message=message, path=key)
