"""Attach volumes and wait for new file systems, which can take minutes, while clustermgtd runs."""

from functools import partial

from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import Mount, Volume
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, NotYet, Work


def attach_storage(update: Update) -> Work:
    if not (added := update.plan.storage.added):
        return Nothing("no storage is added")
    volumes, owed = update.cluster.volumes, []
    for mount in added:
        if mount.volume is None:
            if mount.directory not in update.notes.probed:
                owed.append(Action(f"reach {mount.source}", partial(_probe, update, mount)))
        elif (device := volumes.device(mount.volume)) is None:
            attach = partial(_attach, update, mount.volume)
            owed.append(Action(f"attach {mount.source}, and format it if it is blank", attach))
        elif volumes.file_system(device) is None:
            blank = f"format {mount.source}, which is blank, as {mount.fstype}"
            owed.append(Action(blank, partial(volumes.format, device, mount.fstype)))
    return owed or Done(f"ready to mount {', '.join(mount.source for mount in added)}")


def detach_owed(update: Update) -> list[Action]:
    """The volumes that this update attached, unless a later revision has taken them up."""
    volumes, current = update.cluster.volumes, update.journal.current()
    in_use = {mount.volume for mount in current.revision.mounts} if current else set()

    def detach(volume: Volume) -> None:
        volumes.detach(volume)
        update.note(attached=tuple(other for other in update.notes.attached if other != volume))

    return [
        Action(f"detach {','.join(volume.ids)}", partial(detach, volume))
        for volume in update.notes.attached
        if volume not in in_use
    ]


def _attach(update: Update, volume: Volume) -> NotYet | None:
    volumes, attached = update.cluster.volumes, update.notes.attached
    if volume not in attached and not volumes.is_attached(volume):
        update.note(attached=(*attached, volume))
    volumes.attach(volume)
    names = ",".join(volume.ids)
    return None if volumes.device(volume) else _not_yet(update, f"{names} to attach")


def _probe(update: Update, mount: Mount) -> NotYet | None:
    try:
        update.cluster.mounts.probe(mount)
    except PassingFault as fault:
        return _not_yet(update, f"{mount.source} to answer ({fault})")
    update.note(probed=(*update.notes.probed, mount.directory), acted=update.notes.acted)
    return None


def _not_yet(update: Update, what: str) -> NotYet:
    limit = update.site.timing.storage
    overdue = Fault("storage_not_ready", f"waited {limit:g} s in vain for {what}")
    return NotYet(f"waiting for {what}", limit, overdue, gives_way=True)
