"""The part of a plan that concerns the cluster's hosts and their daemons."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from slurmroll.cluster import nodes as states
from slurmroll.cluster.hosts import Seen, Visit
from slurmroll.cluster.interface import NodeState, content_of
from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Committed, HostsAttempt, HostWork, Lag
from slurmroll.planner import behind, node_files, roots, unreached
from slurmroll.planner.controller import ControllerPlan
from slurmroll.planner.duties import Duties
from slurmroll.planner.estate import (
    Estate,
    Survey,
    grouped,
    merged,
    responds,
)
from slurmroll.planner.model import Controller, DaemonChange, FileChange, HostChanges, Reload
from slurmroll.planner.writes import Writes
from slurmroll.revision import DaemonName, ManagedFile
from slurmroll.slurm import hostlist
from slurmroll.updates.names import HOST_STEPS, Step

_KNOCKS = 8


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
        self._duties = Duties(estate, base, written, controller)

    def plan(self) -> HostsPlan:
        estate, roster = self._estate, self._roster
        required = self._duties.required(overwrite_edits=self._overwrite_edits)
        trial = self._trial_host()
        self._duties.restart["slurmd"].update(trial)
        # One that is merely not started, or not stopped, holds nothing outdated.
        wanted = required.union(trial, *self._duties.first.values(), *self._duties.retire.values())
        if estate.revision.distribution == "ssh":  # only a look shows what became of their copies
            wanted.update(name for name, share in estate.shares.items() if share.files)
        debts = {name: self._duties.debts(name) for name in sorted(wanted | {roster.head})}
        reach = self._duties.reach(debts)
        survey = estate.look(debts, self._reloaded(), reach)
        lags = {
            name: self._lag(name, unseen.reason)
            for name, unseen in survey.unseen.items()
            if name in required
        }
        work = survey.work
        own = [(change, [roster.head]) for change in self._written.changes]
        unwell = self._unwell(work)
        watched = [
            name for name in self._duties.concerned.watched if responds(self._live.get(name))
        ]
        live = self._live if watched or any(group.verbs("slurmd") for group in work) else {}
        drained = (name for name, node in live.items() if "drain" in node.flags)
        return HostsPlan(
            changes=HostChanges(
                distribution=estate.revision.distribution,
                over_ssh=hostlist.fold(debts.keys() - {roster.head}),
                daemons=tuple(_daemon_changes(work)),
                why_slurmd=", ".join(dict.fromkeys(self._duties.concerned.reasons)),
                behind=grouped(lags, lambda name: lags[name].reason),
                steps=self._steps(work, lags),
            ),
            attempt=HostsAttempt(
                roster=reach,
                work=tuple(work),
                behind_before=behind.folded(estate.lags),
                behind=behind.folded(lags),
                new=hostlist.fold(self._duties.first["slurmd"]),
                unwell=hostlist.fold(unwell),
                trial=hostlist.fold(trial),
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
                *self._of_munge_key(work),
                *self._of_node_files(),
                *self._of_rejected(),
                *map(roots.refusal, self._owed_outside_roots(lags)),
            ],
        )

    @cached_property
    def _live(self) -> Mapping[str, NodeState]:
        is_down = self._controller.for_plan["controller"] is Controller.DOWN
        return {} if is_down else self._head.cluster.slurm.nodes()

    def _trial_host(self) -> list[str]:
        """At most one, which SSH reaches, and if possible without jobs."""
        trial = (
            self._duties.concerned.trial
            & self._duties.runs["slurmd"] - self._duties.pause["slurmd"]
        )
        if not trial or trial & self._duties.restart["slurmd"]:
            return []
        usable = [name for name in trial if responds(self._live.get(name))]
        usable = [name for name in usable if name not in self._estate.lags]
        usable.sort(key=lambda name: (states.has_jobs(self._live[name]), name))
        return (self._reached(usable) or usable)[:1]

    def _reloaded(self) -> dict[str, str | None]:
        if self._duties.reload is Reload.NONE:
            return {}
        before = {w.path: content_of(w.before) for w in self._written.writes if w.for_slurm}
        return before | self._written.recorded

    def _lag(self, name: str, reason: str) -> Lag:
        lag = self._estate.lags.get(name)
        since = lag.revision if lag else self._base.number
        debts = self._duties.debts(name)
        starts, strays = tuple(sorted(debts.first)), tuple(sorted(debts.strays))
        touched = not debts.judges_edits
        return Lag(revision=since, reason=reason, touched=touched, starts=starts, strays=strays)

    def _unwell(self, work: Collection[HostWork]) -> Iterator[str]:
        """The nodes that do not work now, and so cannot be broken."""
        for group in work:
            for name in hostlist.expand(group.hosts) if group.verbs("slurmd") else ():
                silent = bool(self._live) and not responds(self._live.get(name))
                was_out = silent or ("slurmd" not in group.running and not self._duties.was_stopped)
                if name in self._estate.lags or (
                    was_out and name not in self._duties.first["slurmd"]
                ):
                    yield name

    def _steps(self, work: Collection[HostWork], lags: Mapping[str, Lag]) -> tuple[Step, ...]:
        steps = {step for group in work for step in group.steps}
        # A restart can cost the fence of those that are behind.
        reloads = self._duties.reload is not Reload.NONE
        if steps or lags.keys() != self._estate.lags.keys() or (lags and reloads):
            steps |= {Step.UPDATE_HOSTS, Step.START_DAEMONS}
        return tuple(step for step in HOST_STEPS if step in steps)

    def _emptied(self, work: Collection[HostWork], lags: Collection[str]) -> frozenset[str]:
        """The nodes whose jobs would end, since the controller would no longer hear from them."""
        emptied = self._duties.concerned.empty & self._duties.runs["slurmd"]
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
        if fetches and restarts and self._duties.reload is Reload.RECONFIGURE:
            return "it must serve the new files to one slurmd before a reconfigure tells them all"
        return ""

    def _of_unseen(self, survey: Survey, required: set[str], trial: list[str]) -> Iterator[Finding]:
        unseen, head = survey.unseen, self._roster.head
        news = required.difference(self._estate.lags, [head])
        needed = {head, *trial, *self._duties.first["slurmdbd"] & required}
        refusing = (name for name in news & unseen.keys() if unseen[name].refused)
        needed.update(name for name in refusing if not states.is_laid_up(self._live.get(name)))
        if news and news <= unseen.keys() and self._ssh_is_at_fault(news):
            needed |= news
        if self._duties.reload is not Reload.NONE or self._duties.restart["munge"]:
            backups = unseen.keys() & self._roster.controllers[1:]
            needed |= unreached.running_backups(self._head, backups)
        return unreached.findings(unseen, needed, required)

    def _ssh_is_at_fault(self, unseen: set[str]) -> bool:
        """Whether it reaches none of several hosts, though Slurm hears from them."""
        heard = {name for name in self._duties.runs["slurmd"] if responds(self._live.get(name))}
        witnesses = sorted(heard - unseen - {self._roster.head})
        several = len(unseen) + len(witnesses) > 1
        return several and not heard.isdisjoint(unseen) and not self._reached(witnesses)

    def _reached(self, names: Sequence[str]) -> list[str]:
        """Among the first few."""
        knocks = dict.fromkeys(names[:_KNOCKS], Visit())
        answers = self._head.cluster.hosts.visit(self._roster, knocks)
        return [name for name in knocks if isinstance(answers[name], Seen)]

    def _of_munge_key(self, work: Collection[HostWork]) -> Iterator[Finding]:
        path, head = str(self._head.site.munge.key_file), self._roster.head
        own = (group for group in work if head in hostlist.expand(group.hosts))
        if any(write.path == path and write.before for group in own for write in group.writes):
            gets_it = self._estate.shares.keys() | self._controller.effects.removed
            yield from unreached.of_new_munge_key(self._live, gets_it)

    def _of_rejected(self) -> Iterator[Finding]:
        # Slurm may have written its reason over an administrator's, so the drain is not ours.
        if names := hostlist.fold(
            name
            for name in self._duties.concerned.redefined
            if states.is_rejected(self._live.get(name))
        ):
            message = (
                f"slurmctld has rejected {names}, and keeps that drain even if this cures it; "
                f"afterwards run: scontrol update nodename={names} state=resume"
            )
            yield Finding(level="warning", code="node_stays_drained", message=message)

    def _of_node_files(self) -> Iterator[Finding]:
        before, after, written = self._controller.before, self._controller.after, self._written
        if before and after:
            nodes = self._duties.runs["slurmd"] - {self._roster.head} - self._estate.lags.keys()
            yield from node_files.objections(
                self._estate, nodes, before, after, written.for_slurm, written.recorded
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
