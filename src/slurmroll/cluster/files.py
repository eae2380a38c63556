"""Files on this machine, replaced atomically and durably."""

import grp
import os
import pwd
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slurmroll.cluster.interface import FileState
from slurmroll.errors import Fault, PassingFault

# A stray Latin-1 comment must survive a snapshot and its restoration.
_UNDECODABLE = "surrogateescape"


class LocalFiles:
    def read(self, path: str) -> FileState | None:
        with _reporting("read", path):
            try:
                with Path(path).open("rb") as file:
                    content, info = file.read(), os.fstat(file.fileno())
            except FileNotFoundError:
                return None
        text = content.decode(errors=_UNDECODABLE)
        return FileState(text, str(info.st_uid), str(info.st_gid), stat.S_IMODE(info.st_mode))

    def write(self, path: str, state: FileState) -> None:
        with _reporting("write", path):
            # Through a symbolic link, which is the administrator's and stays.
            target = Path(path).resolve()
            _make_readable_directories(target.parent)
            content = state.content.encode(errors=_UNDECODABLE)
            write_atomically(target, content, state.mode, _ids(state))

    def remove(self, path: str) -> None:
        with _reporting("remove", path):
            remove_durably(Path(path))


def write_atomically(
    path: Path, content: bytes, mode: int = 0o600, ids: tuple[int, int] = (-1, -1)
) -> None:
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            os.fchown(descriptor, *ids)
            os.fchmod(descriptor, mode)
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    except OSError:
        Path(temporary).unlink(missing_ok=True)
        raise
    sync_directory(path.parent)


def remove_durably(path: Path) -> None:
    try:
        path.unlink()
    except FileNotFoundError:
        return
    sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make_readable_directories(directory: Path) -> None:
    if directory.is_dir():
        return
    _make_readable_directories(directory.parent)
    directory.mkdir(exist_ok=True)
    # Whatever the worker's umask: every user's sbatch reads Slurm's includes.
    directory.chmod(0o755)
    sync_directory(directory.parent)


def _ids(state: FileState) -> tuple[int, int]:
    owner, group = state.owner, state.group
    try:
        uid = -1 if owner is None else int(owner) if owner.isdigit() else pwd.getpwnam(owner).pw_uid
        gid = -1 if group is None else int(group) if group.isdigit() else grp.getgrnam(group).gr_gid
    except KeyError:
        raise Fault("unknown_owner", f"there is no user and group {owner}:{group} here") from None
    return uid, gid


@contextmanager
def _reporting(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        lasting = isinstance(error, PermissionError | IsADirectoryError | NotADirectoryError)
        kind = Fault if lasting else PassingFault
        raise kind("file_error", f"cannot {verb} {path}: {error.strerror}") from error
