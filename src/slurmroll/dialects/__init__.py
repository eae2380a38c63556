"""Each dialect turns one kind of input into a revision."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from slurmroll.dialects.verdict import Verdict
from slurmroll.findings import Finding
from slurmroll.revision import (
    Config,
    Directory,
    Document,
    Inputs,
    Inventory,
    Revision,
    Strategy,
    Transition,
)
from slurmroll.site.model import Site, SlurmPaths

if TYPE_CHECKING:
    from slurmroll.updates.request import Request

__all__ = [
    "Verdict",
    "adopt",
    "applied_by_its_tool",
    "diff",
    "head_node_submission",
    "inputs_from",
    "inputs_of",
    "offline_site",
    "render",
    "resolve",
    "transition",
    "validate",
]

_SIDES = ("instance_types", "storage_data", "facts")


class Dialect(Protocol):
    def validate(self, inputs: Inputs, site: Site | None) -> list[Finding]: ...

    def render(self, inputs: Inputs, site: Site) -> Revision: ...


def inputs_of(request: "Request", earlier: Inputs | None) -> Inputs | None:
    """Side inputs that are left out carry over from `earlier`. None for a rollback."""
    if request.config is None:
        return None
    sides = {name: getattr(request, name) or getattr(earlier, name, None) for name in _SIDES}
    return inputs_from(request.config, **sides)


def inputs_from(
    config: Config,
    instance_types: Document | None = None,
    storage_data: Document | None = None,
    facts: Document | None = None,
) -> Inputs:
    """Side inputs of other dialects are dropped."""
    if isinstance(config, Directory):
        conf = Document(name=f"{config.name}/slurm.conf", text=config.files.get("slurm.conf", ""))
        return Inputs(dialect="directory", config=conf, directory=config)
    if isinstance(config, Inventory):
        evaluated = Document(name=config.name, text=config.evaluated)
        return Inputs(dialect="openhpc", config=evaluated, facts=facts)
    return Inputs(config=config, instance_types=instance_types, storage_data=storage_data)


def offline_site(inputs: Inputs) -> Site:
    """What to assume without a site file."""
    if inputs.directory is None:
        return Site(cluster="cluster")
    from slurmroll.dialects.directory import likely_etc_dir

    slurm = SlurmPaths(etc_dir=Path(likely_etc_dir(inputs.directory)))
    return Site(cluster="cluster", slurm=slurm, distribution="shared")


def validate(inputs: Inputs, site: Site | None = None) -> list[Finding]:
    """Every finding at once. Checks whose side input is absent are skipped."""
    return _dialect(inputs).validate(inputs, site)


def resolve(
    inputs: Inputs,
    site: Site,
    earlier: Inputs | None,
    read: Callable[[str], str | None] = lambda _path: None,
) -> Inputs:
    """With remote files fetched and storage looked up. The one function here that is not pure.

    `earlier` is what the live revision was made from, and `read` gives the head node's files.
    Raises `Refused` or `Fault`.
    """
    if inputs.dialect == "parallelcluster":
        from slurmroll.dialects import parallelcluster

        return parallelcluster.resolve(inputs, site, _if_alike(earlier, inputs))
    if inputs.dialect == "directory":
        from slurmroll.dialects import directory

        return directory.resolve(inputs, site, earlier, read)
    return inputs.model_copy(update={"on_debian": read("/etc/debian_version") is not None})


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
    if new.dialect != "parallelcluster":
        from slurmroll.dialects import plain

        return plain.transition(old, new, lambda inputs: render(inputs, site), strategy)
    from slurmroll.dialects import parallelcluster

    return parallelcluster.transition(
        _if_alike(old, new),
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


def _if_alike(old: Inputs | None, new: Inputs) -> Inputs | None:
    return old if old and old.dialect == new.dialect else None


def _dialect(inputs: Inputs) -> Dialect:
    # Imported late, since building a dialect's models takes longer than most commands do.
    return cast(Dialect, import_module(f"{__name__}.{inputs.dialect}"))
