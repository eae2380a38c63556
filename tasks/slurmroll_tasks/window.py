"""The window in which clustermgtd is stopped. Its marker outlives any crash."""

from slurmroll.errors import Fault
from slurmroll.head_node import HeadNode
from slurmroll.journal.model import Window
from slurmroll_tasks.update import Update


def window_of(update: Update) -> Window | None:
    window = update.journal.window()
    this_run = (update.id, update.prepared.run if update.prepared else None)
    return window if window and (window.update_id, window.run) == this_run else None


def check_time(update: Update) -> None:
    if (window := window_of(update)) and update.cluster.clock.now() > window.give_up_at:
        raise Fault("window_expired", "clustermgtd cannot safely stay stopped any longer")


def keep_shut(update: Update) -> None:
    """Before each step in the window: give up in time, and stop a daemon that came back."""
    window, service = window_of(update), update.cluster.clustermgtd
    if window is None or service is None:
        return
    check_time(update)
    # A reboot starts it, and so does ParallelCluster when the fleet starts or stops.
    if service.status().state == "running":
        service.stop()
        update.log("stop clustermgtd, which something had started")


def enforce_deadline(head: HeadNode) -> str | None:
    """Start clustermgtd once the window is over. Needs neither Redis nor the lock."""
    window, service = head.journal.window(), head.cluster.clustermgtd
    if window is None or service is None or head.cluster.clock.now() < window.deadline:
        return None
    if service.status().state == "running":
        return None
    service.start()
    return f"started clustermgtd, which update {window.update_id} had stopped for too long"
