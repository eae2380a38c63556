"""The client's operations on nodes' health."""

import os
import time
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Annotated, Any

from pydantic import ConfigDict, Field, RootModel

from slurmroll.client.access import Scope, local_caller
from slurmroll.client.operation import Seconds, operation
from slurmroll.client.session import Session
from slurmroll.documents import read_document
from slurmroll.errors import Refused, WaitTimedOut
from slurmroll.findings import Finding
from slurmroll.frozen import Frozen
from slurmroll.health.board import Backlog, HealthBoard, Order, Summary
from slurmroll.health.status import NodeHealth
from slurmroll.health.verdict import State, Verdict
from slurmroll.slurm import hostlist
from slurmroll.store.connection import reaching

HostList = Annotated[str, Field(min_length=1, max_length=1 << 20)]

_STATES = tuple(State)
_POLL = 0.05


class HealthReport(RootModel[Any]):
    """A JSON object in one of the known formats, or a file's text as a string."""

    model_config = ConfigDict(defer_build=True)


class Receipt(Frozen):
    id: str  # by which a node's findings and history name this report
    node: str
    state: State
    read: bool  # by the worker, within the time that the caller would wait


class ClusterHealth(Summary):
    cluster: str
    nodes: list[NodeHealth]  # worst first


class HealthOperations(Session):
    def report_health(
        self,
        report: Mapping[str, Any] | str | os.PathLike[str],
        *,
        cluster: str,
        node: str | None = None,
        source: str | None = None,
        timeout: float = 0,
    ) -> Receipt:
        """`report` is a JSON object, a report's text, or a `Path`. It is stored on return."""
        if isinstance(report, os.PathLike):
            document = read_document(report)
            report = document.text
            _verdict(report, document.name, node, source)  # so that errors name the file
        if not (self._remote or self._grant or timeout):
            # The operation would only check a second time, for a fifth of a report's cost.
            with reaching(self._url):
                return self._post_report(cluster, report, node, source, 0)
        given = {"node": node, "source": source, "timeout": timeout or None}
        options: dict[str, Any] = {k: v for k, v in given.items() if v is not None}
        return self.send_health_report(cluster, HealthReport(report), **options)

    @operation("POST", "/clusters/{cluster}/health/reports", Scope.REPORT)
    def send_health_report(
        self,
        cluster: str,
        report: HealthReport,
        node: str | None = None,
        source: str | None = None,
        timeout: Seconds = 0,
    ) -> Receipt:
        """Report on a node, and wait up to `timeout` seconds for the worker to read it."""
        return self._post_report(cluster, report.root, node, source, timeout)

    @operation("GET", "/clusters/{cluster}/health", Scope.READ)
    def health(self, cluster: str, nodes: HostList | None = None) -> ClusterHealth:
        """Each node that has been reported on, its findings and what was done."""
        board = self._health(cluster)
        summary, found = board.summary(), board.nodes(_expanded(nodes) if nodes else None)
        found.sort(key=lambda each: (_STATES.index(each.state), len(each.node), each.node))
        return ClusterHealth(**dict(summary), cluster=cluster, nodes=found)

    @operation("POST", "/clusters/{cluster}/health/release", Scope.OPERATE)
    def release_nodes(self, cluster: str, nodes: HostList, timeout: Seconds = 30) -> ClusterHealth:
        """Forget these nodes' findings and failures, and give them back to Slurm."""
        board, names = self._health(cluster), _expanded(nodes)
        known = tuple(each.node for each in board.nodes(names))
        if not known:
            raise Refused("unknown_node", f"nothing was reported about {nodes[:200]}")
        self._order(board, Order(release=known), timeout)
        return self.health(cluster, nodes)

    @operation("POST", "/clusters/{cluster}/health/reset-breaker", Scope.OPERATE)
    def reset_breaker(
        self, cluster: str, backlog: Backlog | None = None, timeout: Seconds = 30
    ) -> Summary:
        """Let repairs go on. What waits behind the breaker is dropped, or replayed."""
        board = self._health(cluster)
        if (summary := board.summary()).breaker_open:
            if backlog is None:
                raise Refused(
                    "backlog_undecided",
                    f"{summary.waiting} node(s) wait behind the breaker: say whether to drop that "
                    "backlog (the reports were false) or to replay it (repair them all)",
                )
            self._order(board, Order(reset=backlog), timeout)
        return board.summary()

    def _post_report(
        self, cluster: str, report: object, node: str | None, source: str | None, timeout: float
    ) -> Receipt:
        verdict, board = _verdict(report, "report", node, source), self._health(cluster)
        posted = board.post(verdict, self._caller if self._grant else self._local_caller)
        is_read = timeout > 0 and _is_read_within(board, posted, timeout)
        return Receipt(
            id=verdict.id or posted, node=verdict.node, state=verdict.state, read=is_read
        )

    def _order(self, board: HealthBoard, order: Order, timeout: float) -> None:
        if not _is_read_within(board, board.order(order, self._caller), timeout):
            raise WaitTimedOut("timed_out", "the worker has yet to read the order, which stands")

    def _health(self, cluster: str) -> HealthBoard:
        """Checked once, since a second round trip would halve the rate of reports."""
        if cluster not in self._health_boards:
            self._check_known(cluster)
            self._health_boards[cluster] = HealthBoard(self._redis, cluster)
        return self._health_boards[cluster]

    @cached_property
    def _local_caller(self) -> str:
        return local_caller()

    @cached_property
    def _health_boards(self) -> dict[str, HealthBoard]:
        return {}


@cache
def _classifier() -> Callable[..., Verdict]:
    """Imported late, since most clients never report."""
    from slurmroll.health.formats import classify

    return classify


def _verdict(report: Any, name: str, node: str | None, source: str | None) -> Verdict:
    verdict = _classifier()(report, name=name, node=node, source=source)
    if not verdict.node:
        message = "is required, and this report does not name it: give --node"
        raise Refused.because(
            [Finding(file=name, path="node", code="missing_key", message=message)]
        )
    return verdict


def _expanded(nodes: str) -> list[str]:
    try:
        return list(dict.fromkeys(hostlist.expand(nodes)))
    except hostlist.HostlistError as error:
        finding = Finding(path="nodes", code="bad_request", message=str(error))
        raise Refused.because([finding]) from None


def _is_read_within(board: HealthBoard, letter_id: str, seconds: float) -> bool:
    give_up = time.monotonic() + seconds
    while board.is_unread(letter_id):
        if time.monotonic() >= give_up:
            return False
        time.sleep(_POLL)
    return True
