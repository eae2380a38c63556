"""Whether SSH reaches the other hosts, and they get their files as the site file says."""

import os
from collections.abc import Iterator, Mapping

from slurmroll.cluster.hosts import Seen, Unseen, Visit
from slurmroll.cluster.interface import content_of
from slurmroll.cluster.ssh.transport import can_share
from slurmroll.dialects.directory.hosts import hosts_of
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.planner.estate import grouped
from slurmroll.revision import Distribution, Hosts
from slurmroll.slurm import conf, hostlist

_SAMPLE = 3  # of the nodes, where most updates need no SSH
_FETCHED = "/run/slurm/conf/slurm.conf"  # by a configless slurmd


def host_findings(head: HeadNode) -> Iterator[Finding]:
    """It only looks. Nodes that ParallelCluster launches are never reached."""
    if not (managed := _managed(head)):
        return
    roster, distribution = managed
    nodes = hostlist.expand(roster.compute)
    passed_over = nodes[_SAMPLE:] if distribution != "ssh" else ()
    names = set(hostlist.expand(roster.everyone)).difference(passed_over, [roster.head])
    if not names:
        return
    path = str(head.site.slurm.conf)
    text = head.read(path) or ""
    visit = Visit(files=[path], entries=[_FETCHED], daemons=["slurmd"])
    results = head.cluster.hosts.visit(roster, dict.fromkeys(names, visit), [text])
    seen = {name: found for name, found in results.items() if isinstance(found, Seen)}
    unseen = {name: found for name, found in results.items() if isinstance(found, Unseen)}
    yield from _of_unseen(unseen, distribution)
    if seen:
        yield Finding(level="info", code="ssh", message=f"SSH reaches {hostlist.fold(seen)}")
        yield from _of_connections(head)
    if distribution == "shared":
        if others := [name for name in seen if content_of(seen[name].files[path]) != text]:
            yield _not_so(f"is shared, and {path} differs on {hostlist.fold(others)}")
    elif distribution == "configless":
        running = (name for name in seen if seen[name].daemons["slurmd"].state == "running")
        if others := [name for name in running if not seen[name].entries[_FETCHED]]:
            yield _not_so(f"is configless, and slurmd fetches no files on {hostlist.fold(others)}")


def _managed(head: HeadNode) -> tuple[Hosts, Distribution] | None:
    site, live = head.site, head.journal.current()
    if live and live.number:
        return (live.revision.hosts, live.revision.distribution) if live.revision.hosts else None
    if site.services.clustermgtd or not site.distribution:
        return None
    return hosts_of(conf.load(str(site.slurm.conf), head.read), None), site.distribution


def _of_unseen(unseen: Mapping[str, Unseen], distribution: Distribution) -> Iterator[Finding]:
    refusing = {name for name in unseen if unseen[name].refused}
    is_needed = distribution == "ssh"

    def reason(name: str) -> str:
        return unseen[name].reason.replace(name, "HOST")

    for hosts, why in grouped(refusing, reason).items():
        needs = "every update that changes its files" if is_needed else "a restart of its daemons"
        message = f"SSH to {hosts} fails ({why}); {needs} is refused until it works"
        yield Finding(
            level="error" if is_needed else "warning", code="ssh_refused", message=message
        )
    for hosts, why in grouped(unseen.keys() - refusing, reason).items():
        message = f"{hosts} does not answer over SSH ({why})"
        yield Finding(level="warning", code="host_down", message=message)


def _of_connections(head: HeadNode) -> Iterator[Finding]:
    if os.environ.get("SSH_AUTH_SOCK"):
        message = (
            "SSH may have used this shell's agent, which the worker lacks; "
            "check again with: env -u SSH_AUTH_SOCK slurmroll doctor"
        )
        yield Finding(level="warning", code="ssh_agent", message=message)
    if not can_share(head.site.state_dir):
        message = "is too long a path for SSH's sockets, so every visit to a host logs in anew"
        yield Finding(level="warning", code="ssh_not_shared", message=message, path="state_dir")


def _not_so(message: str) -> Finding:
    message += "; updates would not reach it, so set ssh"
    return Finding(code="distribution_differs", message=message, path="distribution")
