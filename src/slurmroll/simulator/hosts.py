"""The Hosts interface, and the means to set up, break and inspect simulated hosts."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from slurmroll import revision
from slurmroll.cluster.hosts import (
    Act,
    Control,
    DaemonState,
    MakeDirectory,
    Remove,
    Role,
    Seen,
    SetAccess,
    Unseen,
    Visit,
    Write,
)
from slurmroll.cluster.interface import FileState
from slurmroll.errors import Fault
from slurmroll.revision import DaemonName
from slurmroll.simulator.gate import Gate
from slurmroll.simulator.host import Host, HostDaemon
from slurmroll.simulator.world import World
from slurmroll.slurm import hostlist

Progress = tuple[int, Fault | None]


class SimulatedHosts:
    """A round of visits is the call "hosts.act" if it has acts, and then "hosts.look".

    Wherever `hosts` is text, it is a host list.
    """

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self.round_trips: Counter[str] = Counter()  # of this object, by host

    def visit(
        self, roster: revision.Hosts, visits: Mapping[str, Visit], known: Collection[str] = ()
    ) -> Mapping[str, Seen | Unseen]:
        self.round_trips.update(name for name in visits if name != roster.head)
        acting = {name: visit.acts for name, visit in visits.items() if visit.acts}
        progress: dict[str, Progress] = {name: (len(acts), None) for name, acts in acting.items()}

        def act(world: World) -> None:
            world.hosts.head_name = roster.head
            for name, acts in acting.items():
                if not world.hosts[name].absence:
                    progress[name] = _perform(world.hosts[name], acts)

        def look(world: World) -> dict[str, Seen | Unseen]:
            world.hosts.head_name = roster.head
            return {
                name: _look(world.hosts[name], visit, progress.get(name, (0, None)))
                for name, visit in visits.items()
            }

        try:
            if acting:
                self._gate.change("hosts.act", hostlist.fold(acting), act)
            return self._gate.read("hosts.look", look) if visits else {}
        except Fault as fault:
            return dict.fromkeys(visits, Unseen(fault.message))

    def is_this_machine(self, name: str) -> bool:
        with self._gate.keeper.open() as world:
            return name not in world.hosts.others

    def controllers(self) -> Mapping[str, Role]:
        def look(world: World) -> dict[str, Role]:
            lines = world.controller.load().settings.get("slurmctldhost", "").split()
            first, *backups = [line.partition("(")[0] for line in lines] or ["localhost"]
            roles: dict[str, Role] = {first: "in_control" if world.controller.answers else "down"}
            for name in backups:
                leads = name == world.hosts.backup_in_control and roles[first] == "down"
                runs = world.hosts[name].daemon_state("slurmctld").state == "running"
                roles[name] = "down" if not runs else "in_control" if leads else "standby"
            return roles

        return self._gate.read("hosts.controllers", look)

    def set_up(self, hosts: str, daemons: Sequence[DaemonName] = ("munge", "slurmd")) -> None:
        """As if by hand: with the head node's munge key and Slurm files, running and enabled."""
        with self._gate.keeper.open(to_change=True) as world:
            site, head = world.hosts.site, world.hosts[world.hosts.head_name or ""]
            paths: list[Path] = [site.munge.key_file]
            if site.distribution != "configless" or "slurmctld" in daemons:
                paths += [path for path in site.slurm.etc_dir.rglob("*") if path.is_file()]
            files = {str(path): file for path in paths if (file := head.read(str(path)))}
            for name in hostlist.expand(hosts):
                host = world.hosts[name]
                for path, file in files.items():
                    if host.read(path) != file:
                        host.write(path, file)
                for daemon in daemons:
                    host.daemons[daemon].set_enabled(True)
                    host.daemons[daemon].start()

    def take_down(self, hosts: str) -> None:
        """The controller does not notice, as within SlurmdTimeout."""
        for host in self._each(hosts):
            host.power("off")

    def bring_up(self, hosts: str) -> None:
        """A boot: enabled daemons start from the files that the host has."""
        for host in self._each(hosts):
            host.power("on")

    def cut_off(self, hosts: str, *, refused: bool = False) -> None:
        """Until `reconnect`, SSH times out or is refused. The daemons go on."""
        reason = "Host key verification failed." if refused else "Connection timed out"
        for host in self._each(hosts):
            host.absence = Unseen(reason, refused)

    def reconnect(self, hosts: str) -> None:
        for host in self._each(hosts):
            host.absence = None

    def fill_disk(self, hosts: str, *, full: bool = True) -> None:
        for host in self._each(hosts):
            host.disk_full = full

    def uninstall(self, hosts: str, daemon: DaemonName) -> None:
        for host in self._each(hosts):
            del host.daemons[daemon]

    def break_slurmd_on(self, text: str) -> None:
        """A slurmd exits at its start if a file that it reads holds this text."""
        with self._gate.keeper.open(to_change=True) as world:
            world.hosts.fatal_to_slurmd.add(text)

    def take_over(self, backup: str) -> None:
        """`scontrol takeover`, which also stops the primary."""
        with self._gate.keeper.open(to_change=True) as world:
            world.hosts.backup_in_control = backup
            world.controller.stop()

    def edit(self, host: str, path: str, state: FileState) -> None:
        with self._open(host) as found:
            found.write(path, state)

    def file(self, host: str, path: str | Path) -> FileState | None:
        with self._open(host) as found:
            return found.read(str(path))

    def daemon(self, host: str, name: DaemonName) -> DaemonState:
        """Its instance is the count of its starts."""
        with self._open(host) as found:
            return found.daemon_state(name)

    def started_with(self, host: str, name: DaemonName, path: str | Path) -> str | None:
        """The text that a running daemon read at its start. Of the head node's, only slurmd."""
        with self._open(host) as found:
            daemon = found.daemons[name]
            if isinstance(daemon, HostDaemon) and daemon.state == "running":
                return daemon.started_with.get(str(path))
        return None

    @contextmanager
    def _open(self, host: str) -> Iterator[Host]:
        with self._gate.keeper.open(to_change=True) as world:
            yield world.hosts[host]

    def _each(self, hosts: str) -> Iterator[Host]:
        with self._gate.keeper.open(to_change=True) as world:
            yield from (world.hosts[name] for name in hostlist.expand(hosts))


