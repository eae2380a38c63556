"""Each dialect turns one kind of input into a revision."""

from collections.abc import Callable
from importlib import import_module
from typing import Protocol, cast

from slurmroll.dialects.verdict import Verdict
from slurmroll.findings import Finding
from slurmroll.revision import Document, Inputs, Revision, Strategy, Transition
from slurmroll.site.model import Site

__all__ = ["Verdict", "adopt", "diff", "render", "transition", "validate"]


class Dialect(Protocol):
    def validate(self, inputs: Inputs, site: Site | None) -> list[Finding]: ...

    def render(self, inputs: Inputs, site: Site) -> Revision: ...

    def transition(
        self,
        old: Inputs | None,
        new: Inputs,
        site: Site,
        *,
        change_set: Document | None,
        strategy: Strategy | None,
        fleet_running: bool,
        provisioned: bool,
    ) -> Transition: ...


def validate(inputs: Inputs, site: Site | None = None) -> list[Finding]:
    """Every finding at once. Checks whose side input is absent are skipped."""
    return _dialect(inputs).validate(inputs, site)


def render(inputs: Inputs, site: Site) -> Revision:
    """Pure and deterministic. Raises `Refused` if any finding is an error."""
    return _dialect(inputs).render(inputs, site)


def transition(
    old: Inputs | None,
    new: Inputs,
    site: Site,
    *,
    change_set: Document | None = None,
    strategy: Strategy | None = None,
    fleet_running: bool = True,
    provisioned: bool = False,
) -> Transition:
    """Whether `submit` may go on. Raises `Refused` if `new` or `change_set` cannot be read."""
    return _dialect(new).transition(
        old,
        new,
        site,
        change_set=change_set,
        strategy=strategy,
        fleet_running=fleet_running,
        provisioned=provisioned,
    )


def diff(old: Document, new: Document, *, fleet_running: bool, site: Site | None = None) -> Verdict:
    """ParallelCluster's own verdict. Raises `Refused` if a file cannot be read."""
    from slurmroll.dialects import parallelcluster

    return parallelcluster.diff(old, new, fleet_running=fleet_running, site=site)


def adopt(site: Site, read: Callable[[str], str | None]) -> Inputs | None:
    """What ParallelCluster last left on this head node, if anything."""

    def document(path: object) -> Document | None:
        text = read(str(path))
        return None if text is None else Document(name=str(path), text=text)

    paths = site.parallelcluster
    config = document(paths.shared_dir / "cluster-config.yaml")
    if config is None:
        return None
    return Inputs(
        config=config,
        instance_types=document(paths.shared_dir / "instance-types-data.json"),
        storage_data=document(paths.etc_dir / "shared_storages_data.yaml"),
    )


def _dialect(inputs: Inputs) -> Dialect:
    # Imported late, since building a dialect's models takes longer than most commands do.
    return cast(Dialect, import_module(f"{__name__}.{inputs.dialect}"))
