"""Install the staged files, each atomically, and delete those that are no longer wanted."""

from functools import partial

from slurmroll.cluster.interface import FileState, content_of
from slurmroll.errors import Refused
from slurmroll.journal.model import Write
from slurmroll.planner.secrets import objections_to_munge_key
from slurmroll_tasks import fences
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work


def generate_configs(update: Update) -> Work:
    if not (writes := update.attempt.writes):
        return Nothing("every file already says this")
    if not (owed := uninstalled(update)):
        return Done(f"changed {len(writes)} file(s)")
    for write in owed:
        edited = update.head.read(write.path) != content_of(write.before)
        if edited and not update.attempt.request.overwrite_edits:
            raise Refused("hand_edit", f"{write.path} was edited after the update was planned")
    fences.take_last_look(update)
    asks = update.plan.changes_munge_key and update.slurm.ping()
    if asks and (objections := objections_to_munge_key(update.head)):
        raise Refused.because(objections)
    return [install(update, write.path, write.after) for write in owed]


def uninstalled(update: Update) -> list[Write]:
    writes = update.attempt.writes
    return [write for write in writes if update.head.read(write.path) != content_of(write.after)]


def install(update: Update, path: str, state: FileState | None) -> Action:
    files = update.cluster.files
    act = partial(files.write, path, state) if state else partial(files.remove, path)

    def run() -> None:
        update.note(files_touched=True)
        act()

    return Action(f"{'write' if state else 'delete'} {path}", run)
