"""What is true of a cluster now."""

from collections.abc import Iterator
from datetime import datetime

from slurmroll_apps.cli.output import Json, Line


def local_time(stamp: str) -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def facts_line(cluster: str, live: Json) -> Line:
    if live["observed_at"] is None:
        return Line(f"Cluster {cluster}: its worker has not reported on it yet", "bold")
    seen = "" if live["worker"] == "online" else f", as of {local_time(live['observed_at'])}"
    clustermgtd = f"clustermgtd {live['clustermgtd']}" if live["clustermgtd"] else "no clustermgtd"
    return Line(
        f"Cluster {cluster}{seen}: revision {live['revision']} is live, "
        f"slurmctld {live['slurmctld']}, {clustermgtd}",
        "bold",
    )


def daemon_alarms(live: Json) -> Iterator[Line]:
    if live["slurmctld"] == "down":
        yield _alarm("slurmctld does not answer: no job can start or be submitted.")
    if live["clustermgtd"] not in (None, "running"):
        yield _alarm("clustermgtd is not running: without its heartbeat, nodes fail to launch.")
    if live["uncommitted_files"]:
        yield _alarm("The files on disk are those of an update that could not be undone.")
    for hosts, reason in live.get("behind", {}).items():
        yield _alarm(f"{hosts} is behind, and fenced until it has caught up: {reason}")


def hold_alarms(cluster: str, live: Json) -> Iterator[Line]:
    """What keeps queued updates from running."""
    if live["worker"] != "online":
        yield _alarm("The worker is away, so updates wait. On the head node: slurmroll worker")
    if pause := live["paused"]:
        why = f" ({pause['reason']})" if pause["reason"] else ""
        yield _alarm(
            f"The cluster is paused by {pause['by']}{why}, so updates wait. "
            f"To go on: slurmroll resume --cluster {cluster}"
        )


def live_lines(cluster: str, live: Json) -> list[Line]:
    return [facts_line(cluster, live), *daemon_alarms(live), *hold_alarms(cluster, live)]


def _alarm(text: str) -> Line:
    return Line(f"!! {text}", "bold red")
