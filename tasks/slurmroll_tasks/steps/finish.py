"""Start the rollout and run the post-update hook. A failure here undoes nothing."""

from slurmroll.errors import PassingFault
from slurmroll.journal.model import PostUpdate
from slurmroll.rollout import advance, rounds
from slurmroll.rollout.model import Rollout
from slurmroll_tasks.hooks import run_hook
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work


def finish(update: Update) -> Work:
    rollout, owed = update.journal.rollout(update.id), update.journal.post_update()
    if rollout and rollout.pace and not rollout.started:
        first = rounds.look(update.head, starting=update.id)
        return [
            Action(
                first.describe() or "start the rollout", lambda: rounds.apply(update.head, first)
            )
        ]
    if rollout and rollout.fence and not rollout.pace:
        return [_start(update, rollout)]
    if owed and owed.update_id == update.id:
        return [Action("run the post-update hook", lambda: _run_hook(update, owed))]
    if rollout is None:
        return Nothing("no node has to be replaced")
    return Done(f"{len(rollout.waiting)} of {rollout.total} running node(s) still to replace")


def _start(update: Update, rollout: Rollout) -> Action:
    next_move = advance.look(update.head, rollout)

    def start() -> None:
        if advance.apply(update.head, next_move).fence:
            raise PassingFault("no_effect", f"Slurm did not take: {next_move.describe()}")

    return Action(next_move.describe(), start)


def _run_hook(update: Update, owed: PostUpdate) -> None:
    if hook := update.site.hooks.post_update:
        run_hook(update, hook, owed.old, owed.new, revision=owed.revision)
    update.journal.owe_post_update(None)
