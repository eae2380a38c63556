"""Whether the daemons of hosts work, by what the controller and the clients see of them."""

import re
from collections.abc import Callable, Collection

from slurmroll.cluster.accounting import uses_slurmdbd
from slurmroll.cluster.interface import NodeCommand
from slurmroll.errors import Fault
from slurmroll.slurm import conf, hostlist
from slurmroll_tasks.update import Update

_SHORTEST_POLL, _LONGEST_POLL = 0.01, 0.5
# A slurmd registers within moments of a reconfigure, and nothing shows that it has.
_WATCH_AFTER_RELOAD = 2.0
_REJECTION = re.compile(r"Low (RealMemory|CPUs|TmpDisk|socket)|gres/|CoreSpec|invalid GRES")


def await_slurmdbd(update: Update) -> None:
    """With a wrong password it stays alive, and never listens."""
    settings = conf.load(str(update.site.slurm.conf), update.head.read).settings
    limit = update.site.timing.slurmdbd_start
    is_used = uses_slurmdbd(settings.get("accountingstoragetype"))
    if is_used and not _await_true(update, update.cluster.accounting.answers, limit):
        message = f"slurmdbd has not answered for {limit:g} s: does its database let it in?"
        raise Fault("slurmdbd_silent", message)


def await_standby(update: Update, backups: Collection[str]) -> None:
    def others() -> list[str]:
        roles = update.cluster.hosts.controllers() if backups else {}
        return [name for name in backups if roles.get(name) != "standby"]

    if not _await_true(update, lambda: not others(), update.site.timing.controller_start):
        message = f"the backup controller {', '.join(others())} runs, and is not on standby"
        raise Fault("backup_silent", message)


def unregistered(update: Update, nodes: Collection[str]) -> list[str]:
    """Those that have not registered when patience runs out."""

    def silent() -> list[str]:
        return [name for name, booted in update.slurm.boot_times(nodes).items() if booted is None]

    limit = update.site.timing.controller_start
    return [] if _await_true(update, lambda: not silent(), limit) else silent()


def await_registration(update: Update, nodes: Collection[str]) -> None:
    if silent := unregistered(update, nodes):
        raise Fault(
            "slurmd_silent",
            f"slurmd runs on {hostlist.fold(silent)}, and does not register: "
            "check its munge key, its clock, and that it reaches the controller",
        )
    assert update.attempt.hosts is not None
    # One that is new did not work before either.
    new = set(nodes).intersection(hostlist.expand(update.attempt.hosts.new))
    if why := _rejection(update, set(nodes) - new):
        raise Fault("node_rejected", why)
    if why := _rejection(update, new):
        update.note(rejected=why)


def watch_registrations(update: Update) -> None:
    """After a reload that asks more of nodes than before."""
    nodes = hostlist.expand(update.attempt.hosts.watched if update.attempt.hosts else "")
    if nodes and _await_true(update, lambda: _rejection(update, nodes), _WATCH_AFTER_RELOAD):
        raise Fault("node_rejected", _rejection(update, nodes))


def readmit(update: Update, nodes: Collection[str]) -> None:
    """Slurm keeps the drain that it gave a node for a bad registration, even after a good one."""

    def drained() -> list[str]:
        live = update.slurm.nodes()
        return [
            name
            for name in live.keys() & nodes
            if "drain" in live[name].flags and _REJECTION.match(live[name].reason)
        ]

    if nodes and (ours := drained()):
        limit = update.site.timing.controller_start
        if not _await_true(update, lambda: not _rejection(update, ours), limit):
            raise Fault("node_rejected", _rejection(update, ours))
        update.slurm.update_nodes(ours, NodeCommand.UNDRAIN)


def _rejection(update: Update, nodes: Collection[str]) -> str:
    live = update.slurm.nodes() if nodes else {}
    names = [name for name in nodes if name in live and "invalid_reg" in live[name].flags]
    return f"slurmctld rejects {hostlist.fold(names)}: {live[min(names)].reason}" if names else ""


def _await_true(update: Update, done: Callable[[], object], limit: float) -> bool:
    clock = update.cluster.clock
    began = clock.now()
    while not done():
        if (waited := clock.now() - began) > limit:
            return False
        clock.sleep(min(max(waited / 10, _SHORTEST_POLL), _LONGEST_POLL))
    return True
