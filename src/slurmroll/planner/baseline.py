"""The revision that an update starts from, and the one that it aims for."""

from dataclasses import dataclass

from slurmroll import dialects
from slurmroll.errors import Refused
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Committed
from slurmroll.planner import files
from slurmroll.revision import Inputs, Revision, Strategy, Transition
from slurmroll.updates.request import Request
from slurmroll.updates.status import HistoryEntry, utc_now


@dataclass(frozen=True)
class Ends:
    base: Committed
    inputs: Inputs | None  # None: back to files that were adopted without their configuration
    revision: Revision
    transition: Transition


def ends_of(head: HeadNode, request: Request) -> Ends:
    """Raises `Refused` if the request cannot be rendered."""
    current = head.journal.current()
    earlier = current.inputs if current else dialects.adopt(head.site, head.read)
    if request.config:
        inputs: Inputs | None = Inputs(
            config=request.config,
            instance_types=request.instance_types or (earlier.instance_types if earlier else None),
            storage_data=request.storage_data or (earlier.storage_data if earlier else None),
        )
        assert inputs is not None
        revision = dialects.render(inputs, head.site)
    else:
        stored = _stored(head, request.rollback_to or 0)
        inputs, revision = stored.inputs, stored.revision
    base = current or _adopt(head, earlier, inputs, revision)
    return Ends(base, inputs, revision, _transition(head, request, base.inputs, inputs))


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
            provisioned=request.provisioned,
        )

    verdict = judged(True)
    # Asking for the fleet's status takes a call to AWS, so only when the answer could matter.
    if verdict.findings and head.cluster.fleet.status() == "STOPPED":
        return judged(False)
    return verdict


def _adopt(
    head: HeadNode, adopted: Inputs | None, wanted: Inputs | None, target: Revision
) -> Committed:
    """Revision 0: the files on disk."""
    if adopted and wanted and not adopted.instance_types:
        adopted = adopted.model_copy(update={"instance_types": wanted.instance_types})
    try:
        expected = dialects.render(adopted, head.site) if adopted else None
    except Refused:
        expected = None
    known = {file.path: file for file in expected.files} if expected else {}
    found, fingerprints = [], {}
    for path, file in ({file.path: file for file in target.files} | known).items():
        if (content := head.read(path)) is None:
            continue
        found.append(file.model_copy(update={"content": files.without_secrets(file, content)}))
        # Where the old configuration is known, so is what someone has since changed by hand.
        generated = files.wanted_content(file, content)
        edited = path in known and not files.same_meaning(file, content, generated)
        fingerprints[path] = files.fingerprint(file, generated if edited else content)
    return Committed(
        entry=HistoryEntry(
            revision=0, update_id=None, source="the files on disk", committed_at=utc_now()
        ),
        inputs=adopted,
        revision=Revision(
            files=tuple(found),
            mounts=expected.mounts if expected else (),
            static_nodes=(expected or target).static_nodes,
        ),
        fingerprints=fingerprints,
    )
