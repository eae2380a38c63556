"""What the journal stores. Snapshots can hold secrets, so none of this goes to Redis whole."""

from datetime import datetime

from pydantic import Field

from slurmroll.cluster.interface import FileState
from slurmroll.frozen import Frozen
from slurmroll.planner.model import Plan
from slurmroll.revision import Inputs, Revision
from slurmroll.rollout.model import OutdatedNode
from slurmroll.updates.names import Outcome
from slurmroll.updates.request import Request
from slurmroll.updates.status import Error, HistoryEntry


class Committed(Frozen):
    """A revision that went live, or as number 0 the files that were adopted."""

    entry: HistoryEntry
    inputs: Inputs | None
    revision: Revision
    fingerprints: dict[str, str]  # of our part of each file, as it was left on disk

    @property
    def number(self) -> int:
        return self.entry.revision

    def at(self, moment: datetime) -> "Committed":
        entry = self.entry.model_copy(update={"committed_at": moment})
        return self.model_copy(update={"entry": entry})


class Write(Frozen):
    """One file's snapshot and its staged content. None means absent."""

    path: str
    before: FileState | None
    after: FileState | None


class Attempt(Frozen):
    """All that `prepare` decided. The later steps need nothing else, not even Redis."""

    update_id: str
    run: int
    request: Request
    plan: Plan
    target: Committed | None  # None if there is nothing new to record
    writes: tuple[Write, ...] = ()  # in the order in which they are made
    controller_instance: str = ""
    changed_settings: tuple[str, ...] = ()
    cloud_nodes: str = ""  # host list: those that come, go or change shape and can be powered down
    static_before: str = ""  # host list
    file_states: dict[str, str] = Field(default_factory=dict)  # of partitions, before the update
    restated_partitions: tuple[str, ...] = ()  # the update itself changes their State


class Notes(Frozen):
    """What an attempt may have done. Each is written before the act, so a crash hides nothing."""

    acted: bool = False
    parked: bool = False
    fenced: bool = False
    consented_jobs: tuple[str, ...] = ()
    closed_partitions: dict[str, str] = Field(default_factory=dict)  # name: its earlier state
    drains: dict[str, str] = Field(default_factory=dict)  # node: a reason that power-down clears
    powering_down: str = ""  # host list
    seen_down: str = ""  # host list
    mounted: tuple[str, ...] = ()
    persisted: tuple[str, ...] = ()
    outdated: dict[str, OutdatedNode] | None = None
    files_touched: bool = False
    # Partition states that someone set by hand and a reload would revert. None: not looked at.
    kept_states: dict[str, str] | None = None
    reconfigured: bool = False
    verified: bool = False

    abandoned: Error | None = None  # why it was undone without Redis's knowledge
    undo_probed: bool = False
    undo_blocked: str = ""  # why the new files stay
    undo_reloaded: bool = False
    powered_up: bool = False
    settled: Outcome | None = None
    remarks: tuple[str, ...] = ()

    @property
    def reload_begun(self) -> bool:
        return self.kept_states is not None


class Window(Frozen):
    """Exists from just before clustermgtd is stopped until it runs again."""

    update_id: str
    instance: str  # of the clustermgtd that was running
    give_up_at: float  # leaves room for an undo
    deadline: float
