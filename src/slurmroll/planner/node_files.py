"""Files that slurm.conf newly names, and that the distribution does not bring to the nodes.

The rehearsal sees only the head node's. A slurmd that lacks an include hangs at the reconfigure
and then exits, and one that lacks its prolog is drained by the next job.
"""

import glob
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from slurmroll.cluster.hosts import Seen, Visit
from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.planner.estate import Estate
from slurmroll.revision import Revision
from slurmroll.slurm import hostlist
from slurmroll.slurm.conf import SlurmConf
from slurmroll.slurm.syntax import read_lines

_RUN_WITH_EVERY_JOB = ("prolog", "epilog", "taskprolog", "taskepilog")
_CACHE = "/run/slurm/conf"  # where a configless slurmd keeps what it is served
_SERVED = "slurmctld serves only includes that lie beside slurm.conf and are named without a folder"


def objections(
    estate: Estate,
    nodes: Collection[str],
    before: SlurmConf,
    after: SlurmConf,
    changes: Mapping[str, str | None],
    recorded: Mapping[str, str],
) -> Iterator[Finding]:
    """`changes` turn the files on disk into `after`, and `recorded` into `before`."""
    if not nodes:
        return
    includes = _includes(estate, after, changes) - _includes(estate, before, recorded)
    programs = _programs(estate, after) - _programs(estate, before)
    for path in sorted(includes):
        if path.startswith(f"{_CACHE}/"):
            name = path.removeprefix(f"{_CACHE}/")
            message = f"configless nodes would lack the include {name}: {_SERVED}"
            yield Finding(code="missing_on_nodes", file=after.paths[0], message=message)
            return
    if paths := sorted(p for p in includes | programs if not _is_brought(estate, p)):
        yield from _look(estate, nodes, paths, includes)


def _look(
    estate: Estate, nodes: Collection[str], paths: list[str], includes: Collection[str]
) -> Iterator[Finding]:
    visits = dict.fromkeys(sorted(nodes), Visit(entries=paths))
    answers = estate.head.cluster.hosts.visit(estate.roster, visits)
    seen = {name: answer for name, answer in answers.items() if isinstance(answer, Seen)}
    lacking: defaultdict[str, list[str]] = defaultdict(list)
    for name, answer in seen.items():
        for path in paths:
            if answer.entries[path] is None:
                lacking[path].append(name)
    for path, names in lacking.items():
        message = (
            f"is missing on {hostlist.fold(names)}; {_advice(estate.revision, path, includes)}"
        )
        yield Finding(code="missing_on_nodes", file=path, message=message)
    for path in paths if (unseen := answers.keys() - seen.keys()) else ():
        yield Finding(
            level="error" if path in includes and not seen else "warning",
            code="not_checked_on_nodes",
            file=path,
            message=f"must exist on {hostlist.fold(unseen)}, which SSH does not reach to look",
        )


def _advice(revision: Revision, path: str, includes: Collection[str]) -> str:
    if revision.distribution != "configless":
        return "install it there first, or keep it in Slurm's etc directory"
    return _SERVED if path in includes else "slurmctld does not serve it, so install it there first"


def _is_brought(estate: Estate, path: str) -> bool:
    revision = estate.revision
    if revision.distribution == "shared":
        return path.startswith(f"{estate.head.site.slurm.etc_dir}/")
    return revision.distribution == "ssh" and any(file.path == path for file in revision.files)


def _programs(estate: Estate, loaded: SlurmConf) -> set[str]:
    """By the paths at which a node looks for them, but for those that slurmctld serves."""
    named = (p for key in _RUN_WITH_EVERY_JOB for p in loaded.settings.get(key, "").split("\n"))
    is_served = estate.revision.distribution == "configless"
    folder = _CACHE if is_served else str(estate.head.site.slurm.etc_dir)
    return {
        posixpath.normpath(posixpath.join(folder, program))
        for program in named
        if program and glob.escape(program) == program and ("/" in program or not is_served)
    }


def _includes(estate: Estate, loaded: SlurmConf, changes: Mapping[str, str | None]) -> set[str]:
    """By the paths at which a node looks for them, but for those that slurmctld serves."""
    top, *paths = loaded.paths
    if paths and estate.revision.distribution == "configless":

        def read(path: str) -> str | None:
            if path.startswith(f"{_CACHE}/"):
                path = posixpath.dirname(top) + path.removeprefix(_CACHE)
            return changes[path] if path in changes else estate.head.read(path)

        with suppress(Refused):
            _, *paths = read_lines(f"{_CACHE}/{posixpath.basename(top)}", read)[1]
    return {path for path in paths if posixpath.dirname(path) != _CACHE}
