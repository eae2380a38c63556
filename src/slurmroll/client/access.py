"""Who calls, and what they may do."""

import getpass
import os
import socket
from enum import StrEnum

from slurmroll.errors import Refused
from slurmroll.frozen import Frozen


class Scope(StrEnum):
    READ = "read"  # comes with each of the others
    SUBMIT = "submit"
    OPERATE = "operate"
    REPORT = "report"  # a node's health, and nothing else of what `operate` allows


class Grant(Frozen):
    """What a token allows. A caller who reaches Redis itself needs none."""

    name: str
    scopes: tuple[Scope, ...]
    clusters: tuple[str, ...] | None  # None: all, including those still to come

    def covers(self, cluster: str) -> bool:
        return self.clusters is None or cluster in self.clusters

    def allows(self, scope: Scope) -> bool:
        if scope is Scope.REPORT and Scope.OPERATE in self.scopes:
            return True
        return scope is Scope.READ or scope in self.scopes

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
