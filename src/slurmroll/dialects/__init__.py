"""Each dialect turns one kind of input into a revision."""

from collections.abc import Callable
from importlib import import_module
from typing import Protocol, cast

from slurmroll.dialects.verdict import Verdict
from slurmroll.findings import Finding
from slurmroll.revision import Document, Inputs, Revision, Strategy, Transition
from slurmroll.site.model import Site

__all__ = [
    "Verdict",
    "adopt",
    "applied_by_its_tool",
    "diff",
    "head_node_submission",
    "render",
    "resolve",
    "transition",
    "validate",
]


class Dialect(Protocol):
    def validate(self, inputs: Inputs, site: Site | None) -> list[Finding]: ...

    def resolve(self, inputs: Inputs, site: Site, earlier: Inputs | None) -> Inputs: ...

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


def resolve(inputs: Inputs, site: Site, earlier: Inputs | None) -> Inputs:
    """With remote files fetched and storage looked up. The one function here that is not pure.

    `earlier` is what the live revision was made from. Raises `Refused` or `Fault`.
    """
    return _dialect(inputs).resolve(inputs, site, earlier)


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


def adopt(site: Site, read: Callable[[str], str | None], previous: bool = False) -> Inputs | None:
    """What ParallelCluster last left on this head node, or its copy from before that update."""
    from slurmroll.dialects import parallelcluster

    return parallelcluster.adopt(site, read, previous)


def applied_by_its_tool(site: Site) -> bool:
    """Whether ParallelCluster has generated the files since it downloaded its configuration."""
    from slurmroll.dialects import parallelcluster

    return parallelcluster.recipe_has_run(site)


def head_node_submission(site: Site, read: Callable[[str], str | None]) -> dict[str, Document]:
    """A request's fields from those same files. Raises `Refused` without a configuration."""
    from slurmroll.dialects import parallelcluster

    return parallelcluster.head_node_submission(site, read)


def _dialect(inputs: Inputs) -> Dialect:
    # Imported late, since building a dialect's models takes longer than most commands do.
    return cast(Dialect, import_module(f"{__name__}.{inputs.dialect}"))
