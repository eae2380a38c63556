"""Start clustermgtd again. This runs on every way out."""

from slurmroll.cluster.interface import Service
from slurmroll.errors import PassingFault
from slurmroll.journal.model import Window
from slurmroll.planner.files import masked
from slurmroll_tasks.update import Update
from slurmroll_tasks.work import Action, Done, Nothing, Work


def start_clustermgtd(update: Update) -> Work:
    service, window = update.cluster.clustermgtd, update.journal.window()
    if service is None:
        return Nothing("this cluster has no clustermgtd")
    if window is None or not _is_ours_to_close(update, window):
        return Done("it runs again") if update.lines else Nothing("it was not stopped")
    return [Action("start clustermgtd", lambda: _start(update, service, window))]


def _is_ours_to_close(update: Update, window: Window) -> bool:
    return window.update_id == update.id or update.journal.attempt(window.update_id) is None


def _start(update: Update, service: Service, window: Window) -> None:
    status = service.status()
    # One that was started in mid-update has cached the queues of that moment.
    if status.state == "stopping" or (
        status.state == "running" and status.instance != window.instance
    ):
        service.stop()
    service.start()
    if (state := service.status().state) != "running":
        output = masked(service.recent_output())
        raise PassingFault("clustermgtd_down", f"clustermgtd is {state}", output=output)
    update.journal.close_window()
