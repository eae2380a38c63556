"""Submitting wave after wave. Nothing is stored: the updates' own records are the run's state."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from slurmroll.client import Client
from slurmroll.errors import Fault, Refused, Unreachable, WaitTimedOut
from slurmroll.fleet.file import Wave
from slurmroll.fleet.gate import Verdict, judge
from slurmroll.store import watching
from slurmroll.updates.names import Outcome, State
from slurmroll.updates.request import Request
from slurmroll.updates.status import Status

Result = TypeVar("Result")

SHORTEST_PAUSE = 0.2
_REST_PER_WORK = 4  # so that looking at hundreds of clusters does not keep Redis or the API busy


@dataclass
class Member:
    wave: Wave
    request: Request
    update_id: str | None = None  # its own, or the earlier one that made the same change
    verdict: Verdict = "not submitted"
    detail: str = ""
    is_settled: bool = False  # nothing is left that could fail

    @property
    def cluster(self) -> str:
        return self.request.cluster


class FleetRun:
    def __init__(self, client: Client, waves: Sequence[Wave]) -> None:
        self._client = client
        self._waves = [[Member(wave, request) for request in wave.requests] for wave in waves]
        self.members = [member for wave in self._waves for member in wave]

    def apply(self, timeout: float | None = None) -> Iterator[Member]:
        """Yields each member that has news. Raises `Fault` at the first failure.

        `Unreachable` and `WaitTimedOut` leave what was submitted to go on.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        for wave in self._waves:
            for member in wave:
                self._submit(member)
                if self._look(member):
                    yield member
                yield from self._stop_if_failed(member)
            yield from self._await(wave, deadline)

    def _submit(self, member: Member) -> None:
        try:
            member.update_id = _patiently(lambda: self._client.send(member.request)).id
        except Refused as error:
            member.verdict, member.detail, member.is_settled = "failed", error.message, True

    def _await(self, wave: list[Member], deadline: float) -> Iterator[Member]:
        heard_at = time.monotonic()
        while True:
            began = time.monotonic()
            # Earlier waves too, whose rollouts go on and may yet halt.
            for member in self.members:
                if member.update_id and not member.is_settled and self._look(member):
                    yield member
                    yield from self._stop_if_failed(member)
            if not (awaited := [member for member in wave if member.verdict != "passed"]):
                return
            now, names = time.monotonic(), _listed(awaited)
            if any(member.verdict != "away" for member in awaited):
                heard_at = now
            elif now - heard_at > watching.PATIENCE:
                raise Unreachable("worker_away", f"no worker runs for {names}, whose updates wait")
            if now >= deadline:
                raise WaitTimedOut("wait_timed_out", f"wave {wave[0].wave.name} waits for {names}")
            time.sleep(min(max(SHORTEST_PAUSE, (now - began) * _REST_PER_WORK), deadline - now))

    def _look(self, member: Member) -> bool:
        """Whether there is news."""
        if member.is_settled:
            return True
        before = (member.verdict, member.detail)
        status = _patiently(lambda: self._deciding_status(member))
        member.verdict, member.detail = judge(status, member.wave.until)
        if status.id != member.request.id:
            member.detail = f"unchanged since update {status.id}: {member.detail}"
        member.update_id = status.id
        member.is_settled = status.is_final and (
            status.rollout is None or status.rollout.state == "done"
        )
        return (member.verdict, member.detail) != before

    def _deciding_status(self, member: Member) -> Status:
        """Applying a file again must not carry a change past the canaries that it failed."""
        assert member.update_id
        status = self._client.status(member.update_id)
        if status.outcome is Outcome.UNCHANGED and status.state is State.SUCCEEDED:
            for entry in self._client.history(member.cluster):
                if entry.revision == status.base_revision and entry.update_id:
                    with suppress(Refused):  # retention has dropped it
                        return self._client.status(entry.update_id)
        return status

    def _stop_if_failed(self, member: Member) -> Iterator[Member]:
        if member.verdict != "failed":
            return
        why = f"{member.cluster} failed in wave {member.wave.name}"
        for other in self.members:
            if other.verdict in ("waiting", "away") and self._withdraw(other, why):
                yield other
        see = f"; see: slurmroll status {member.update_id}" if member.update_id else ""
        raise Fault("fleet_stopped", f"{why}, so nothing more is submitted{see}")

    def _withdraw(self, member: Member, why: str) -> bool:
        """Or it would apply the faulty change hours later, with nobody watching."""
        status = _patiently(lambda: self._deciding_status(member))
        if status.state not in (State.QUEUED, State.WAITING) or status.id != member.request.id:
            return self._look(member)
        try:
            _patiently(lambda: self._client.cancel(status.id, why))
        except Refused as error:
            member.detail += f"; it could not be cancelled: {error.message}"
        else:
            member.verdict, member.detail = "withdrawn", "its update is cancelled"
        return True


def _patiently(call: Callable[[], Result]) -> Result:
    """Outlasts a restart or a failover of Redis. Every call here is safe to repeat."""
    give_up = time.monotonic() + watching.PATIENCE
    while True:
        try:
            return call()
        except Unreachable:
            if time.monotonic() > give_up:
                raise
            time.sleep(SHORTEST_PAUSE)


def _listed(members: Sequence[Member]) -> str:
    more = f" and {len(members) - 10} more" if len(members) > 10 else ""
    return ", ".join(member.cluster for member in members[:10]) + more
