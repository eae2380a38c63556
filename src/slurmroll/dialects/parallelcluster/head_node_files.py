"""The inputs that ParallelCluster leaves on a head node."""

from pathlib import Path

from slurmroll.dialects.parallelcluster.ready_made import leads_to, read_change_set
from slurmroll.dialects.parallelcluster.release import Release
from slurmroll.dialects.parallelcluster.source import read_source
from slurmroll.errors import Refused
from slurmroll.revision import Document, Inputs
from slurmroll.site.model import Site
from slurmroll.slurm.syntax import Reader

_CONFIG = "cluster-config.yaml"
_STORAGE = "shared_storages_data.yaml"


def adopt(site: Site, read: Reader, previous: bool) -> Inputs | None:
    paths = site.parallelcluster
    config, storage = (
        (f"previous-{_CONFIG}", f"previous_{_STORAGE}") if previous else (_CONFIG, _STORAGE)
    )
    if not (document := _document(read, paths.shared_dir / config)):
        return None
    return Inputs(
        config=document,
        instance_types=_document(read, paths.shared_dir / "instance-types-data.json"),
        storage_data=_document(read, paths.etc_dir / storage),
    )


def recipe_has_run(site: Site) -> bool:
    """The recipe rewrites all of these, changed or not, which slurmroll hardly ever does."""
    generated = (f"slurm_parallelcluster{part}.conf" for part in ("", "_gres", "_cgroup"))
    try:
        downloaded = (site.parallelcluster.shared_dir / _CONFIG).stat().st_mtime_ns
        return all(
            (site.slurm.etc_dir / name).stat().st_mtime_ns > downloaded for name in generated
        )
    except OSError:
        return False


def head_node_submission(site: Site, read: Reader) -> dict[str, Document]:
    shared = site.parallelcluster.shared_dir
    if not (inputs := adopt(site, read, previous=False)):
        message = (
            f"{shared / _CONFIG} does not exist: run this on a ParallelCluster head node, "
            "or set parallelcluster.shared_dir in the site file"
        )
        raise Refused("no_configuration", message)
    change_set = _document(read, shared / "change-set.json")
    fields = {
        "config": inputs.config,
        "instance_types": inputs.instance_types,
        "storage_data": inputs.storage_data,
        "change_set": change_set if change_set and _fits(change_set, inputs, site) else None,
    }
    return {name: document for name, document in fields.items() if document}


def _fits(change_set: Document, inputs: Inputs, site: Site) -> bool:
    """The file outlives its update, and stays as it is when the stack rolls back."""
    try:
        return leads_to(read_change_set(change_set, Release.of(site)), read_source(inputs.config))
    except Refused:
        return False


def _document(read: Reader, path: Path) -> Document | None:
    text = read(str(path))
    return None if text is None else Document(name=str(path), text=text)
