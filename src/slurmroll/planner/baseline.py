"""The revision that an update starts from, and the one that it aims for."""

from dataclasses import dataclass

from slurmroll import dialects
from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Committed
from slurmroll.planner import adoption
from slurmroll.revision import Inputs, Revision, Strategy, Transition
from slurmroll.updates.request import Request


@dataclass(frozen=True)
class Ends:
    base: Committed
    inputs: Inputs | None  # None: back to files that were adopted without their configuration
    revision: Revision
    transition: Transition
    outside_update: Finding | None


def ends_of(head: HeadNode, request: Request) -> Ends:
    """Raises `Refused` if the request cannot be rendered."""
    base, outside_update = head.journal.current(), None
    if base and (overwritten := adoption.after_outside_update(head, base)):
        base, outside_update = overwritten
    earlier = base.inputs if base else adoption.adopted_inputs(head)
    inputs: Inputs | None
    if given := dialects.inputs_of(request, earlier):
        inputs = dialects.resolve(given, head.site, earlier, head.read)
        revision = dialects.render(inputs, head.site)
    else:
        stored = _stored(head, request.rollback_to or 0)
        inputs, revision = stored.inputs, stored.revision
    if base is None:
        if earlier and inputs and not earlier.instance_types:
            earlier = earlier.model_copy(update={"instance_types": inputs.instance_types})
        base = adoption.revision_zero(head, earlier, revision)
    transition = _transition(head, request, base.inputs, inputs)
    return Ends(base, inputs, revision, transition, outside_update)


def _stored(head: HeadNode, number: int) -> Committed:
    if stored := head.journal.revision(number):
        return stored
    numbers = head.journal.revision_numbers()
    kept = f"{numbers[0]} to {numbers[-1]} are kept" if numbers else "none is recorded yet"
    raise Refused("no_such_revision", f"there is no revision {number}: {kept}")


def _transition(
    head: HeadNode, request: Request, old: Inputs | None, new: Inputs | None
) -> Transition:
    # A rollback inherits no consent, so the old file's TERMINATE does not count.
    strategy = request.strategy or (None if request.config else Strategy.DRAIN)
    if new is None:
        return Transition(strategy=strategy or Strategy.DRAIN)

    def judged(fleet_running: bool) -> Transition:
        return dialects.transition(
            old,
            new,
            head.site,
            change_set=request.change_set,
            strategy=strategy,
            fleet_running=fleet_running,
            provisioned=request.provisioned or bool(head.site.hooks.provision),
        )

    verdict = judged(True)
    # Asking for the fleet's status takes a call to AWS, so only when the answer could matter.
    if verdict.findings and head.cluster.fleet.status() == "STOPPED":
        return judged(False)
    return verdict
