"""Writing a revision out as DIR/<host>/<absolute path>."""

import os
import posixpath
import shutil
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from slurmroll.cluster.files import write_atomically
from slurmroll.errors import Refused
from slurmroll.revision import ManagedDirectory, ManagedFile, MungeKey, Reach, Revision
from slurmroll.sealing import TOKEN
from slurmroll.sealing.opening import Secrets
from slurmroll.site.model import Site
from slurmroll.slurm import hostlist
from slurmroll_apps.cli.output import Json

Owned = ManagedFile | ManagedDirectory | MungeKey


def write_files(out: Path, revision: Revision, site: Site) -> Iterator[Json]:
    """A munge key that only the head node has is listed, and not written."""
    revision = Secrets(None).revision(revision)
    for file in revision.files:
        for host in _holders(file, revision):
            data = file.content.encode(errors="surrogateescape")
            yield _write(out, host, file.path, file, data)
    if key := revision.munge_key:
        given = b64decode(key.secret) if key.secret and not TOKEN.search(key.secret) else None
        for host in hostlist.expand(key.host):
            yield _write(out, host, str(site.munge.key_file), key, given)


def write_directories(out: Path, revision: Revision) -> Iterator[Json]:
    for directory in revision.directories:
        for host in hostlist.expand(directory.host) if directory.mode is not None else ():
            with _place(out, host, directory.path, directory) as path:
                path.mkdir(exist_ok=True)
                path.chmod(directory.mode or 0)
            yield _entry(host, directory.path, directory, path)


def _holders(file: ManagedFile, revision: Revision) -> list[str]:
    if file.reach is Reach.HEAD:
        return [file.host]
    if file.reach is Reach.DISTRIBUTED and revision.hosts and revision.distribution != "ssh":
        controllers = revision.hosts.controllers
        return list(controllers if revision.distribution == "configless" else controllers[:1])
    return hostlist.expand(file.host)


def _write(
    out: Path, host: str, name: str, item: ManagedFile | MungeKey, data: bytes | None
) -> Json:
    if data is None:
        return _entry(host, name, item, None)
    with _place(out, host, name, item) as path:
        write_atomically(path, data, item.mode)
    return _entry(host, name, item, path)


@contextmanager
def _place(out: Path, host: str, name: str, item: Owned) -> Iterator[Path]:
    # Resolved as text first, so that ".." in a site's folder cannot lead out of `out`.
    path = out / host / posixpath.normpath(name).lstrip("/")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path
    except OSError as error:
        raise Refused("unwritable", f"cannot write {path}: {error.strerror}") from None
    if item.owner and os.geteuid() == 0:
        with suppress(LookupError, OSError):  # this machine need not have the cluster's users
            shutil.chown(path, item.owner, item.group)


def _entry(host: str, name: str, item: Owned, written: Path | None) -> Json:
    return {
        "host": host,
        "path": name,
        "owner": item.owner,
        "group": item.group,
        "mode": f"{item.mode:04o}",
        "written": str(written) if written else None,
    }
