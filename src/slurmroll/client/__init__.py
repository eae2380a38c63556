"""The Python client. The command line, the HTTP API and the public tasks go through it too."""

from slurmroll.client.clusters import ClusterOperations
from slurmroll.client.following import FollowingOperations
from slurmroll.client.handle import Update
from slurmroll.client.health import HealthOperations
from slurmroll.client.requests import build_request
from slurmroll.client.rollouts import RolloutOperations
from slurmroll.client.updates import UpdateOperations

__all__ = ["Client", "Update", "build_request"]


class Client(
    UpdateOperations, FollowingOperations, ClusterOperations, RolloutOperations, HealthOperations
):
    """Raises `Refused`, `Unreachable` or `WaitTimedOut`. A failed update is a status.

    `url` names Redis or the HTTP API, which takes a `token`. By default they come from
    SLURMROLL_API_URL and SLURMROLL_API_TOKEN, or else from SLURMROLL_REDIS_URL.
    """
