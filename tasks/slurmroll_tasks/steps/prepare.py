"""Validate, plan, rehearse and snapshot. Everything slow happens here, and nothing live changes."""

from slurmroll.errors import Refused
from slurmroll.planner.build import plan_attempt
from slurmroll.planner.model import Plan, Reload
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Work

# Room for the snapshots, for the notes, and for a second copy of each while it is replaced.
_RESERVE_FACTOR = 4


class PlanRefused(Refused):
    """Carries the plan, so that the operator can see what the update would have done."""

    def __init__(self, plan: Plan) -> None:
        refusal = Refused.because(plan.findings)
        super().__init__(refusal.code, refusal.message, plan.findings)
        self.plan = plan


def prepare(update: Update) -> Work:
    # Planning again in mid-update would take half-installed files for the snapshot.
    if update.prepared and update.prepared.run == update.run and not update.notes.parked:
        return Done(summary(update.plan))
    return [Action("plan, rehearse and snapshot", lambda: _plan(update))]


def summary(plan: Plan) -> str:
    if plan.is_empty:
        return "the cluster already has this configuration"
    parts = [f"{len(plan.files)} file(s) to change"]
    if plan.reload is not Reload.NONE:
        parts.append(f"{plan.reload}, since {plan.reload_reason}; rehearsal {plan.rehearsal}")
    if plan.hosts and plan.hosts.over_ssh:
        parts.append(f"SSH to {plan.hosts.over_ssh}")
    return "; ".join(parts)


def _plan(update: Update) -> None:
    journal, returning = update.journal, update.notes.parked
    if not returning:
        journal.close_attempt(update.id)  # of an earlier run
        update.reload()
    attempt, base = plan_attempt(update.head, update.id, update.run, update.submitted_request())
    if not attempt.plan.allowed:
        raise PlanRefused(attempt.plan)
    if not attempt.plan.is_empty:
        snapshots = sum(len(write.before.content) for write in attempt.writes if write.before)
        journal.reserve_space(_RESERVE_FACTOR * snapshots)
    if journal.current() is None:
        journal.commit(base)
    journal.open_attempt(attempt, keep_notes=returning)
    update.reload()
    if returning:
        update.note(parked=False)
