"""What `diff` says about two configurations."""

from typing import Any, Literal

from slurmroll.frozen import Frozen

Check = Literal["SUCCEEDED", "ACTION NEEDED", "FAILED"]


class CheckedChange(Frozen):
    parameter: str
    requested_value: Any
    current_value: Any
    policy: str
    check: Check
    reason: str  # why it is allowed, or what would allow it


class Verdict(Frozen):
    changes: tuple[CheckedChange, ...]

    @property
    def allowed(self) -> bool:
        return all(change.check == "SUCCEEDED" for change in self.changes)

    def to_json(self) -> dict[str, Any]:
        """The change set in ParallelCluster's format, and whether it is allowed."""
        entries = [
            {
                "parameter": change.parameter,
                "requestedValue": change.requested_value,
                "currentValue": change.current_value,
                "updatePolicy": change.policy,
            }
            for change in self.changes
        ]
        return {"changeSet": entries, "allowed": self.allowed}
