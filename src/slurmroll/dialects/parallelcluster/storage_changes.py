"""What a change of `SharedStorage` means for the mounts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from slurmroll.dialects.parallelcluster.changes import Change
from slurmroll.dialects.parallelcluster.policies import Policy
from slurmroll.dialects.parallelcluster.rules import Situation
from slurmroll.dialects.parallelcluster.schema.storage import Storage
from slurmroll.documents.tree import Level
from slurmroll.revision import Mount

# No key of the configuration: it stands for what the storage data says.
SOURCE = "SharedStorage[].Source"
MOUNT_SHAPES = ("SharedStorage", "SharedStorage[].MountDir", SOURCE)


def changes_mounts(change: Change) -> bool:
    return change.shape in MOUNT_SHAPES


@dataclass(frozen=True, slots=True)
class StorageChanges:
    situation: Situation
    old: Mapping[str, Mount]
    new: Mapping[str, Mount]

    def in_the_data(self, found: list[Change]) -> list[Change]:
        """Items that read as before, yet are now mounted from somewhere else."""
        named = {change.name_in("SharedStorage") for change in found}
        return [
            Change(f"SharedStorage[{name}].Source", old.source, new.source, Policy.STORAGE)
            for name, new in self.new.items()
            if name not in named and (old := self.old.get(name)) and old.source != new.source
        ]

    def uncreated(self, change: Change) -> bool:
        item = self._unplaced(change)
        return item is not None and item.is_created_by_cluster

    def remarks(self, change: Change) -> Iterator[tuple[str, str, Level]]:
        """The code, message and level of each finding."""
        if not changes_mounts(change):
            return
        name, situation = change.name_in("SharedStorage"), self.situation
        removed = situation.new.storage(name) is None
        if self.uncreated(change):
            message = (
                "the storage must be created first, even with a provision hook; "
                "then give its id in the configuration or with --storage-data"
            )
            yield "needs_provisioning", message, "error"
        elif self._unplaced(change):
            message = "its DNS name and mount path are not known; pass them with --storage-data"
            yield "storage_unknown", message, "error"
        elif situation.fleet_running and not (
            situation.replaces_nodes or situation.obstacle(change)
        ):
            verb = "keep" if removed else "lack"
            message = (
                f"nodes that run now will {verb} this mount; "
                "set QueueUpdateStrategy to DRAIN or TERMINATE to replace them"
            )
            yield f"nodes_{verb}_storage", message, "warning"
        old = situation.old.storage(name)
        if removed and name not in self.old:
            message = "where it is mounted from is not known, so unmount it by hand"
            yield "not_applied", message, "warning"
        if removed and old and old.is_created_by_cluster:
            message = "slurmroll deletes no storage, whatever its DeletionPolicy says"
            yield "storage_kept", message, "info"

    def _unplaced(self, change: Change) -> Storage | None:
        name = change.name_in("SharedStorage")
        unknown = changes_mounts(change) and name not in self.new
        return self.situation.new.storage(name) if unknown else None
