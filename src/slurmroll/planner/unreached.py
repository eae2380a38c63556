"""What follows for an update from the hosts that it cannot reach."""

from collections.abc import Collection, Iterator, Mapping

from slurmroll.cluster import nodes as states
from slurmroll.cluster.hosts import Unseen
from slurmroll.cluster.interface import NodeState
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.planner.estate import grouped, responds
from slurmroll.slurm import hostlist

_CONSEQUENCES = {
    "host_unreachable": "this update needs it: see slurmroll doctor",
    "host_behind": "it is fenced, and catches up by itself when it is back",
    "host_not_reached": "it is left as it is",
}


def findings(
    unseen: Mapping[str, Unseen], needed: Collection[str], behind: Collection[str]
) -> Iterator[Finding]:
    def kind(name: str) -> str:
        if name in needed:
            return "host_unreachable"
        return "host_behind" if name in behind else "host_not_reached"

    for code in _CONSEQUENCES:
        names = (name for name in unseen if kind(name) == code)
        for hosts, reason in grouped(names, lambda name: unseen[name].reason).items():
            yield finding(code, hosts, reason)


def finding(code: str, hosts: str, reason: str) -> Finding:
    return Finding(
        level="error" if code == "host_unreachable" else "warning",
        code=code,
        message=f"{hosts} cannot be reached ({reason}); {_CONSEQUENCES[code]}",
    )


def running_backups(head: HeadNode, backups: Collection[str]) -> set[str]:
    """Left as it is, such a one could take over: with the old nodes, or beside the primary."""
    roles = head.cluster.hosts.controllers() if backups else {}
    return {name for name in backups if roles.get(name, "down") != "down"}


def of_new_munge_key(live: Mapping[str, NodeState], gets_it: Collection[str]) -> Iterator[Finding]:
    """Cloud, dynamic and extra nodes are never visited."""
    cut_off = [
        name
        for name, node in live.items()
        if name not in gets_it
        and not states.is_off(node)
        and (states.has_jobs(node) or (responds(node) and states.answers(node)))
    ]
    if cut_off:
        yield Finding(
            code="nodes_hold_munge_key",
            message=f"a new munge key would cut off {hostlist.fold(cut_off)}, which this "
            "configuration does not manage: first power them down, or set them DOWN",
        )
