"""The base of every value that is stored or sent."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    # Deferred, so that a command pays only for the models that it uses.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
