"""Accounting, through whichever slurmdbd the files on disk lead to."""

import socket
from collections.abc import Sequence
from dataclasses import replace

from slurmroll.cluster import database as login
from slurmroll.cluster.accounting import DEFAULT_ACCOUNT, Entry, uses_slurmdbd, wanted_entries
from slurmroll.cluster.clients import Clients
from slurmroll.cluster.interface import Files
from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import Database, Endpoint
from slurmroll.site.model import Site

_QUICK = 5


class RealAccounting:
    def __init__(self, site: Site, clients: Clients, files: Files) -> None:
        self._site = site
        self._clients = clients
        self._files = files

    def check_login(self, database: Database, password: str) -> None:
        login.check_login(database, password)

    def check_reachable(self, slurmdbd: Endpoint) -> None:
        try:
            socket.create_connection((slurmdbd.host, slurmdbd.port), _QUICK).close()
        except (OSError, UnicodeError) as error:
            message = f"cannot reach slurmdbd at {slurmdbd.host}:{slurmdbd.port}: {error}"
            raise PassingFault("slurmdbd_unreachable", message) from None

    def answers(self) -> bool:
        try:
            self._show("clusters", "format=cluster", timeout=_QUICK)
        except Fault:
            return False
        return True

    def unregistered(self) -> Sequence[str]:
        return [str(entry) for entry in self._missing()]

    def register(self) -> None:
        self.forget_cluster_id()
        said = []
        for entry in self._missing():
            added = self._clients.sacctmgr("--immediate", "add", *self._description(entry))
            said.append(added.output)
        # Its status says little: it also fails if slurmctld has just added the cluster itself.
        if missing := self.unregistered():
            message = f"slurmdbd did not take the {', the '.join(missing)}"
            raise Fault("registration_failed", message, output="\n".join(said))

    def forget_cluster_id(self) -> None:
        """From 24.11 slurmctld exits unless the id that it saved is the database's.

        With the name alone it takes the database's id, and still refuses another cluster's state.
        """
        if directory := self._clients.live_setting("statesavelocation"):
            path = f"{directory}/clustername"
            if (saved := self._files.read(path)) and "|" in saved.content:
                self._files.write(path, replace(saved, content=saved.content.partition("|")[0]))

    def _missing(self) -> list[Entry]:
        cluster = self._cluster()
        # A registered cluster always has an association: that of its root account.
        rows = self._show("associations", f"cluster={cluster}", "format=account,user")
        known = {Entry("cluster", cluster)} if rows else set()
        for account, _, user in (row.partition("|") for row in rows):
            known |= {Entry("account", account), Entry("administrator", user)}
        slurm_user = self._clients.live_setting("slurmuser") or "root"
        wanted = wanted_entries(self._site, self._files, cluster, slurm_user)
        return [entry for entry in wanted if Entry(entry.kind, entry.name.lower()) not in known]

    def _description(self, entry: Entry) -> list[str]:
        if entry.kind == "cluster":
            return ["cluster", f"name={entry.name}"]
        words = [f"name={entry.name}", f"cluster={self._cluster()}"]
        if entry.kind == "account":
            return ["account", *words]
        return ["user", *words, f"account={DEFAULT_ACCOUNT}", "adminlevel=Admin"]

    def _cluster(self) -> str:
        return (self._clients.live_setting("clustername") or "").lower()

    def _show(self, *what: str, timeout: float | None = None) -> list[str]:
        if not uses_slurmdbd(self._clients.live_setting("accountingstoragetype")):
            raise PassingFault("slurmdbd_unreachable", f"{self._site.slurm.conf} names no slurmdbd")
        result = self._clients.sacctmgr("--noheader", "--parsable2", "show", *what, timeout=timeout)
        if not result.ok:
            raise result.fault(PassingFault, "slurmdbd_unreachable")
        return result.stdout.lower().splitlines()
