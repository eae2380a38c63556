"""What is known of a node's health, and how a report changes that."""

from collections.abc import Iterable

from pydantic import Field

from slurmroll.health.status import Deed, Finding, NodeHealth
from slurmroll.health.verdict import MILDNESS, Verdict
from slurmroll.rollout.repairs import Repair

MAX_FINDINGS = 64
MAX_DEEDS = 20
MAX_REMEMBERED = 256
MAX_SOURCES = 16
BREAKER_OPEN = "the breaker is open"


class Record(NodeHealth):
    """With what only the worker needs."""

    repair: Repair | None = None
    begun: list[float] = Field(default_factory=list)  # when each recent repair began
    requeued: tuple[str, ...] = ()
    quiet_since: float | None = None
    approved: bool = False  # by the reset of the breaker
    looked_up_at: float = 0  # in Slurm, for the findings that it has now
    due: float = 0  # when to decide again, even without a report
    seen: list[str] = Field(default_factory=list)  # ids of reports and log lines
    cleared_at: dict[str, float] = Field(default_factory=dict)  # by source and scope

    @property
    def standing(self) -> str:
        """The database counts on `clear` coming first in the alphabet."""
        if self.withheld == BREAKER_OPEN:
            return "waiting"
        if self.held:
            return "held"
        if self.action != "ignore":
            return "faulty"
        return "recovering" if self.repair else "noted" if self.findings else "clear"

    def note(self, now: float, what: str, cause: Finding | None = None) -> None:
        deed = Deed(
            at=now, what=what, report=cause.report if cause else None, cause=str(cause or "")
        )
        if not self.history or self.history[-1].model_copy(update={"at": now}) != deed:
            self.history = [*self.history, deed][-MAX_DEEDS:]

    def set_aside(self, findings: Iterable[Finding], why: str, revives_at: float) -> None:
        keys, change = {f.key for f in findings}, {"set_aside": why, "revives_at": revives_at}
        self.findings = [f.model_copy(update=change) if f.key in keys else f for f in self.findings]

    def forget(self, findings: Iterable[Finding]) -> None:
        """The reports that they came from cannot bring them back."""
        gone = {finding.key: finding for finding in findings}
        self.findings = [finding for finding in self.findings if finding.key not in gone]
        for (source, check, device, _), finding in gone.items():
            if finding.time is not None:
                self._mark(source, check, device, finding.time + 0.001)

    def absorb(self, verdict: Verdict, report: str, by: str, seen_at: float) -> None:
        """Whatever in it is a duplicate, or older than what is known, changes nothing."""
        if verdict.id and not self._is_new(f"{verdict.source} {verdict.id}"):
            return
        self.last_report, source = seen_at, verdict.source
        self.doubts.pop(source, None)
        if verdict.unknown and len(self.doubts) < MAX_SOURCES:
            self.doubts[source] = "; ".join(verdict.notes[:3])

        kept = {finding.key: finding for finding in self.findings}
        said = [
            Finding(
                **dict(symptom) | {"time": verdict.time if symptom.time is None else symptom.time},
                source=source,
                report=verdict.id or report,
                by=by,
                jobs=verdict.jobs,
                first_seen=seen_at,
                last_seen=seen_at,
            )
            for symptom in verdict.findings
        ]
        repeated = {finding.key for finding in said}
        for key, old in list(kept.items()):
            is_covered = old.source == source and any(map(old.is_in, verdict.covers))
            if is_covered and key not in repeated and _is_later(verdict.time, old.time):
                del kept[key]
        for new in said:
            is_news = not new.event or self._is_new(f"{source} {new.event}")
            if is_news and not self._was_cleared_since(new):
                earlier = kept.get(new.key)
                kept[new.key] = _merged(earlier, new) if earlier else new
                if not earlier or earlier.set_aside != kept[new.key].set_aside:
                    self.looked_up_at = 0
        if verdict.time is not None:
            for check, device in verdict.covers:
                self._mark(source, check, device, verdict.time)
        self.findings = _bounded(kept.values())

    def _is_new(self, name: str) -> bool:
        """A name that keeps coming is never the one to be forgotten."""
        others = [other for other in self.seen if other != name]
        is_new, self.seen = len(others) == len(self.seen), [*others, name][-MAX_REMEMBERED:]
        return is_new

    def _mark(self, source: str, check: str | None, device: str | None, time: float) -> None:
        scope = repr((source, check, device))
        self.cleared_at[scope] = max(time, self.cleared_at.pop(scope, time))
        if len(self.cleared_at) > MAX_REMEMBERED:
            del self.cleared_at[next(iter(self.cleared_at))]

    def _was_cleared_since(self, finding: Finding) -> bool:
        return finding.time is not None and any(
            self.cleared_at.get(repr((finding.source, check, device)), 0) > finding.time
            for check in (finding.check, None)
            for device in (finding.device, None)
        )


def _is_later(time: float | None, earlier: float | None) -> bool:
    """Reports without a time count in the order of their arrival."""
    return time is None or earlier is None or time > earlier


def _merged(old: Finding, new: Finding) -> Finding:
    # A report that asks for nothing is no all-clear either.
    if not _is_later(new.time, old.time) or new.at_most == "ignore" != old.at_most:
        return old
    if old.set_aside and (new.event or new.last_seen >= old.revives_at):
        return new
    kept = ("report", "by", "first_seen", "set_aside", "revives_at")
    return new.model_copy(update={name: getattr(old, name) for name in kept})


def _bounded(findings: Iterable[Finding]) -> list[Finding]:
    ranked = sorted(
        findings, key=lambda f: (bool(f.set_aside), MILDNESS[f.kind], f.first_seen, f.key)
    )
    if len(ranked) <= MAX_FINDINGS:
        return ranked
    # No source can clear this one, so a fault that did not fit is not taken for healed.
    rest = {"source": "slurmroll", "check": "", "device": "", "message": "and further findings"}
    last = ranked[MAX_FINDINGS - 1].model_copy(update=rest)
    return [*(f for f in ranked[: MAX_FINDINGS - 1] if f.key != last.key), last]
