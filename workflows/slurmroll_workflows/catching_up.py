"""Brings the hosts that missed an update to the live revision, and then lifts their fence."""

import logging
from collections.abc import Mapping
from contextlib import suppress

from slurmroll.cluster.hosts import Seen, Unseen, Visit
from slurmroll.head_node import HeadNode
from slurmroll.journal.lock import Busy
from slurmroll.journal.model import Committed, HostWork, Lag
from slurmroll.planner import behind, shares
from slurmroll.planner.estate import Estate
from slurmroll.sealing.opening import Secrets
from slurmroll.slurm import hostlist
from slurmroll.updates.names import HOST_STEPS
from slurmroll_tasks import readiness
from slurmroll_tasks.runner import Runner
from slurmroll_tasks.visits import fault_in, visit_for

logger = logging.getLogger("slurmroll")

SOONEST, LATEST = 2.0, 60.0


class CatchingUp:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._head = runner, runner.head
        self._due, self._interval = 0.0, SOONEST
        self._waiting_for: set[str] = set()
        self._fence_is_known = False

    def tick(self) -> None:
        """It can take as long as SSH waits for a host, so give it a thread of its own."""
        head, now = self._head, self._head.cluster.clock.now()
        lags = behind.lags(head.journal)
        if lags.keys() - self._waiting_for:
            self._due, self._interval = now, SOONEST
        self._waiting_for = set(lags)
        if now < self._due or (self._fence_is_known and not lags) or _is_busy(head):
            return
        self._due, self._interval = now + self._interval, min(self._interval * 1.1, LATEST)
        live = head.journal.current()
        if live is None or live.revision.hosts is None:
            self._fence_is_known = True
            return
        # Without the lock, which hosts that stay down must not keep from updates.
        knocks = {} if self._runner.board.live().paused else dict.fromkeys(lags, Visit())
        answers = head.cluster.hosts.visit(live.revision.hosts, knocks)
        back = [name for name, seen in answers.items() if isinstance(seen, Seen)]
        limit = head.site.timing.step
        with suppress(Busy), head.lock.hold(wait=0, limit=limit, inheritable=False):
            if _is_busy(head) or head.journal.live_number() != live.number:
                return
            self._fence_is_known = False
            is_up = head.cluster.slurm.ping()
            # A slurmd needs the controller, and a backup may be standing in for it.
            if back and (is_up or shares.keeps_controller_stopped(live.revision)):
                catch_up(head, live, back)
            if is_up:
                behind.keep_fence(head.journal, head.cluster.slurm)
                self._fence_is_known = True


def catch_up(head: HeadNode, live: Committed, names: list[str]) -> None:
    """The caller holds the lock."""
    opener = Secrets(head.site.state_dir)
    estate = Estate(head, shares.opened(head, live.revision, opener), opener)
    lags = dict(estate.lags)
    debts = {name: estate.debts_of_lag(name, lags[name]) for name in names if name in lags}
    survey = estate.look(debts, {})
    problems = {name: unseen.reason for name, unseen in survey.unseen.items()}
    visits: dict[str, Visit] = {}
    idle: set[str] = set()
    for judged, alike in survey.judged:
        paths = [change.path for change in judged.work.writes]
        paths += (change.path for change in judged.work.entries)
        if judged.edited:
            why = f"{judged.edited[0]} was edited there by hand; submit with --overwrite-edits"
            problems |= dict.fromkeys(alike, why)
        elif outside := estate.outside_roots(paths):
            problems |= dict.fromkeys(alike, f"{outside[0]} is outside the site's write roots")
        else:
            visits |= dict.fromkeys(alike, visit_for(judged.work, HOST_STEPS))
            idle.update(alike if _lacks_slurmd(estate.shares.get(alike[0]), judged.work) else ())
    # Before the act: after a crash, a file may be new and its daemon not.
    touched = {name: {"touched": True} for name, visit in visits.items() if visit.acts}
    behind.save(head.journal, lags := _changed(lags, touched))
    for name, seen in head.cluster.hosts.visit(estate.roster, visits).items():
        if isinstance(seen, Unseen):
            problems[name] = seen.reason
        elif fault := fault_in(name, visits[name], seen):
            problems[name] = opener.hide(fault.message)
    current = visits.keys() - problems.keys()
    # Slurm takes minutes to notice, and a job that it sent there would fail.
    lags |= dict.fromkeys(current & idle, Lag(revision=live.number, reason="slurmd is not running"))
    current -= idle
    if current and not shares.keeps_controller_stopped(live.revision):
        # It may have booted, and registered, with the old files.
        undrained = hostlist.expand(behind.stored(head.journal).undrained)
        readiness.readmit(head, current.intersection(undrained))
    lags = _changed(lags, {name: {"reason": why} for name, why in problems.items()})
    behind.save(head.journal, {name: lags[name] for name in lags.keys() - current})
    if current:
        logger.info("%s caught up with revision %d", hostlist.fold(current), live.number)


def _lacks_slurmd(share: shares.Share | None, work: HostWork) -> bool:
    """Whether it is a node whose slurmd somebody has stopped, which is not ours to start."""
    daemons = share.daemons if share else ()
    left_as_found = any(daemon.name == "slurmd" and daemon.started is None for daemon in daemons)
    return left_as_found and "slurmd" not in work.running and not work.verbs("slurmd")


def _changed(
    lags: Mapping[str, Lag], changes: Mapping[str, Mapping[str, object]]
) -> dict[str, Lag]:
    return {name: lag.model_copy(update=changes.get(name)) for name, lag in lags.items()}


def _is_busy(head: HeadNode) -> bool:
    """Whether an update has planned on the list as it is, or the head node's files are not live."""
    journal = head.journal
    is_open = any(not journal.notes(update_id).parked for update_id in journal.attempt_ids())
    return is_open or bool(journal.leftovers())
