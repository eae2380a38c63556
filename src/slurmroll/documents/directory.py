"""Reading a Slurm etc directory, byte for byte and with its secrets marked."""

import os
import re
import stat
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path

from slurmroll.documents import MAX_BYTES, refusal
from slurmroll.documents.git import Checkout
from slurmroll.documents.tree import quote
from slurmroll.revision import Directory
from slurmroll.sealing import TOKEN, is_clear_key, marked, with_passwords_marked

MAX_FILES = 2000
MUNGE_KEY = "munge.key"
MUNGE_KEY_BYTES = range(32, 1025)

# Version control's own files, editors' backups, and what ParallelCluster's daemons write.
_LEFT_OUT = re.compile(r"\.git.*|\.hg|\.svn|\.DS_Store|.*~|\..*\.sw[a-p]|\.#.*|#.*#|\.slurm_plugin")
_RELATIVE_PATH = re.compile(r"(?!\.\.?(/|$))[^/]{1,255}(/(?!\.\.?(/|$))[^/]{1,255})*")


def read_directory(path: str) -> Directory:
    """Raises `Refused`."""
    folder, shown = Path(path), path.rstrip("/") or "/"
    checkout = Checkout.around(folder)
    listed = checkout.files() if checkout else []
    if "slurm.conf" not in listed:  # a folder that its checkout ignores is no part of it
        checkout = None
    files: dict[str, str] = {}
    executable, latin1, room = [], [], MAX_BYTES
    try:
        bounds = checkout.root if checkout else folder.resolve()
        for file in _files_in(folder, listed if checkout else None, (bounds,)):
            name = file.relative_to(folder).as_posix()
            with file.open("rb") as opened:
                data = opened.read(room + 1)
            room -= len(data)
            if room < 0 or len(files) == MAX_FILES:
                limits = f"{MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB"
                raise refusal(shown, None, "too_large", f"holds over {limits}, at {quote(name)}")
            _check_name(shown, name)
            if name == MUNGE_KEY:
                files[name] = _munge_key(str(file), data)
                continue
            try:
                text = data.decode()
            except UnicodeDecodeError:
                text = data.decode("latin-1")
                latin1.append(name)
            files[name] = marked(text) if is_clear_key(name, text) else with_passwords_marked(text)
            if file.stat().st_mode & stat.S_IXUSR:
                executable.append(name)
    except OSError as error:
        message = f"cannot be read: {error.strerror}"
        raise refusal(str(error.filename or shown), None, "unreadable", message) from None
    return Directory(
        name=shown,
        files=files,
        executable=tuple(executable),
        latin1=tuple(latin1),
        commit=checkout.commit() if checkout else None,
    )


def check_directory(directory: Directory) -> None:
    """For one that may have come from anywhere. Raises `Refused`."""
    files = directory.files
    if "slurm.conf" not in files:
        raise refusal(directory.name, None, "slurm_conf_missing", "holds no slurm.conf")
    # Tokens are longer than the secrets that they stand for.
    if len(files) > MAX_FILES or sum(map(len, files.values())) > 2 * MAX_BYTES:
        message = f"holds over {MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB"
        raise refusal(directory.name, None, "too_large", message)
    for name in files:
        _check_name(directory.name, name)
        if any(str(parent) in files for parent in Path(name).parents):
            raise refusal(directory.name, None, "bad_name", f"{quote(name)} lies inside a file")


def _check_name(directory: str, name: str) -> None:
    if not (name.isprintable() and len(name) <= 1024 and _RELATIVE_PATH.fullmatch(name)):
        message = f"{name[:80]!a} is not a plain path inside the directory"
        raise refusal(directory, None, "bad_name", message)


def _munge_key(name: str, data: bytes) -> str:
    if TOKEN.fullmatch(text := data.decode("latin-1").strip()):
        return text
    if len(data) not in MUNGE_KEY_BYTES:
        message = f"has {len(data)} bytes, and a munge key has 32 to 1024"
        raise refusal(name, None, "bad_munge_key", message)
    return marked(b64encode(data).decode())


def _files_in(folder: Path, names: list[str] | None, above: tuple[Path, ...]) -> Iterator[Path]:
    """`above` is the folder that no link may leave, then those that led here."""
    for name in sorted(os.listdir(folder)) if names is None else names:  # noqa: PTH208
        path = folder / name
        if any(map(_LEFT_OUT.fullmatch, name.split("/"))) or not os.path.lexists(path):
            continue
        real = Path(os.path.realpath(path, strict=True))
        if not real.is_relative_to(above[0]):
            message = (
                f"is a link to {real}, outside {above[0]}; copy the file, or have git ignore it"
            )
            raise refusal(str(path), None, "outside_link", message)
        if real.is_file():
            yield path
        elif not real.is_dir():
            raise refusal(str(path), None, "unreadable", "is neither a file nor a folder")
        elif real in above or folder.resolve().is_relative_to(real):
            raise refusal(str(path), None, "outside_link", "is a link to a folder around it")
        else:
            checkout = None if names is None else Checkout.around(real)
            yield from _files_in(path, checkout.files() if checkout else None, (*above, real))