def _perform(host: Host, acts: Sequence[Act]) -> Progress:
    for done, act in enumerate(acts):
        try:
            match act:
                case Write(path, state):
                    host.write(path, state)
                case Remove(path):
                    host.remove(path)
                case MakeDirectory(path):
                    host.make_directory(path)
                case SetAccess(path, owner, group, mode):
                    host.set_access(path, owner, group, mode)
                case Control():
                    _control(host, act)
        except Fault as fault:
            message = f"on {host.name}, {fault.message}"
            return done, type(fault)(fault.code, message, output=fault.output)
    return len(acts), None


def _control(host: Host, act: Control) -> None:
    if not (daemon := host.daemons.get(act.daemon)):
        if act.verb in ("stop", "disable"):
            return
        raise Fault("service_missing", f"there is no service {act.daemon}")
    if act.verb in ("enable", "disable"):
        daemon.set_enabled(act.verb == "enable")
    if act.verb in ("stop", "restart"):
        daemon.stop()
    if act.verb in ("start", "restart"):
        daemon.start()
        if daemon.state != "running":
            output = "\n".join(daemon.output)
            raise Fault("service_failed", f"{act.daemon} does not start: {output}", output=output)


def _look(host: Host, visit: Visit, progress: Progress) -> Seen | Unseen:
    try:
        return host.absence or Seen(
            {path: host.read(path) for path in visit.files},
            {path: host.entry(path) for path in visit.entries},
            {name: host.daemon_state(name) for name in visit.daemons},
            *progress,
        )
    except Fault as fault:
        return Unseen(fault.message, refused=True)
