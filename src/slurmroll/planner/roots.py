"""Where a request may write, on any host."""

import posixpath
from pathlib import Path

from slurmroll.findings import Finding
from slurmroll.revision import ManagedDirectory, ManagedFile
from slurmroll.site.model import Site

# Slurm's state, spool and logs: only to be made, empty, and given to their owner.
_USUAL_PARENTS = ("/var/spool", "/var/lib", "/var/log", "/var/run", "/run")
_OPTION_FILES = ("/etc/sysconfig/slurmd", "/etc/default/slurmd")


def is_allowed(site: Site, item: ManagedFile | ManagedDirectory) -> bool:
    path, key = Path(posixpath.normpath(item.path)), site.munge.key_file
    if any(path.is_relative_to(root) for root in site.allowed_roots):
        return True
    if path.is_relative_to(site.state_dir):
        return False
    if isinstance(item, ManagedDirectory):
        only_tightens = (item.owner, item.group, item.mode) == (None, None, None)
        above_key = only_tightens and (key.is_relative_to(path) or str(path) == "/etc")
        return above_key or path == key.parent or _is_slurms(path)
    if item.owned_option:
        return str(path) in _OPTION_FILES
    return _is_slurms(path) if item.create_only else path == key and "munge" in item.read_by


def refusal(path: str) -> Finding:
    message = "is outside the directories that the site file allows; see write_roots"
    return Finding(code="outside_write_roots", message=message, file=path)


def _is_slurms(path: Path) -> bool:
    below = (path.relative_to(top).parts for top in _USUAL_PARENTS if path.is_relative_to(top))
    return any(
        parts and parts[0].startswith("slurm") and not parts[0].startswith("slurmroll")
        for parts in below
    )
