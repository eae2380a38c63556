"""What submitting returns."""

from typing import TYPE_CHECKING

from slurmroll.updates.status import Status

if TYPE_CHECKING:
    from slurmroll.client.following import FollowingOperations


class Update:
    """A handle on a submitted update."""

    def __init__(
        self, client: "FollowingOperations", update_id: str, *, repeated: bool = False
    ) -> None:
        self._client = client
        self.id = update_id
        self.repeated = repeated  # the same request had been accepted before

    def __repr__(self) -> str:
        return f"Update({self.id!r})"

    def status(self) -> Status:
        return self._client.status(self.id)

    def wait(self, timeout: float | None = None, *, rollout: bool = False) -> Status:
        return self._client.wait(self.id, timeout, rollout=rollout)
