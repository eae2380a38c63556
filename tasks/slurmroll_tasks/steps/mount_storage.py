"""Mount and persist the file systems that are new."""

from functools import partial

from slurmroll.planner.guards import is_persisted
from slurmroll.revision import Mount
from slurmroll_tasks import window
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work


def mount_storage(update: Update) -> Work:
    if not (wanted := update.plan.mounts):
        return Nothing("no storage is added")
    mounts = update.cluster.mounts
    mounted, fstab = mounts.mounted(), mounts.persisted()
    owed = [
        Action(f"mount {mount.source} at {mount.directory}", partial(_mount, update, mount))
        for mount in wanted
        if mount.directory not in mounted
    ]
    # Only what is seen to mount goes into fstab, where a bad line could hang the next boot.
    owed = owed or [
        Action(f"add {mount.directory} to fstab", partial(_persist, update, mount))
        for mount in wanted
        if not is_persisted(mount, fstab)
    ]
    return owed or Done(f"mounted {', '.join(mount.directory for mount in wanted)}")


def unmount_owed(update: Update) -> list[Action]:
    """What it takes to reverse this step."""
    notes, mounts = update.notes, update.cluster.mounts
    if not (notes.mounted or notes.persisted):
        return []
    mounted, fstab = mounts.mounted(), mounts.persisted()
    return [
        Action(f"remove {directory} from fstab", partial(mounts.forget, directory))
        for directory in notes.persisted
        if directory in fstab
    ] + [
        Action(f"unmount {directory}", partial(mounts.unmount, directory))
        for directory in reversed(notes.mounted)
        if directory in mounted
    ]


def _mount(update: Update, mount: Mount) -> None:
    window.check_time(update)  # a mount can take long
    update.note(mounted=tuple(dict.fromkeys([*update.notes.mounted, mount.directory])))
    update.cluster.mounts.mount(mount)


def _persist(update: Update, mount: Mount) -> None:
    update.note(persisted=tuple(dict.fromkeys([*update.notes.persisted, mount.directory])))
    update.cluster.mounts.persist(mount)
