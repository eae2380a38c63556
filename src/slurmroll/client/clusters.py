"""Operations on a cluster as a whole."""

import json
from collections.abc import Sequence

from slurmroll.client.access import Scope
from slurmroll.client.operation import Seconds, operation
from slurmroll.client.session import Session
from slurmroll.errors import Refused
from slurmroll.frozen import Frozen
from slurmroll.planner.model import Drift
from slurmroll.revision import Inputs
from slurmroll.store import isolation, snapshots
from slurmroll.store.questions import Question
from slurmroll.updates.request import Remark
from slurmroll.updates.status import HistoryEntry, Live, Pause


class ClusterStatus(Frozen):
    name: str
    live: Live | None = None  # None: see `unreadable`
    halted_rollouts: int = 0
    faulty_nodes: int = 0
    breaker_open: bool = False
    unreadable: str = ""  # why its records cannot be read


class ClusterOperations(Session):
    @operation("GET", "/clusters", Scope.READ)
    def clusters(self) -> list[ClusterStatus]:
        """Every cluster whose worker has ever connected."""

        def read(names: Sequence[str]) -> list[ClusterStatus]:
            return [_status(*each) for each in snapshots.read(self._redis, names).items()]

        found, spoilt = isolation.apart(read, self._visible_clusters())
        return found + [ClusterStatus(name=name, unreadable=why) for name, why in spoilt.items()]

    @operation("GET", "/clusters/{cluster}", Scope.READ)
    def live(self, cluster: str) -> Live:
        """What is true of a cluster now."""
        return self._board(cluster).live()

    @operation("GET", "/clusters/{cluster}/revisions", Scope.READ)
    def history(self, cluster: str) -> list[HistoryEntry]:
        """Who changed what, when and why."""
        return self._board(cluster).history()

    @operation("GET", "/clusters/{cluster}/inputs", Scope.READ)
    def show(self, cluster: str, revision: int | None = None) -> Inputs:
        """The inputs of a revision, by default of the live one."""
        board = self._board(cluster)
        number = (board.live().revision or 0) if revision is None else revision
        if (inputs := board.inputs(number)) is None:
            raise Refused(
                "no_such_revision",
                f"no input is stored for revision {number}; see: slurmroll history "
                f"--cluster {cluster}",
            )
        return inputs

    @operation("GET", "/clusters/{cluster}/drift", Scope.READ)
    def drift(self, cluster: str, timeout: Seconds = 300) -> Drift:
        """How the cluster differs from its live revision."""
        return Drift.model_validate_json(self._ask(cluster, Question(kind="drift"), timeout))

    @operation("POST", "/clusters/{cluster}/pause", Scope.OPERATE)
    def pause(self, cluster: str, reason: Remark = "") -> None:
        """Hold queued updates and rollouts."""
        self._board(cluster).pause(Pause(by=self._caller, reason=reason))

    @operation("POST", "/clusters/{cluster}/resume", Scope.OPERATE)
    def resume(self, cluster: str) -> None:
        """Let queued updates and rollouts go on."""
        self._board(cluster).resume()


def _status(name: str, snapshot: snapshots.Snapshot) -> ClusterStatus:
    return ClusterStatus(
        name=name,
        live=Live.model_validate_json(json.dumps(snapshot.live)),  # which refuses lone surrogates
        halted_rollouts=sum(rollout["state"] == "halted" for rollout in snapshot.rollouts),
        faulty_nodes=int(snapshot.health.get("faulty", 0)),
        breaker_open=snapshot.health.get("breaker_open") == "1",
    )
