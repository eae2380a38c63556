"""What the demo needs of a cluster."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

from slurmroll.site.model import Site


class Stage(Protocol):
    site: Site
    site_file: Path
    jobs: list[str]
    job_log: Path
    description: str
    mishap: str  # why slurmctld will not start with the job log switched on

    def start_worker(self, env: Mapping[str, str], log: Path) -> Callable[[], bool]:
        """Returns a way to ask whether it still runs."""

    def job_state(self, job_id: str) -> str: ...

    def arrange_mishap(self) -> None: ...

    def repair(self) -> None: ...

    def way_in(self) -> str:
        """A command that looks at the cluster itself."""
