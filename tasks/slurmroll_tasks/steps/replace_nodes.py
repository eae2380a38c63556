"""Fence the nodes that are to be replaced. The rollout replaces them, after the commit."""

from slurmroll.cluster import nodes as states
from slurmroll.cluster.interface import NodeCommand
from slurmroll.planner.model import Controller
from slurmroll.rollout import planning
from slurmroll.rollout.advance import note_outdated
from slurmroll.rollout.model import OutdatedNode
from slurmroll.rollout.settings import Pace
from slurmroll.rollout.survey import Survey
from slurmroll.slurm import hostlist
from slurmroll_tasks import fences
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work

# After that, clustermgtd ends the machine as an orphan once its node is gone.
_PATIENCE_FOR_RELAUNCHED = 5.0


def replace_nodes(update: Update) -> Work:
    if relaunched := _relaunched(update):
        description = f"power down {hostlist.fold(relaunched)}, which clustermgtd launched again"
        return [Action(description, lambda: _power_down_again(update, relaunched))]
    if not (replaced := update.plan.nodes.replaced):
        return Nothing("no node has to be replaced")
    if update.plan.controller is Controller.DOWN:
        return Nothing("slurmctld is down, so the nodes are replaced without a fence")
    if pace := planning.pace_for(update.head, update.attempt.request, update.plan):
        return _fence_first_batch(update, pace)
    owed = fences.fence(update, update.fence_name("replace"), hostlist.expand(replaced))
    if update.notes.outdated is None:
        # Now, since a restart hides every boot time until its node registers again.
        owed.append(Action("note each node's boot", lambda: update.note(outdated=outdated(update))))
    return owed or Done(f"fenced {replaced}")


def outdated(update: Update) -> dict[str, OutdatedNode]:
    target = update.attempt.target
    static = set(hostlist.expand(target.revision.static_nodes if target else ""))
    return note_outdated(update.cluster, hostlist.expand(update.plan.nodes.replaced), static)


def _fence_first_batch(update: Update, pace: Pace) -> Work:
    owed = []
    if (nodes := update.notes.outdated) is None:
        nodes, now = outdated(update), update.cluster.clock.now()
        for name in planning.first_batch(Survey(update.head), pace, nodes)[0]:
            nodes[name] = nodes[name].but(phase="draining", since=now)
        owed.append(Action("note each node's boot", lambda: update.note(outdated=nodes)))
    first = [name for name, node in nodes.items() if node.phase == "draining"]
    owed += fences.fence(update, update.fence_name("replace"), first)
    return owed or Done(f"fenced the first batch: {hostlist.fold(first) or 'no node yet'}")


def _relaunched(update: Update) -> list[str]:
    """Vacated nodes that got a new machine before clustermgtd was stopped."""
    removed = set(hostlist.expand(update.plan.nodes.removed))
    vacated = removed.intersection(hostlist.expand(update.notes.seen_down))
    live = update.slurm.nodes() if vacated else {}
    return [
        name
        for name in sorted(vacated)
        if not states.is_off(live.get(name)) and "power_down" not in live[name].flags
    ]


def _power_down_again(update: Update, names: list[str]) -> None:
    # They have been fenced since before they went down, so there is no job to end.
    fences.power_down(update, names, NodeCommand.POWER_DOWN_FORCE)
    fences.await_off(update, names, _PATIENCE_FOR_RELAUNCHED)
