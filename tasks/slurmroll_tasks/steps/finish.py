"""Start the rollout. A failure here undoes nothing, and the worker goes on trying."""

from slurmroll.errors import PassingFault
from slurmroll.rollout import advance
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work


def finish(update: Update) -> Work:
    if (rollout := update.journal.rollout(update.id)) is None:
        return Nothing("no node has to be replaced")
    if rollout.fence is None:
        return Done(f"{len(rollout.waiting)} of {rollout.total} running node(s) still to replace")
    next_move = advance.look(update.head, rollout)

    def start() -> None:
        if advance.apply(update.head, next_move).fence:
            raise PassingFault("no_effect", f"Slurm did not take: {next_move.describe()}")

    return [Action(next_move.describe(), start)]
