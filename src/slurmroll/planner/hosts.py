"""The part of a plan that concerns the cluster's hosts and their daemons."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property

from slurmroll.cluster import nodes as states
from slurmroll.cluster.hosts import Seen, Visit
from slurmroll.cluster.interface import NodeState, content_of
from slurmroll.dialects.directory.hosts import hosts_of
from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Committed, HostsAttempt, HostWork, Lag
from slurmroll.planner import behind, roots, slurmd
from slurmroll.planner.controller import ControllerPlan
from slurmroll.planner.effects import DATABASE_KEYS
from slurmroll.planner.estate import Estate, Survey, grouped, merged, responds
from slurmroll.planner.host_work import Debts
from slurmroll.planner.model import Controller, DaemonChange, FileChange, HostChanges, Reload
from slurmroll.planner.shares import NOTHING, Share, keeps_controller_stopped
from slurmroll.planner.writes import Writes
from slurmroll.revision import DaemonName, Hosts, ManagedFile
from slurmroll.slurm import hostlist
from slurmroll.updates.names import HOST_STEPS, Step

_TRIAL_CANDIDATES = 8

ByDaemon = defaultdict[DaemonName, set[str]]


@dataclass(frozen=True)
class HostsPlan:
    changes: HostChanges
    attempt: HostsAttempt
    files: tuple[FileChange, ...]  # the head node's too
    emptied: frozenset[str]
    found: tuple[ManagedFile, ...]
    restarts_controller: str  # why, if the hosts need that
    findings: list[Finding] = field(default_factory=list)


def refuse_if_backup_in_control(head: HeadNode) -> None:
    try:
        roles = head.cluster.hosts.controllers()
    except Refused:
        return  # a missing or broken slurm.conf must not stand in the way of a good one
    for name, role in list(roles.items())[1:]:
        if role == "in_control":
            raise Refused(
                "backup_in_control",
                f"the backup controller {name} is in control; start slurmctld on "
                f"{next(iter(roles))}, which takes control back, and submit again",
            )


class HostPlanner:
    def __init__(
        self,
        estate: Estate,
        base: Committed,
        written: Writes,
        controller: ControllerPlan,
        *,
        overwrite_edits: bool,
    ) -> None:
        self._estate, self._head, self._roster = estate, estate.head, estate.roster
        self._base, self._written, self._controller = base, written, controller
        self._overwrite_edits = overwrite_edits
        self._reload = controller.for_plan.get("reload", Reload.NONE)
        self._earlier = estate.shares_at(base.number)
        self._restart: ByDaemon = defaultdict(set)
        self._pause: ByDaemon = defaultdict(set)
        self._first: ByDaemon = defaultdict(set)
        self._retire: ByDaemon = defaultdict(set)
        self._runs: ByDaemon = defaultdict(set)
        for name, share in estate.shares.items():
            for daemon in share.daemons:
                self._runs[daemon.name].add(name)
        self._was_stopped = keeps_controller_stopped(base.revision)
        self._strays = [left.hosts for left in self._head.journal.leftovers() if left.hosts]
        self._made: defaultdict[str, set[str]] = defaultdict(set)  # by those, on each host
        for work in (work for stray in self._strays for work in stray.work):
            for name in hostlist.expand(work.hosts):
                self._made[name].update(work.created)
        self._concerned = self._plan_slurmds()
        self._plan_servers()

    def plan(self) -> HostsPlan:
        estate, roster = self._estate, self._roster
        required = self._required()
        trial = self._trial_host()
        self._restart["slurmd"].update(trial)
        # One that is merely not started, or not stopped, holds nothing outdated.
        wanted = required.union(trial, *self._first.values(), *self._retire.values())
        if estate.revision.distribution == "ssh":  # only a look shows what became of their copies
            wanted.update(name for name, share in estate.shares.items() if share.files)
        debts = {name: self._debts(name) for name in sorted(wanted | {roster.head})}
        reach = self._reach(debts)
        survey = estate.look(debts, self._reloaded(), reach)
        lags = {
            name: self._lag(name, unseen.reason)
            for name, unseen in survey.unseen.items()
            if name in required
        }
        work = survey.work
        own = [(change, [roster.head]) for change in self._written.changes]
        unwell = self._unwell(work)
        watched = [name for name in self._concerned.watched if responds(self._live.get(name))]
        live = self._live if watched or any(group.verbs("slurmd") for group in work) else {}
        drained = (name for name, node in live.items() if "drain" in node.flags)
        return HostsPlan(
            changes=HostChanges(
                distribution=estate.revision.distribution,
                over_ssh=hostlist.fold(debts.keys() - {roster.head}),
                daemons=tuple(_daemon_changes(work)),
                why_slurmd=", ".join(dict.fromkeys(self._concerned.reasons)),
                behind=grouped(lags, lambda name: lags[name].reason),
                steps=self._steps(work, lags),
            ),
            attempt=HostsAttempt(
                roster=reach,
                work=tuple(work),
                behind_before=behind.folded(estate.lags),
                behind=behind.folded(lags),
                new=hostlist.fold(self._first["slurmd"]),
                unwell=hostlist.fold(unwell),
                drained=hostlist.fold(drained),
                watched=hostlist.fold(watched),
            ),
            files=merged([*own, *estate.file_changes(survey)]),
            emptied=self._emptied(work, lags),
            found=tuple(
                file.model_copy(update={"host": hostlist.fold(names)})
                for file, names in survey.found.items()
            ),
            restarts_controller=self._why_restart(work),
            findings=[
                *estate.objections(survey, overwrite_edits=self._overwrite_edits),
                *self._of_unseen(survey, required, trial),
                *map(roots.refusal, self._owed_outside_roots(lags)),
            ],
        )

    @cached_property
    def _live(self) -> Mapping[str, NodeState]:
        is_down = self._controller.for_plan["controller"] is Controller.DOWN
        return {} if is_down else self._head.cluster.slurm.nodes()

    @cached_property
    def _base_roster(self) -> Hosts | None:
        if self._base.number:
            return self._base.revision.hosts
        with suppress(Refused):
            return hosts_of(self._controller.before, None) if self._controller.before else None
        return None

    def _plan_slurmds(self) -> slurmd.Concerned:
        controller, runs = self._controller, self._runs["slurmd"]
        if (after := controller.after) is None:
            return slurmd.Concerned()
        effects, before = controller.effects, controller.before
        other_files = self._written.read_by("slurmd") - set(after.paths)
        concerned = slurmd.concerned(effects, before, after, other_files, controller.version)
        self._restart["slurmd"] |= concerned.restart & runs
        self._pause["slurmd"] |= concerned.pause & runs
        self._first["slurmd"] |= runs if controller.is_fresh else effects.added & runs
        # Nothing else tells a removed node's slurmd, which would go on with its processes.
        if effects.removed:
            managed = runs | self._base_hosts("compute", "login")
            self._retire["slurmd"] |= effects.removed & managed
        self._first["slurmd"] &= after.nodes.keys()
        return concerned

    def _plan_servers(self) -> None:
        controller, head, runs = self._controller, self._roster.head, self._runs
        backups = set(self._roster.controllers[1:])
        settings = controller.effects.settings
        if self._reload is not Reload.NONE:
            # A standby rereads nothing. One that is stopped meanwhile cannot take over.
            pauses = self._reload is Reload.RESTART
            (self._pause if pauses else self._restart)["slurmctld"] |= backups
        if controller.is_fresh or "slurmctldhost" in settings:
            self._first["slurmctld"] |= backups
        if controller.for_plan["controller"] is Controller.DOWN:
            self._first["slurmctld" if controller.is_fresh else "munge"].add(head)
        if earlier := self._base_roster:
            self._retire["slurmctld"] |= set(earlier.controllers[1:]) - backups - {head}
        had_database = self._base_hosts("database") if self._base.number else set()
        self._retire["slurmdbd"] |= had_database - runs["slurmdbd"]
        changed = self._written.read_by("slurmdbd")
        if changed:
            self._restart["slurmdbd"].add(head)
        if controller.is_fresh or not settings.isdisjoint(DATABASE_KEYS):
            self._first["slurmdbd"] |= runs["slurmdbd"]
        elif changed or self._base.number:
            self._first["slurmdbd"] |= runs["slurmdbd"] - had_database
        if self._base.number and self._key_of(self._earlier) != self._key_of(self._estate.shares):
            self._restart["munge"].add(head)
        # What an update that could not be undone has left running is not known.
        for work in (work for stray in self._strays for work in stray.work):
            for move in work.moves:
                names = runs[move.daemon].intersection(hostlist.expand(work.hosts))
                if move.verb in ("start", "restart"):
                    self._restart[move.daemon] |= names
                    self._first[move.daemon] |= names

    def _key_of(self, shares: Mapping[str, Share]) -> list[str]:
        own = shares.get(self._roster.head, NOTHING).files
        return [file.content for file in own if "munge" in file.read_by]

    def _base_hosts(self, *roles: str) -> set[str]:
        roster = self._base_roster
        return {n for role in roles for n in hostlist.expand(getattr(roster, role, ""))}

    def _required(self) -> set[str]:
        """The hosts that are out of date unless they are reached."""
        shares, earlier = self._estate.shares, self._earlier

        @cache
        def differs(share: Share, was: Share) -> bool:
            return share.demands != was.demands or (self._overwrite_edits and bool(share.demands))

        strayed = (hostlist.expand(work.hosts) for stray in self._strays for work in stray.work)
        return {
            name for name, share in shares.items() if differs(share, earlier.get(name, NOTHING))
        }.union(self._estate.lags, *self._restart.values(), *self._pause.values(), *strayed) & (
            shares.keys() - self._retire["slurmd"].difference(self._roster.controllers)
        )

    def _trial_host(self) -> list[str]:
        """At most one, which SSH reaches, and if possible without jobs."""
        trial = self._concerned.trial & self._runs["slurmd"]
        if not trial or trial & self._restart["slurmd"]:
            return []
        usable = [name for name in trial if responds(self._live.get(name))]
        usable = [name for name in usable if name not in self._estate.lags]
        usable.sort(key=lambda name: (states.has_jobs(self._live[name]), name))
        knocks = dict.fromkeys(usable[:_TRIAL_CANDIDATES], Visit())
        answers = self._head.cluster.hosts.visit(self._roster, knocks)
        reached = [name for name in knocks if isinstance(answers[name], Seen)]
        return (reached or usable)[:1]

    def _debts(self, name: str) -> Debts:
        def among(hosts: ByDaemon) -> frozenset[DaemonName]:
            return frozenset(daemon for daemon, names in hosts.items() if name in names)

        lag = self._estate.lags.get(name)
        owed = self._estate.debts_of_lag(name, lag) if lag else Debts()
        stays = name in self._estate.shares
        return Debts(
            earlier=owed.earlier if lag or not stays else self._earlier.get(name, NOTHING),
            restart=owed.restart | among(self._restart),
            pause=among(self._pause),
            first=owed.first | among(self._first),
            retire=among(self._retire),
            strays=owed.strays.union(self._made.get(name, ())),
            is_head=name == self._roster.head,
            judges_edits=owed.judges_edits and not self._strays,
        )

    def _reach(self, names: Collection[str]) -> Hosts:
        """The roster with just these hosts' addresses, those that leave it included."""
        earlier = self._base_roster.addresses if self._base_roster else {}
        leaving = {name: earlier[name] for name in earlier.keys() - self._estate.shares.keys()}
        known = leaving | self._roster.addresses
        addresses = {name: known[name] for name in names if name in known}
        return self._roster.model_copy(update={"addresses": addresses})

    def _reloaded(self) -> dict[str, str | None]:
        if self._reload is Reload.NONE:
            return {}
        before = {w.path: content_of(w.before) for w in self._written.writes if w.for_slurm}
        return before | self._written.recorded

    def _lag(self, name: str, reason: str) -> Lag:
        lag = self._estate.lags.get(name)
        since = lag.revision if lag else self._base.number
        debts = self._debts(name)
        starts, strays = tuple(sorted(debts.first)), tuple(sorted(debts.strays))
        touched = not debts.judges_edits
        return Lag(revision=since, reason=reason, touched=touched, starts=starts, strays=strays)

    def _unwell(self, work: Collection[HostWork]) -> Iterator[str]:
        """The nodes that do not work now, and so cannot be broken."""
        for group in work:
            for name in hostlist.expand(group.hosts) if group.verbs("slurmd") else ():
                silent = bool(self._live) and not responds(self._live.get(name))
                was_out = silent or ("slurmd" not in group.running and not self._was_stopped)
                if name in self._estate.lags or (was_out and name not in self._first["slurmd"]):
                    yield name

    def _steps(self, work: Collection[HostWork], lags: Mapping[str, Lag]) -> tuple[Step, ...]:
        steps = {step for group in work for step in group.steps}
        # A restart can cost the fence of those that are behind.
        reloads = self._reload is not Reload.NONE
        if steps or lags.keys() != self._estate.lags.keys() or (lags and reloads):
            steps |= {Step.UPDATE_HOSTS, Step.START_DAEMONS}
        return tuple(step for step in HOST_STEPS if step in steps)

    def _emptied(self, work: Collection[HostWork], lags: Collection[str]) -> frozenset[str]:
        """The nodes whose jobs would end, since the controller would no longer hear from them."""
        emptied = self._concerned.empty & self._runs["slurmd"]
        for group in work:
            if group.verbs("slurmd")[-1:] == ["stop"]:
                emptied.update(hostlist.expand(group.hosts))
            rotates = "restart" in group.verbs("munge")
            if rotates and self._roster.head in hostlist.expand(group.hosts):
                emptied.update(lags)
        if not emptied or self._controller.stays_stopped:
            return frozenset()
        return frozenset(emptied & self._live.keys()) - self._controller.effects.removed

    def _why_restart(self, work: Collection[HostWork]) -> str:
        fetches = self._estate.revision.distribution == "configless"
        restarts = any(Step.RESTART_SLURMD in group.steps for group in work)
        if fetches and restarts and self._reload is Reload.RECONFIGURE:
            return "it must serve the new files to one slurmd before a reconfigure tells them all"
        return ""

    def _of_unseen(self, survey: Survey, required: set[str], trial: list[str]) -> Iterator[Finding]:
        unseen, head = survey.unseen, self._roster.head
        news = required.difference(self._estate.lags, [head])
        # If every host is out of reach and Slurm hears from them, the fault is with SSH.
        no_ssh = len(news) > 1 and news <= unseen.keys()
        no_ssh = no_ssh and any(responds(self._live.get(name)) for name in news)
        needed = {head, *trial, *self._first["slurmdbd"] & required}

        def kind(name: str) -> str:
            if name in needed or (name in news and (no_ssh or unseen[name].refused)):
                return "host_unreachable"
            return "host_behind" if name in required else "host_not_reached"

        consequences = {
            "host_unreachable": "this update needs it: see slurmroll doctor",
            "host_behind": "it is fenced, and catches up by itself when it is back",
            "host_not_reached": "it is left as it is",
        }
        for code, consequence in consequences.items():
            names = (name for name in unseen if kind(name) == code)
            for hosts, reason in grouped(names, lambda name: unseen[name].reason).items():
                yield Finding(
                    level="error" if code == "host_unreachable" else "warning",
                    code=code,
                    message=f"{hosts} cannot be reached ({reason}); {consequence}",
                )

    def _owed_outside_roots(self, names: Collection[str]) -> list[str]:
        shares = {self._estate.shares[name] for name in names}
        paths = {file.path for share in shares for file in share.files}
        return self._estate.outside_roots(sorted(paths))


def _daemon_changes(work: Collection[HostWork]) -> Iterator[DaemonChange]:
    hosts: defaultdict[tuple[int, DaemonName, str], list[str]] = defaultdict(list)
    for group in work:
        for move in group.moves:
            key = HOST_STEPS.index(move.step or group.files_step), move.daemon, move.verb
            hosts[key] += hostlist.expand(group.hosts)
    for (_, daemon, verb), names in sorted(hosts.items()):
        yield DaemonChange(verb=verb, daemon=daemon, hosts=hostlist.fold(names))
