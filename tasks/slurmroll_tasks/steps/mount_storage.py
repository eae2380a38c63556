"""Mount, persist and export what is new, after taking down whatever is in its place."""

from collections.abc import Iterable

from slurmroll import storage
from slurmroll.revision import Mount
from slurmroll_tasks import window
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work


def mount_storage(update: Update) -> Work:
    changes, cluster = update.plan.storage, update.cluster
    if not changes.added:
        return Nothing("no storage is added")
    # From outside, one file system at a directory looks like another, hence the notes.
    if changes.displaced and not update.notes.cleared:
        owed = [
            _noted(update, mount, act, "taken_down")
            for mount in changes.displaced
            for act in storage.to_take_down(cluster, mount)
        ]
        return owed or [Action("see the old storage gone", lambda: update.note(cleared=True))]
    owed = [
        _noted(update, mount, act, "put_up")
        for mount in changes.added
        for act in storage.to_put_up(cluster, mount)
    ]
    return owed or Done(f"mounted {', '.join(mount.directory for mount in changes.added)}")


def mount_reversal(update: Update) -> list[Action]:
    changes, cluster, notes = update.plan.storage, update.cluster, update.notes
    if notes.put_up and not notes.put_up_reversed:
        owed = [
            Action(act.description, act.run)
            for mount in _among(changes.added, notes.put_up)
            for act in storage.to_take_down(cluster, mount)
            if _key(mount, act) in notes.put_up
        ]
        return owed or [
            Action("see the new storage gone", lambda: update.note(put_up_reversed=True))
        ]
    return [
        Action(act.description, act.run)
        for mount in _among(changes.displaced, notes.taken_down)
        for act in storage.to_put_up(cluster, mount)
    ]


def _noted(update: Update, mount: Mount, act: storage.Act, note: str) -> Action:
    def run() -> None:
        window.check_time(update)  # a mount can take long
        update.note(**{note: tuple(sorted({*getattr(update.notes, note), _key(mount, act)}))})
        act.run()

    return Action(act.description, run)


def _key(mount: Mount, act: storage.Act) -> tuple[str, str]:
    return mount.directory, act.part


def _among(mounts: Iterable[Mount], noted: Iterable[tuple[str, str]]) -> list[Mount]:
    directories = {directory for directory, _ in noted}
    return [mount for mount in mounts if mount.directory in directories]
