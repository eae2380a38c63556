"""Reading what Slurm's clients print, on 22.05 and 24.11 alike."""

import re
from collections.abc import Iterator
from functools import cache

from slurmroll.cluster.interface import Job, NodeState, Partition, Reservation
from slurmroll.cluster.running import RunningJob

JOB_FIELDS = ("%i", "%u", "%j", "%T", "%P", "%N", "%n")
RUNNING_FIELDS = (
    "JobArrayID",
    "NodeList",
    "NumCPUs",
    "StartTime",
    "EndTime",
    "TimeLimit",
    "Requeue",
    "BatchFlag",
    "RestartCnt",
)

_VERSION = re.compile(r"(\d+)\.(\d+)")
_SETTING = re.compile(r"^(\S+) *= ?(.*)$", re.MULTILINE)
_TASKS = re.compile(r"(\d+)(?:-(\d+))?(?::(\d+))?")
_NODE_START = "\nNodeName="
_REASON = re.compile(r"(.*?)(?: \[[^\[\]@]+@\d+\])?((?:\n {10}.*)*)$", re.MULTILINE)
_BOOT_TIME = re.compile(r"\n {3}BootTime=(\d*)")


def version(text: str) -> tuple[int, int] | None:
    match = _VERSION.search(text)
    return (int(match[1]), int(match[2])) if match else None


def settings(text: str) -> dict[str, str]:
    """From `scontrol show config`. Later sections repeat some keys for other files."""
    return {key.lower(): value.strip() for key, value in reversed(_SETTING.findall(text))}


def nodes(text: str) -> dict[str, NodeState]:
    """From `scontrol show node`, in its long form, where a reason's further lines are indented."""
    state = cache(_node_state)
    found = {}
    for name, record in _node_records(text):
        _, _, reason = record.partition("\n   Reason=")
        flags = _word_after(record, "\n   State=")
        if flags:
            has_address = _word_after(record, " NodeAddr=") != name
            found[name] = state(flags, _word_after(record, " CPUTot="), reason, has_address)
    return found


def boot_times(text: str) -> dict[str, float | None]:
    matches = ((name, _BOOT_TIME.search(record)) for name, record in _node_records(text))
    return {name: float(match[1] or 0) or None for name, match in matches if match}


def partitions(text: str) -> dict[str, Partition]:
    return {
        name: Partition(fields["State"], fields["Nodes"])
        for name, fields in _one_line_records(text, "PartitionName").items()
    }


def reservations(text: str) -> dict[str, Reservation]:
    return {
        name: Reservation(fields["Nodes"], fields["PartitionName"])
        for name, fields in _one_line_records(text, "ReservationName").items()
    }


def jobs(text: str, separator: str) -> list[Job]:
    """From `squeue`, with `separator` after each of `JOB_FIELDS`."""
    cells = iter(text.split(separator)[:-1])
    return [
        Job(task, user, name, state, tuple(queues.split(",")), held, required)
        for job_id, user, name, state, queues, held, required in zip(
            *[cells] * len(JOB_FIELDS), strict=True
        )
        for task in _tasks(job_id.strip())
    ]


def running_jobs(text: str) -> list[RunningJob]:
    """From `squeue`, with a bar after each of `RUNNING_FIELDS`."""
    found = []
    for line in text.splitlines():
        job_id, held, cpus, start, end, limit, requeue, batch, restarts, _ = line.split("|")
        # A job without a limit is given an end a year away.
        ends_by = float(end) if end.isdecimal() and limit[:1].isdecimal() else None
        may_requeue = requeue == "1" and batch != "0"
        began = float(start) if start.isdecimal() else 0
        found.append(
            RunningJob(job_id, held, int(cpus), began, ends_by, may_requeue, int(restarts))
        )
    return found


def _tasks(job_id: str) -> Iterator[str]:
    """Not left to `squeue --array`, which can lose the last task of `1-199:2%5`."""
    array, _, ranges = job_id.partition("_[")
    if not ranges:
        yield job_id
    for first, last, step in _TASKS.findall(ranges.partition("%")[0]):
        for task in range(int(first), int(last or first) + 1, int(step or 1)):
            yield f"{array}_{task}"


def _node_records(text: str) -> Iterator[tuple[str, str]]:
    start = text.find(_NODE_START[1:])
    while start >= 0:
        end = text.find(_NODE_START, start)
        record = text[start : end if end >= 0 else None]
        # Notes come last and are printed as they are, so their lines can look like any other.
        record = record.partition("\n   Comment=")[0].partition("\n   Extra=")[0]
        if "\n   CPUAlloc=" in record:
            yield _word_after(record, _NODE_START[1:]), record
        start = end + 1 if end >= 0 else -1


def _word_after(record: str, label: str) -> str:
    start = record.find(label)
    return record[start + len(label) : record.find(" ", start + len(label))] if start >= 0 else ""


def _node_state(flags: str, cpus: str, from_reason_on: str, has_address: bool) -> NodeState:
    match = _REASON.match(from_reason_on)
    reason = match[1] + match[2].replace("\n" + " " * 10, "\n") if match else ""
    return NodeState(frozenset(flags.lower().split("+")), int(cpus), reason, has_address)


def _one_line_records(text: str, kind: str) -> dict[str, dict[str, str]]:
    records = {}
    for name, rest in re.findall(rf"^{kind}=(.*?) (\w+=.*)$", text, re.MULTILINE):
        # Reversed so that the first of a key wins: a comment at the end may hold anything.
        pairs = reversed(re.findall(r"(?:^| )(\w+)=(\S*)", rest))
        records[name] = {key: "" if value == "(null)" else value for key, value in pairs}
    return records
