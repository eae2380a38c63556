"""The live Slurm controller, through scontrol, squeue and scancel."""

import re
import secrets
from collections.abc import Collection, Mapping, Sequence

from slurmroll.cluster import reports
from slurmroll.cluster.clients import Clients, version_in
from slurmroll.cluster.interface import (
    Job,
    LiveConfig,
    NodeCommand,
    NodeState,
    Partition,
    Reservation,
)
from slurmroll.cluster.running import RunningJob
from slurmroll.errors import Fault
from slurmroll.slurm import hostlist

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
_JOB_ID = re.compile(r"[0-9]+([_+][0-9]+)?")
_JOBS_PER_CALL = 5000
_FENCE = ("StartTime=now", "Duration=infinite", "Users=root")
_FLAGS = "Flags=IGNORE_JOBS,OVERLAP"
# 22.05 cannot add nodes to a reservation, so a fence too long for one argument is several.
_PART = "+slurmroll-part"
_NO_SUCH_RESERVATION = "Requested reservation is invalid"


class RealSlurm:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients

    def ping(self) -> bool:
        return self._clients.ping()

    def installed_version(self) -> tuple[int, int]:
        return self._clients.installed_version()

    def live_config(self) -> LiveConfig:
        compared = self._clients.call_with_live_files("scontrol", "show", "config")
        result = compared or self._clients.call("scontrol", "show", "config")
        settings = reports.settings(result.stdout)
        matches = compared is not None and settings.get("hash_val") == "Match"
        return LiveConfig(matches, version_in(settings.get("slurm_version", ""), result), settings)

    def nodes(self) -> Mapping[str, NodeState]:
        # Not sinfo, which leaves out nodes that are in no partition.
        # 22.05 also takes a node whose name does not resolve for a future one.
        return reports.nodes(self._show("node", "--future"))

    def boot_times(self, nodes: Collection[str]) -> Mapping[str, float | None]:
        if not nodes:
            return {}
        # The controller sends every node anyway, and one unknown name would fail a named query.
        times = reports.boot_times(self._show("node"))
        return {node: times.get(node) for node in nodes}

    def nodes_and_boots(self) -> tuple[Mapping[str, NodeState], Mapping[str, float | None]]:
        shown = self._show("node")
        return reports.nodes(shown), reports.boot_times(shown)

    def partitions(self) -> Mapping[str, Partition]:
        return reports.partitions(self._show("partition", "--oneliner"))

    def jobs(self) -> Sequence[Job]:
        separator = f"<{secrets.token_hex(6)}>"  # no user can put it in a job's name
        layout = "".join(field + separator for field in reports.JOB_FIELDS)
        options = ("--all", "--local", "--noheader", f"--format={layout}")
        return reports.jobs(self._clients.call("squeue", *options).stdout, separator)

    def running_jobs(self) -> Sequence[RunningJob]:
        layout = ",".join(f"{field}:|" for field in reports.RUNNING_FIELDS)
        options = ("--all", "--local", "--noheader", "--states=R,CF,S,ST", f"--Format={layout}")
        return reports.running_jobs(self._clients.call("squeue", *options).stdout)

    def reservations(self) -> Mapping[str, Reservation]:
        found: dict[str, Reservation] = {}
        for part, held in reports.reservations(self._show("reservation", "--oneliner")).items():
            name = part.partition(_PART)[0]
            found[name] = (
                Reservation(f"{found[name].nodes},{held.nodes}") if name in found else held
            )
        return found

    def update_nodes(self, nodes: Collection[str], command: NodeCommand, reason: str = "") -> None:
        # scontrol strips one pair of quotes, so a reason's own are kept.
        because = [f'Reason="{reason}"'] if reason else []
        for chunk in self._host_lists(nodes):
            if command is NodeCommand.REBOOT:
                self._scontrol("reboot", chunk)
            else:
                self._scontrol("update", f"NodeName={chunk}", f"State={command}", *because)

    def set_partition_state(self, partition: str, state: str) -> None:
        self._scontrol("update", f"PartitionName={partition}", f"State={state}")

    def fence(self, name: str, nodes: Collection[str]) -> None:
        chunks = self._host_lists(nodes)
        for index, chunk in enumerate(chunks):
            reservation = _fence_part(name, index)
            if not self._change_reservation("update", reservation, f"Nodes={chunk}"):
                self._scontrol("create", reservation, f"Nodes={chunk}", *_FENCE, _FLAGS)
        surplus = len(chunks)
        while self._change_reservation("delete", _fence_part(name, surplus)):
            surplus += 1

    def fence_partition(self, name: str, partition: str) -> None:
        whole = (f"PartitionName={partition}", "Nodes=ALL", f"{_FLAGS},PART_NODES")
        self._scontrol("create", _fence_part(name, 0), *_FENCE, *whole)

    def unfence(self, name: str) -> None:
        self.fence(name, ())

    def cancel_jobs(self, job_ids: Collection[str]) -> None:
        ids = [_checked(job_id, _JOB_ID, "job id") for job_id in job_ids]
        for start in range(0, len(ids), _JOBS_PER_CALL):
            # --quiet: a job that has ended meanwhile is no error.
            self._clients.call("scancel", "--quiet", *ids[start : start + _JOBS_PER_CALL])

    def requeue_jobs(self, job_ids: Collection[str]) -> None:
        ids = [_checked(job_id, _JOB_ID, "job id") for job_id in job_ids]
        for start in range(0, len(ids), _JOBS_PER_CALL):
            self._scontrol("requeue", ",".join(ids[start : start + _JOBS_PER_CALL]))

    def reconfigure(self) -> None:
        self._clients.call("scontrol", "reconfigure", slow=True)
        # 24.11 answers before it executes itself anew, and loses a SIGTERM until it has done so.
        self._clients.ping()

    def _show(self, entity: str, *options: str) -> str:
        return self._scontrol("--all", *options, "show", entity)

    def _scontrol(self, *args: str) -> str:
        return self._clients.call("scontrol", *args).stdout

    def _change_reservation(self, *args: str) -> bool:
        """False if there is no such reservation."""
        result = self._clients.attempt("scontrol", *args)
        if not result.ok and _NO_SUCH_RESERVATION not in result.output:
            raise result.fault(Fault, "slurm_refused")
        return result.ok

    def _host_lists(self, nodes: Collection[str]) -> list[str]:
        # Slurm would take either as many nodes.
        sets = {line.pairs[0][1] for line in self._clients.live_lines() if line.kind == "nodeset"}
        for node in nodes:
            if _checked(node, _NAME, "node name").upper() == "ALL" or node in sets:
                raise Fault("bad_name", f"{node!r} names a set of nodes, not one node")
        return list(hostlist.fold_in_chunks(nodes))


def _fence_part(name: str, index: int) -> str:
    suffix = f"{_PART}{index}" if index else ""
    return f"ReservationName={_checked(name, _NAME, 'reservation name')}{suffix}"


def _checked(text: str, pattern: re.Pattern[str], what: str) -> str:
    if not pattern.fullmatch(text):
        raise Fault("bad_name", f"{text[:80]!r} is not a {what}")
    return text
