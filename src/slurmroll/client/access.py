"""Who calls, and what they may do."""

import getpass
import os
import socket
from enum import StrEnum

from slurmroll.errors import Refused
from slurmroll.frozen import Frozen


class Scope(StrEnum):
    READ = "read"  # comes with `submit` and `operate`
    SUBMIT = "submit"
    OPERATE = "operate"
    REPORT = "report"  # a node's health and nothing else, since compute nodes hold it


_INCLUDED = {Scope.SUBMIT: (Scope.READ,), Scope.OPERATE: (Scope.READ, Scope.REPORT)}


class Grant(Frozen):
    """What a token allows. A caller who reaches Redis itself needs none."""

    name: str
    scopes: tuple[Scope, ...]
    clusters: tuple[str, ...] | None  # None: all, including those still to come

    def covers(self, cluster: str) -> bool:
        return self.clusters is None or cluster in self.clusters

    def allows(self, scope: Scope) -> bool:
        return any(scope in (own, *_INCLUDED.get(own, ())) for own in self.scopes)

    def check_scope(self, scope: Scope) -> None:
        if not self.allows(scope):
            raise Refused("forbidden", f"the token {self.name} lacks the scope {scope}")

    def check_cluster(self, cluster: str) -> None:
        if not self.covers(cluster):
            raise Refused("forbidden", f"the token {self.name} is not for the cluster {cluster}")


def local_caller() -> str:
    try:
        user = os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"
