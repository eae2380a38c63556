"""From a node's findings to the repair that it gets. All the guards meet here."""

import secrets
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from slurmroll.health.board import Backlog
from slurmroll.health.breaker import Breaker
from slurmroll.health.census import Census
from slurmroll.health.records import BREAKER_OPEN, Record
from slurmroll.health.settings import ACTIONS, DAY, HealthSettings
from slurmroll.health.status import Finding
from slurmroll.health.verdict import Action, Kind
from slurmroll.rollout.model import UNDER_WAY
from slurmroll.rollout.repairs import Repair, RepairProgress

ID_PREFIX = "health-"
RECORD_ONLY = "the site file says record-only"
KEEP_FINDINGS = 7 * DAY  # those that are not acted on, after their last report
KEEP_NODES = 30 * DAY

_LOOK_UP_EVERY = 300
_STRANGER_REST = 60
_BOOT_ROUNDING = 2
_WAITS_FOR_SLURM = "waits for an answer from Slurm"
_FORCE = ("hold", "requeue", "replace")


@dataclass
class Decisions:
    """Changes records, and nothing else."""

    settings: HealthSettings
    excluded: Collection[str]
    breaker: Breaker
    progress: Mapping[str, RepairProgress]
    census: Callable[[], Census | None]
    now: float

    def decide(self, records: Collection[Record]) -> None:
        ready = [record for record in records if self._decide(record)]
        if not ready or (census := self.census()) is None:
            return
        counted = {record.node for record in ready if not record.approved}
        if counted:
            out = {node for node, each in self.progress.items() if each.phase != "over"}
            self.breaker.admit(counted, out, census.size(out), self.settings.breaker, self.now)
        for record in ready:
            if self.breaker.is_open and not record.approved:
                self._withhold(record, BREAKER_OPEN)
            else:
                self._begin(record)

    def break_quiet(self, record: Record) -> None:
        """After each report, since the next may clear a fault before anything is decided."""
        if record.quiet_since is not None and self._faults(record):
            record.quiet_since = None

    def release(self, record: Record, by: str) -> None:
        record.forget(record.findings)
        record.begun, record.doubts = [], {}
        self._end(record, f"released by {by}")

    def reset_breaker(self, records: Collection[Record], backlog: Backlog, by: str) -> None:
        if (tripped_at := self.breaker.tripped_at) is None:
            return
        since = tripped_at - self.settings.breaker.window
        for record in records:
            if record.withheld != BREAKER_OPEN and not (
                record.repair and self._is_of_the_storm(record)
            ):
                continue
            if backlog == "replay":
                record.approved = record.repair is None
                continue
            # A node that was out before the storm stays out for what was found then.
            is_of_storm = record.repair is None or self._is_of_the_storm(record)
            doubted = [f for f in self._faults(record) if is_of_storm or f.first_seen >= since]
            why = f"dropped by {by} at the breaker's reset"
            record.set_aside(doubted, why, self.now + self.settings.dismissal)
            record.note(self.now, why)
            # One that is being replaced still has the gate to pass.
            if is_of_storm and record.repair and not (record.held or record.phase in UNDER_WAY):
                record.begun = record.begun[:-1]
                self._end(record, "returned to service")
        self.breaker.tripped_at, self.breaker.reason, self.breaker.taken = None, "", {}

    def is_forgotten(self, record: Record) -> bool:
        return not record.repair and self.now >= record.last_report + KEEP_NODES

    def _decide(self, record: Record) -> bool:
        """Returns whether it is ready for a repair to begin."""
        record.due = self.now + DAY if record.repair else record.last_report + KEEP_NODES
        if not (record.findings or record.repair or record.action != "ignore"):
            return False
        self._expire(record)
        if not (self._follow(record) and self._look_up(record)):
            record.withheld, record.due = _WAITS_FOR_SLURM, self.now + 1
            record.action = self._action(record)
            return False
        record.action = self._action(record)
        if record.action == "ignore":
            record.withheld, record.approved = "", False
        self.break_quiet(record)
        if record.repair:
            self._steer(record, record.repair)
        elif record.action != "ignore":
            if not (restraint := self._restraint(record)):
                return True
            self._withhold(record, restraint)
        return False

    def _expire(self, record: Record) -> None:
        faults = {finding.key for finding in self._faults(record)}
        ends = {f.key: f.last_seen + KEEP_FINDINGS for f in record.findings if f.key not in faults}
        record.forget([f for f in record.findings if f.key in ends and ends[f.key] <= self.now])
        record.due = min([record.due, *(end for end in ends.values() if end > self.now)])

    def _follow(self, record: Record) -> bool:
        """Take in what became of its repair. False if that needs Slurm, which gave no answer."""
        progress = self.progress.get(record.node)
        if not (record.repair and progress and progress.repair.id == record.repair.id):
            return True
        if moved := sorted(set(progress.requeued) - set(record.requeued)):
            self._note(record, f"requeued job(s) {','.join(moved[:20])}")
        record.requeued = progress.requeued
        if progress.outcome == "replaced":
            if (census := self.census()) is None:
                return False
            self._note(record, "replaced")
            boot = census.booted_at(record.node) or 0
            fresh = boot if boot > record.begun[-1] - _BOOT_ROUNDING else self.now
            # While it boots, a node looks as if it had vanished.
            record.forget(
                [f for f in record.findings if f.as_of < fresh or f.kind is Kind.VANISHED]
            )
            self._end(record, "returned to service")
        elif progress.outcome == "resumed":
            why = "resumed by an administrator"
            record.set_aside(record.findings, why, self.now + self.settings.dismissal)
            self._end(record, why)
        elif progress.outcome:
            record.set_aside(record.findings, "Slurm has no such node", self.now)
            self._end(record, "removed from Slurm")
        else:
            if progress.phase == "failed" and record.phase != "failed":
                record.held = f"it did not come back well: {progress.detail}"
                self._note(record, f"held for a person: {record.held}")
            spared = f"job(s) {','.join(progress.spared[:10])} may not be requeued"
            record.phase = progress.phase
            record.detail = spared if progress.spared else progress.detail
        return True

    def _look_up(self, record: Record) -> bool:
        """Set aside what is not about the machine that the node has now."""
        if not (faults := self._faults(record)) or record.phase not in ("", "held"):
            return True
        # On the same beat for all held nodes, so that one look at Slurm serves them.
        beat = self.now - self.now % _LOOK_UP_EVERY
        if record.repair:
            record.due = min(record.due, beat + _LOOK_UP_EVERY)
            is_current = record.looked_up_at >= beat
        else:
            is_current = bool(record.looked_up_at and self._restraint(record))
        if is_current:
            return True
        if (census := self.census()) is None:
            return bool(record.repair)
        node, record.looked_up_at = record.node, self.now
        if not census.exists(node):
            record.set_aside(faults, "Slurm has no such node", self.now + _STRANGER_REST)
        elif census.has_no_machine(node):
            record.set_aside(faults, "the node is powered down", self.now)
        elif (boot := census.booted_at(node)) and (census.is_cloud(node) or not record.repair):
            older = [finding for finding in faults if finding.as_of < boot - _BOOT_ROUNDING]
            record.set_aside(older, "the node has booted since", self.now)
        return True

    def _steer(self, record: Record, current: Repair) -> None:
        if record.phase in (*UNDER_WAY, "failed"):
            record.withheld = ""
            return
        if record.action == "ignore":
            self._let_recover(record, current)
            return
        wanted, restraint = self._repair(record, current.id), self._restraint(record)
        if restraint == BREAKER_OPEN and not self._is_of_the_storm(record):
            if _is_harsher(wanted, current):
                self._withhold(record, restraint)
                return
        elif restraint and record.phase == "queued":
            record.begun = record.begun[:-1]
            self._end(record, "")
            self._withhold(record, restraint)
            return
        elif restraint and wanted.action != "hold":
            record.repair = _as_hold(wanted)
            self._withhold(record, restraint)
            return
        if (wanted.action, wanted.grace) != (current.action, current.grace):
            self._note(record, _in_words(wanted))
        record.repair, record.withheld = wanted, ""

    def _let_recover(self, record: Record, current: Repair) -> None:
        record.repair = _as_hold(current)
        if record.held:
            return
        if record.quiet_since is None:
            record.quiet_since = self.now
            record.note(self.now, "no fault is left")
        if self.now >= (quiet_at := record.quiet_since + self.settings.quiet_period):
            self._end(record, "returned to service")
        else:
            record.due, record.detail = min(record.due, quiet_at), "waits for the quiet period"

    def _begin(self, record: Record) -> None:
        record.begun = [at for at in record.begun if self.now - at < self.settings.repair_window]
        if len(record.begun) >= self.settings.max_repairs:
            record.held = f"it keeps failing, after {len(record.begun)} repair(s)"
            self._note(record, f"held for a person: {record.held}")
        record.begun = [*record.begun[-self.settings.max_repairs :], self.now]
        record.repair = self._repair(record, ID_PREFIX + secrets.token_hex(6))
        record.phase, record.withheld, record.approved = "queued", "", False
        self._note(record, _in_words(record.repair))

    def _end(self, record: Record, what: str) -> None:
        record.repair, record.quiet_since, record.requeued = None, None, ()
        record.held = record.phase = record.detail = record.withheld = ""
        if what:
            record.note(self.now, what)

    def _withhold(self, record: Record, why: str) -> None:
        record.withheld = why
        self._note(record, f"would {record.action}, but {why}")

    def _restraint(self, record: Record) -> str:
        if self.settings.mode == "record":
            return RECORD_ONLY
        if record.node in self.excluded:
            return "the site file excludes it"
        return BREAKER_OPEN if self.breaker.is_open and not record.approved else ""

    def _is_of_the_storm(self, record: Record) -> bool:
        taken_at, tripped_at = self.breaker.taken.get(record.node), self.breaker.tripped_at or 0
        return taken_at is not None and taken_at > tripped_at - self.settings.breaker.window

    def _faults(self, record: Record) -> list[Finding]:
        """The findings that the policy acts on, those with the harshest action first."""
        ranks = [
            (ACTIONS.index(self.settings.rule_for(finding).action), finding)
            for finding in record.findings
            if not finding.set_aside
        ]
        return [finding for rank, finding in sorted(ranks, key=lambda pair: -pair[0]) if rank]

    def _action(self, record: Record) -> Action:
        faults = self._faults(record)
        return self.settings.rule_for(faults[0]).action if faults else "ignore"

    def _repair(self, record: Record, repair_id: str) -> Repair:
        faults = self._faults(record)
        rules = [(finding, self.settings.rule_for(finding)) for finding in faults]
        movers = [
            (f, rule) for f, rule in rules if rule.action != "drain" and rule.requeue != "never"
        ]
        graces = [0 if rule.requeue == "forced" else self.settings.grace for _, rule in movers]
        named = [finding.jobs for finding, _ in movers]
        jobs = None if None in named else {job for ids in named for job in ids or ()}
        replaces = record.action == "replace" and not record.held
        return Repair(
            node=record.node,
            id=repair_id,
            action="replace" if replaces else "requeue" if movers else "hold",
            reason=str(faults[0]),
            grace=min(graces, default=None),
            requeue_limit=self.settings.max_requeues,
            jobs=tuple(sorted(jobs)) if movers and jobs is not None else None,
        )

    def _note(self, record: Record, what: str) -> None:
        record.note(self.now, what, next(iter(self._faults(record)), None))


def _as_hold(repair: Repair) -> Repair:
    return repair.model_copy(update={"action": "hold", "grace": None})


def _is_harsher(one: Repair, other: Repair) -> bool:
    is_sooner = one.grace is not None and (other.grace is None or one.grace < other.grace)
    return is_sooner or _FORCE.index(one.action) > _FORCE.index(other.action)


def _in_words(repair: Repair) -> str:
    requeue = f"requeue after {repair.grace:g} s" if repair.grace else "requeue at once"
    steps = [
        "drain",
        repair.grace is not None and requeue,
        repair.action == "replace" and "replace",
    ]
    return "asked to " + ", ".join(step for step in steps if step)
