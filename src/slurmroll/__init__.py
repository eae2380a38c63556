"""Changes live Slurm clusters safely."""

from typing import TYPE_CHECKING

from slurmroll.errors import Refused, SlurmrollError, Unreachable, WaitTimedOut

if TYPE_CHECKING:
    from slurmroll.client import Client

__all__ = ["Client", "Refused", "SlurmrollError", "Unreachable", "WaitTimedOut"]


def __getattr__(name: str) -> object:
    # Late, so that importing any part of the package does not load Redis and pydantic.
    if name == "Client":
        from slurmroll.client import Client

        return Client
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
