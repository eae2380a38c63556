"""The Hosts interface on a real cluster."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from slurmroll import revision
from slurmroll.cluster.clients import Clients
from slurmroll.cluster.commands import Runner
from slurmroll.cluster.hosts import Role, Seen, Unseen, Visit
from slurmroll.cluster.ssh.script import Scripts
from slurmroll.cluster.ssh.transport import Transport, why_unseen
from slurmroll.errors import Fault, PassingFault
from slurmroll.site.discovery import ControllerHost, controller_hosts
from slurmroll.site.model import Site

_BY_NAME = revision.Address()


class RealHosts:
    def __init__(self, site: Site, runner: Runner, clients: Clients) -> None:
        self._site = site
        self._transport = Transport(site, runner)
        self._clients = clients

    def visit(
        self, roster: revision.Hosts, visits: Mapping[str, Visit], known: Collection[str] = ()
    ) -> Mapping[str, Seen | Unseen]:
        scripts, transport = Scripts(self._site, known), self._transport
        remote = {n: roster.addresses.get(n, _BY_NAME) for n in visits if n != roster.head}
        sockets = transport.sockets(remote) if remote else {}
        context = copy_context()  # holds the step's lock, for each subprocess to inherit

        def visit(name: str) -> Seen | Unseen:
            try:
                script = scripts.script(visits[name])
                if name in remote:
                    result = transport.run(name, remote[name], sockets.get(name), script)
                else:
                    result = transport.run_here(script)
            except PassingFault as fault:
                return Unseen(fault.message)
            except Fault as fault:
                return Unseen(f"{fault.message}: {fault.output}".strip(": "), refused=True)
            return scripts.result(name, visits[name], result.stdout) or why_unseen(result)

        with ThreadPoolExecutor(self._site.ssh.parallel, "visit") as pool:
            results = pool.map(lambda name: context.copy().run(visit, name), visits)
            return dict(zip(visits, results, strict=True))

    def is_this_machine(self, name: str) -> bool:
        return ControllerHost(name, None).is_this_machine

    def controllers(self) -> Mapping[str, Role]:
        roles: dict[str, Role] = {}
        conf = self._site.slurm.conf
        for host in controller_hosts(conf) if conf.exists() else ():
            if " is UP" not in self._ask(host, "ping"):
                roles[host.name] = "down"
            elif not roles:
                roles[host.name] = "in_control"
            else:
                # Asked only if need be, since one in standby logs the question as an error.
                waits = "in_control" in roles.values() or (
                    "standby mode" in self._ask(host, "show", "licenses")
                )
                roles[host.name] = "standby" if waits else "in_control"
        return roles

    def _ask(self, host: ControllerHost, *args: str) -> str:
        try:
            return self._clients.ask_alone(str(host), *args).output
        except PassingFault:
            return ""
