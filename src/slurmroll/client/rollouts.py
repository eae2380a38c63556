"""The client's operations on rollouts."""

from slurmroll.client.access import Scope
from slurmroll.client.operation import operation
from slurmroll.client.session import Session
from slurmroll.rollout import control
from slurmroll.rollout.control import RolloutReport
from slurmroll.updates.request import Remark


class RolloutOperations(Session):
    @operation("GET", "/clusters/{cluster}/rollouts", Scope.READ)
    def rollouts(self, cluster: str) -> list[RolloutReport]:
        """The rollouts that are not over, newest first, or else the last one."""
        self._check_known(cluster)
        return control.current(self._redis, cluster)

    @operation("GET", "/updates/{update_id}/rollout", Scope.READ)
    def rollout(self, update_id: str) -> RolloutReport:
        """How far an update's nodes have been replaced."""
        return control.report(self._redis, update_id)

    @operation("POST", "/updates/{update_id}/rollout/pause", Scope.OPERATE)
    def pause_rollout(self, update_id: str, reason: Remark = "") -> RolloutReport:
        """Take no more nodes out, and give back those that only wait for their jobs."""
        return control.steer(self._redis, update_id, "pause", self._caller, reason)

    @operation("POST", "/updates/{update_id}/rollout/resume", Scope.OPERATE)
    def resume_rollout(self, update_id: str) -> RolloutReport:
        """Go on after a pause or a halt. Nodes that failed are checked again."""
        return control.steer(self._redis, update_id, "resume", self._caller)

    @operation("POST", "/updates/{update_id}/rollout/abort", Scope.OPERATE)
    def abort_rollout(self, update_id: str, reason: Remark = "") -> RolloutReport:
        """Leave the remaining nodes as they are, for good. Nodes that failed stay out."""
        return control.steer(self._redis, update_id, "abort", self._caller, reason)

    @operation("POST", "/updates/{update_id}/rollout/release", Scope.OPERATE)
    def release_rollout(self, update_id: str, reason: Remark = "") -> RolloutReport:
        """Let the nodes that failed take jobs again, as they are."""
        return control.steer(self._redis, update_id, "release", self._caller, reason)
