"""The point of no return: record the revision and create its rollout."""

from slurmroll.errors import Fault
from slurmroll.journal.model import Committed, PostUpdate
from slurmroll.planner.model import Reload
from slurmroll.revision import Strategy
from slurmroll.rollout import planning
from slurmroll.rollout.model import OutdatedNode, Rollout
from slurmroll.rollout.settings import ENDS_JOBS
from slurmroll.slurm import hostlist
from slurmroll.updates.status import utc_now
from slurmroll_tasks import daemons
from slurmroll_tasks.steps.replace_nodes import outdated
from slurmroll_tasks.steps.restart_slurmctld import require_files
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work


def commit(update: Update) -> Work:
    if (target := update.attempt.target) is None:
        return Nothing(f"revision {update.plan.revision} already is this configuration")
    if update.is_committed:
        return Done(f"revision {target.number}")
    return [Action(f"record revision {target.number}", lambda: _commit(update, target))]


def _commit(update: Update, target: Committed) -> None:
    plan, journal = update.plan, update.journal
    require_files(update)
    if plan.reload is not Reload.NONE:
        if not update.notes.verified:
            raise Fault("not_live", "the controller has not been read back")
        # One that answered and then exited must not be committed.
        if update.cluster.slurmctld.status().state != "running":
            raise daemons.death("slurmctld", update.cluster.slurmctld)
    if plan.nodes.replaced or plan.storage.removed or plan.storage.displaced:
        update.note()
        journal.save_rollout(_rollout(update, target))
    if update.site.hooks.post_update and not plan.is_empty:
        old = update.attempt.config_before
        new = target.inputs.cluster_yaml if target.inputs else None
        call = PostUpdate(update_id=update.id, revision=target.number, old=old, new=new)
        journal.owe_post_update(call)
    if update.attempt.request.rollback_to is not None:
        _withdraw_consent(update)
    journal.commit(target.at(utc_now()))
    journal.prune(update.site.retention.revisions)


def _rollout(update: Update, target: Committed) -> Rollout:
    plan, waiting = update.plan, update.notes.outdated
    pace = planning.pace_for(update.head, update.attempt.request, plan)
    if pace:
        waiting = _in_line(update)
    elif waiting is None:
        waiting = outdated(update) if plan.nodes.replaced else {}
    return Rollout(
        update_id=update.id,
        revision=target.number,
        strategy=plan.strategy,
        fence=update.fence_name("replace") if plan.nodes.replaced else None,
        fence_name=update.fence_name("replace"),
        pace=pace,
        total=len(waiting),
        waiting=waiting,
        # What was displaced is unmounted already, and only its volume is left to detach.
        unmounts=(*plan.storage.removed, *(m for m in plan.storage.displaced if m.volume)),
    )


def _in_line(update: Update) -> dict[str, OutdatedNode]:
    """Noted afresh, since only the first batch was kept from booting the old configuration."""
    nodes, now = outdated(update), update.cluster.clock.now()
    replaced = set(hostlist.expand(update.plan.nodes.replaced))
    for earlier in update.journal.rollouts():
        for name in replaced.intersection(earlier.waiting):
            before = earlier.waiting[name]
            # One that never came back gets its next chance here. One that reboots may be old still.
            if before.phase == "failed" and name not in nodes:
                nodes[name] = OutdatedNode(static=before.static, booted_by=now)
            elif before.phase == "replacing" and name in nodes and nodes[name].booted_by:
                nodes[name] = nodes[name].but(booted_by=now)
    for name, noted in (update.notes.outdated or {}).items():
        if noted.phase == "draining" and name in nodes:
            nodes[name] = nodes[name].but(phase="draining", since=noted.since)
    return nodes


def _withdraw_consent(update: Update) -> None:
    """No job dies for the sake of a revision that is being rolled back."""
    for other in update.journal.rollouts():
        gentle = other
        if other.strategy is Strategy.TERMINATE:
            gentle = gentle.but(strategy=Strategy.DRAIN)
        if other.pace and other.pace.on_deadline in ENDS_JOBS:
            gentle = gentle.but(pace=other.pace.model_copy(update={"on_deadline": None}))
        if other.update_id != update.id and gentle is not other:
            update.journal.save_rollout(gentle)
