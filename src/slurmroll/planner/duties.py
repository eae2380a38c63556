"""Which daemons a change concerns, and on which hosts."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache, cached_property

from slurmroll.dialects.directory.hosts import hosts_of
from slurmroll.errors import Refused
from slurmroll.journal.model import Committed
from slurmroll.planner import slurmd
from slurmroll.planner.controller import ControllerPlan
from slurmroll.planner.effects import DATABASE_KEYS
from slurmroll.planner.estate import (
    Estate,
)
from slurmroll.planner.host_work import Debts
from slurmroll.planner.model import Controller, Reload
from slurmroll.planner.shares import NOTHING, Share, keeps_controller_stopped
from slurmroll.planner.writes import Writes
from slurmroll.revision import DaemonName, Hosts
from slurmroll.slurm import hostlist

ByDaemon = defaultdict[DaemonName, set[str]]


class Duties:
    """Decided from the revisions and the journal, without a look at any host."""

    def __init__(
        self, estate: Estate, base: Committed, written: Writes, controller: ControllerPlan
    ) -> None:
        self._estate, self._head, self._roster = estate, estate.head, estate.roster
        self._base, self._written, self._controller = base, written, controller
        self.reload = controller.for_plan.get("reload", Reload.NONE)
        self._earlier = estate.shares_at(base.number)
        self.restart: ByDaemon = defaultdict(set)
        self.pause: ByDaemon = defaultdict(set)
        self.first: ByDaemon = defaultdict(set)
        self.retire: ByDaemon = defaultdict(set)
        self._renamed: set[str] = set()  # new nodes, whose slurmd runs under a name that goes
        self.runs: ByDaemon = defaultdict(set)
        for name, share in estate.shares.items():
            for daemon in share.daemons:
                self.runs[daemon.name].add(name)
        self.was_stopped = keeps_controller_stopped(base.revision)
        self._strays = [left.hosts for left in self._head.journal.leftovers() if left.hosts]
        self._made: defaultdict[str, set[str]] = defaultdict(set)  # by those, on each host
        for work in (work for stray in self._strays for work in stray.work):
            for name in hostlist.expand(work.hosts):
                self._made[name].update(work.created)
        self.concerned = self._plan_slurmds()
        self._plan_servers()

    @cached_property
    def _base_roster(self) -> Hosts | None:
        if self._base.number:
            return self._base.revision.hosts
        with suppress(Refused):
            return hosts_of(self._controller.before, None) if self._controller.before else None
        return None

    def _plan_slurmds(self) -> slurmd.Concerned:
        controller, runs = self._controller, self.runs["slurmd"]
        if (after := controller.after) is None:
            return slurmd.Concerned()
        effects, before = controller.effects, controller.before
        other_files = self._written.read_by("slurmd") - set(after.paths)
        concerned = slurmd.concerned(effects, before, after, other_files, controller.version)
        self.restart["slurmd"] |= concerned.restart & runs
        self.pause["slurmd"] |= concerned.pause & runs
        self.first["slurmd"] |= runs if controller.is_fresh else effects.added & runs
        # Nothing else tells a removed node's slurmd, which would go on with its processes.
        if effects.removed:
            managed = runs | self._base_hosts("compute", "login")
            self._retire_slurmds(effects.removed & managed, runs & after.nodes.keys())
        self.first["slurmd"] &= after.nodes.keys()
        return concerned

    def _retire_slurmds(self, removed: Collection[str], staying: set[str]) -> None:
        """But for one whose machine goes on under another name."""
        earlier, new = self._base_roster or self._roster, self.first["slurmd"]
        left = {_machine(earlier, name) for name in removed}
        kept = {_machine(self._roster, name) for name in staying}
        self._renamed = {name for name in new if _machine(self._roster, name) in left}
        self.retire["slurmd"] |= {name for name in removed if _machine(earlier, name) not in kept}

    def _plan_servers(self) -> None:
        controller, head, runs = self._controller, self._roster.head, self.runs
        backups = set(self._roster.controllers[1:])
        settings = controller.effects.settings
        if self.reload is not Reload.NONE:
            # A standby rereads nothing. One that is stopped meanwhile cannot take over.
            pauses = self.reload is Reload.RESTART
            (self.pause if pauses else self.restart)["slurmctld"] |= backups
        if controller.is_fresh or "slurmctldhost" in settings:
            self.first["slurmctld"] |= backups
        if controller.for_plan["controller"] is Controller.DOWN:
            self.first["slurmctld" if controller.is_fresh else "munge"].add(head)
        if earlier := self._base_roster:
            self.retire["slurmctld"] |= set(earlier.controllers[1:]) - backups - {head}
        had_database = self._base_hosts("database") if self._base.number else set()
        self.retire["slurmdbd"] |= had_database - runs["slurmdbd"]
        changed = self._written.read_by("slurmdbd")
        if changed:
            self.restart["slurmdbd"].add(head)
        if controller.is_fresh or not settings.isdisjoint(DATABASE_KEYS):
            self.first["slurmdbd"] |= runs["slurmdbd"]
        elif changed or self._base.number:
            self.first["slurmdbd"] |= runs["slurmdbd"] - had_database
        if self._base.number and self._key_of(self._earlier) != self._key_of(self._estate.shares):
            self.restart["munge"].add(head)
        # What an update that could not be undone has left running is not known.
        for work in (work for stray in self._strays for work in stray.work):
            for move in work.moves:
                names = runs[move.daemon].intersection(hostlist.expand(work.hosts))
                if move.verb in ("start", "restart"):
                    self.restart[move.daemon] |= names
                    self.first[move.daemon] |= names

    def _key_of(self, shares: Mapping[str, Share]) -> list[str]:
        own = shares.get(self._roster.head, NOTHING).files
        return [file.content for file in own if "munge" in file.read_by]

    def _base_hosts(self, *roles: str) -> set[str]:
        roster = self._base_roster
        return {n for role in roles for n in hostlist.expand(getattr(roster, role, ""))}

    def required(self, *, overwrite_edits: bool) -> set[str]:
        """The hosts that are out of date unless they are reached."""
        shares, earlier = self._estate.shares, self._earlier

        @cache
        def differs(share: Share, was: Share) -> bool:
            return share.demands != was.demands or (overwrite_edits and bool(share.demands))

        strayed = (hostlist.expand(work.hosts) for stray in self._strays for work in stray.work)
        return {
            name for name, share in shares.items() if differs(share, earlier.get(name, NOTHING))
        }.union(self._estate.lags, *self.restart.values(), *self.pause.values(), *strayed) & (
            shares.keys() - self.retire["slurmd"].difference(self._roster.controllers)
        )

    def debts(self, name: str) -> Debts:
        def among(hosts: Mapping[DaemonName, set[str]]) -> frozenset[DaemonName]:
            return frozenset(daemon for daemon, names in hosts.items() if name in names)

        lag = self._estate.lags.get(name)
        owed = self._estate.debts_of_lag(name, lag) if lag else Debts()
        stays = name in self._estate.shares
        return Debts(
            earlier=owed.earlier if lag or not stays else self._earlier.get(name, NOTHING),
            restart=owed.restart | among(self.restart),
            pause=among(self.pause) | among({"slurmd": self._renamed}),
            first=owed.first | among(self.first),
            retire=among(self.retire),
            strays=owed.strays.union(self._made.get(name, ())),
            is_head=name == self._roster.head,
            judges_edits=owed.judges_edits and not self._strays,
        )

    def reach(self, names: Collection[str]) -> Hosts:
        """The roster with just these hosts' addresses, those that leave it included."""
        earlier = self._base_roster.addresses if self._base_roster else {}
        leaving = {name: earlier[name] for name in earlier.keys() - self._estate.shares.keys()}
        known = leaving | self._roster.addresses
        addresses = {name: known[name] for name in names if name in known}
        return self._roster.model_copy(update={"addresses": addresses})


def _machine(roster: Hosts, name: str) -> tuple[str, int | None]:
    address = roster.addresses.get(name)
    return (address.host or name, address.port) if address else (name, None)
