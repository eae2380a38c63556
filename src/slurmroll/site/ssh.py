"""The site file's `ssh` section."""

from typing import Annotated

from pydantic import Field, StringConstraints

from slurmroll.frozen import Frozen

# As `ssh -o` takes it.
Option = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9]+[= ][^\r\n\x00]+$")]


class SshSettings(Frozen):
    """What is left out is up to the worker's own OpenSSH configuration."""

    user: str | None = Field(default=None, pattern=r"^\w[\w.@-]*$")
    sudo: bool = True  # for a login that is not root
    options: tuple[Option, ...] = ()
    parallel: int = Field(default=64, ge=1, le=128)
    connect_timeout: int = Field(default=10, ge=1, le=300)
    keep_open: int = Field(default=300, ge=1)  # seconds for which an idle connection is kept
