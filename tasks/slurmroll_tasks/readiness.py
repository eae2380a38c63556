"""Whether the daemons of hosts work, by what the controller and the clients see of them."""

from collections.abc import Callable, Collection

from slurmroll.cluster.accounting import uses_slurmdbd
from slurmroll.cluster.interface import NodeCommand
from slurmroll.cluster.nodes import is_drained_as_rejected, is_rejected
from slurmroll.errors import Fault
from slurmroll.head_node import HeadNode
from slurmroll.slurm import conf, hostlist
from slurmroll_tasks.update import Update

_SHORTEST_POLL, _LONGEST_POLL = 0.01, 0.5
# A slurmd registers within moments of a reconfigure, and nothing shows that it has.
_WATCH_AFTER_RELOAD = 2.0


def await_slurmdbd(update: Update) -> None:
    """With a wrong password it stays alive, and never listens."""
    settings = conf.load(str(update.site.slurm.conf), update.head.read).settings
    limit = update.site.timing.slurmdbd_start
    is_used = uses_slurmdbd(settings.get("accountingstoragetype"))
    if is_used and not _await_true(update.head, update.cluster.accounting.answers, limit):
        message = f"slurmdbd has not answered for {limit:g} s: does its database let it in?"
        raise Fault("slurmdbd_silent", message)


def await_standby(update: Update, backups: Collection[str]) -> None:
    def others() -> list[str]:
        roles = update.cluster.hosts.controllers() if backups else {}
        return [name for name in backups if roles.get(name) != "standby"]

    if not _await_true(update.head, lambda: not others(), update.site.timing.controller_start):
        message = f"the backup controller {', '.join(others())} runs, and is not on standby"
        raise Fault("backup_silent", message)


def unregistered(head: HeadNode, nodes: Collection[str]) -> list[str]:
    """Those that have not registered when patience runs out."""

    def silent() -> list[str]:
        boots = head.cluster.slurm.boot_times(nodes)
        return [name for name, booted in boots.items() if booted is None]

    limit = head.site.timing.controller_start
    return [] if _await_true(head, lambda: not silent(), limit) else silent()


def await_registration(update: Update, nodes: Collection[str]) -> None:
    if silent := unregistered(update.head, nodes):
        raise Fault(
            "slurmd_silent",
            f"slurmd runs on {hostlist.fold(silent)}, and does not register: "
            "check its munge key, its clock, and that it reaches the controller",
        )
    assert update.attempt.hosts is not None
    # One that is new did not work before either.
    new = set(nodes).intersection(hostlist.expand(update.attempt.hosts.new))
    if why := _rejection(update.head, set(nodes) - new):
        raise Fault("node_rejected", why)
    if new and (why := _rejection(update.head, hostlist.expand(update.attempt.hosts.new))):
        update.note(rejected=why)


def watch_registrations(update: Update) -> None:
    """After a reload that asks more of nodes than before."""
    nodes = hostlist.expand(update.attempt.hosts.watched if update.attempt.hosts else "")
    if nodes and _await_true(
        update.head, lambda: _rejection(update.head, nodes), _WATCH_AFTER_RELOAD
    ):
        raise Fault("node_rejected", _rejection(update.head, nodes))


def readmit(head: HeadNode, nodes: Collection[str], patience: float = _WATCH_AFTER_RELOAD) -> str:
    """Lift the drains for a rejection that is past. Returns why any of them is still rejected."""
    slurm = head.cluster.slurm
    live = slurm.nodes() if nodes else {}
    drained = [name for name in live.keys() & nodes if is_drained_as_rejected(live[name])]
    if not drained:
        return ""
    _await_true(head, lambda: not _rejection(head, drained), patience)
    live = slurm.nodes()
    if cured := [name for name in drained if not is_rejected(live.get(name))]:
        slurm.update_nodes(cured, NodeCommand.UNDRAIN)
    return _rejection(head, drained)


def _rejection(head: HeadNode, nodes: Collection[str]) -> str:
    live = head.cluster.slurm.nodes() if nodes else {}
    names = [name for name in nodes if is_rejected(live.get(name))]
    return f"slurmctld rejects {hostlist.fold(names)}: {live[min(names)].reason}" if names else ""


def _await_true(head: HeadNode, done: Callable[[], object], limit: float) -> bool:
    clock = head.cluster.clock
    began = clock.now()
    while not done():
        if (waited := clock.now() - began) > limit:
            return False
        clock.sleep(min(max(waited / 10, _SHORTEST_POLL), _LONGEST_POLL))
    return True
