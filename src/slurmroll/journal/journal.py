"""The fsynced files under `state_dir`. Each is replaced whole, so none is ever half written."""

import json
import os
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar, cast

from pydantic import BaseModel

from slurmroll.cluster.files import remove_durably, sync_directory, write_atomically
from slurmroll.errors import Fault, PassingFault, Refused
from slurmroll.journal.model import Attempt, Committed, Notes, PostUpdate, Window
from slurmroll.rollout.model import Rollout
from slurmroll.updates.names import Outcome
from slurmroll.updates.request import Request

FORMAT = 1
MIN_RESERVE = 1 << 20
_RECENT = 8  # more commits than fit into the second that Redis can lose

Stored = TypeVar("Stored", bound=BaseModel)


class Journal:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._window = directory / "window.json"
        self._post_update = directory / "post-update.json"
        self._controller_owed = directory / "controller-owed"
        self._reserve = directory / "reserve"

    def initialise(self, cluster: str) -> str:
        """Make the directory, or check that it is this cluster's. Returns the worker's identity."""
        header = self.directory / "journal.json"
        with _reporting(self.directory):
            if not header.exists():
                self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                identity = f"{socket.gethostname()}/{secrets.token_hex(4)}"
                fields = {"format": FORMAT, "cluster": cluster, "identity": identity}
                write_atomically(header, json.dumps(fields).encode())
            fields = json.loads(header.read_bytes())
        if fields["format"] != FORMAT:
            message = f"{self.directory} has format {fields['format']}: upgrade slurmroll"
            raise Refused("newer_format", message)
        if fields["cluster"] != cluster:
            message = f"{self.directory} belongs to the cluster {fields['cluster']}, not {cluster}"
            raise Refused("wrong_state_dir", message)
        return str(fields["identity"])

    def revision_numbers(self) -> list[int]:
        return sorted(map(int, self._names("revisions")))

    def revision(self, number: int) -> Committed | None:
        return _read(self._path("revisions", number), Committed)

    def live_number(self) -> int:
        return max(self.revision_numbers(), default=0)

    def current(self) -> Committed | None:
        return self.revision(self.live_number())

    def commit(self, revision: Committed) -> None:
        """The point of no return is this one rename."""
        _write(self._path("revisions", revision.number), revision)

    def recent_commit(self, update_id: str, request: Request) -> Committed | None:
        """This very update's revision, if it is one of the last few."""
        for number in self.revision_numbers()[: -_RECENT - 1 : -1]:
            if not _mentions(self._path("revisions", number), update_id):
                continue
            stored = self.revision(number)
            if stored and (stored.entry.update_id, stored.request_digest) == (
                update_id,
                request.digest(),
            ):
                return stored
        return None

    def is_committed(self, attempt: Attempt) -> bool:
        if attempt.target is None:
            return True
        stored = self.revision(attempt.plan.revision)
        return stored is not None and stored.entry.update_id == attempt.update_id

    def prune(self, revisions_kept: int) -> None:
        for number in self.revision_numbers()[:-revisions_kept]:
            _remove(self._path("revisions", number))
        live = {f"{a.update_id}.{a.run}" for a in self.leftovers()}
        for name in set(self._names("leftovers")) - live:
            _remove(self._path("leftovers", name))

    def attempt_ids(self) -> list[str]:
        return self._names("attempts")

    def attempt(self, update_id: str) -> Attempt | None:
        return _read(self._path("attempts", update_id), Attempt)

    def open_attempt(self, attempt: Attempt, *, keep_notes: bool) -> None:
        if not keep_notes:
            _remove(self._path("notes", attempt.update_id))
        _write(self._path("attempts", attempt.update_id), attempt)

    def notes(self, update_id: str) -> Notes:
        return _read(self._path("notes", update_id), Notes) or Notes()

    def save_notes(self, update_id: str, notes: Notes) -> None:
        _write(self._path("notes", update_id), notes)

    def close_attempt(self, update_id: str) -> None:
        """Forget it, unless its changes stay in place without a commit."""
        if (attempt := self.attempt(update_id)) is None:
            return
        path, notes = self._path("attempts", update_id), self.notes(update_id)
        restored = notes.settled is Outcome.RESTORED
        elsewhere = notes.provision_begun or notes.put_up or notes.taken_down or notes.visiting
        changed = notes.files_touched or elsewhere
        if changed and not restored and not self.is_committed(attempt):
            kept = self._path("leftovers", f"{update_id}.{attempt.run}")
            with _reporting(kept):
                kept.parent.mkdir(mode=0o700, exist_ok=True)
                path.replace(kept)
                sync_directory(kept.parent)
        _remove(path)
        _remove(self._path("notes", update_id))

    def leftovers(self) -> list[Attempt]:
        """Attempts since the live revision whose files were neither committed nor taken back."""
        found = (_read(self._path("leftovers", name), Attempt) for name in self._names("leftovers"))
        return [left for left in found if left and left.plan.base_revision == self.live_number()]

    def window(self) -> Window | None:
        return _read(self._window, Window)

    def open_window(self, window: Window) -> None:
        _write(self._window, window)

    def close_window(self) -> None:
        _remove(self._window)

    def owes_controller(self) -> bool:
        return self._controller_owed.exists()

    def owe_controller(self, owed: bool) -> None:
        """That an undo gave up with slurmctld down. An empty file, since the disk may be full."""
        with suppress(OSError):
            if owed:
                self._controller_owed.touch()
            else:
                self._controller_owed.unlink()

    def post_update(self) -> PostUpdate | None:
        return _read(self._post_update, PostUpdate)

    def owe_post_update(self, call: PostUpdate | None) -> None:
        if call:
            _write(self._post_update, call)
        else:
            _remove(self._post_update)

    def rollout_ids(self) -> list[str]:
        return self._names("rollouts")

    def rollout(self, update_id: str) -> Rollout | None:
        return _read(self._path("rollouts", update_id), Rollout)

    def rollouts(self) -> list[Rollout]:
        return list(filter(None, map(self.rollout, self.rollout_ids())))

    def save_rollout(self, rollout: Rollout) -> None:
        _write(self._path("rollouts", rollout.update_id), rollout)

    def remove_rollout(self, update_id: str) -> None:
        _remove(self._path("rollouts", update_id))

    def read(self, name: str, model: type[Stored]) -> Stored | None:
        """What another part keeps here, in a file of its own."""
        return _read(self.directory / f"{name}.json", model)

    def write(self, name: str, value: BaseModel) -> None:
        _write(self.directory / f"{name}.json", value)

    def rescue(self, update_id: str, path: str, content: str) -> Path:
        """Keep a text that an undo is about to overwrite."""
        copy = self.directory / "rescued" / update_id / path.lstrip("/")
        with _reporting(copy):
            copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(copy, content.encode(errors="surrogateescape"))
        return copy

    def reserve_space(self, size: int) -> None:
        """Hold disk space that an undo can use if the disk fills up meanwhile."""
        with _reporting(self._reserve), self._reserve.open("ab") as file:
            os.posix_fallocate(file.fileno(), 0, size + MIN_RESERVE)

    def release_space(self) -> None:
        with suppress(OSError):
            self._reserve.unlink()

    def _path(self, folder: str, name: object) -> Path:
        return self.directory / folder / f"{name}.json"

    def _names(self, folder: str) -> list[str]:
        with _reporting(self.directory / folder), suppress(FileNotFoundError):
            names = [path.name for path in (self.directory / folder).iterdir()]
            # Temporary files start with a dot, and ids never do.
            return sorted(name.removesuffix(".json") for name in names if name[0] != ".")
        return []


def _read(path: Path, model: type[Stored]) -> Stored | None:
    with _reporting(path), suppress(FileNotFoundError):
        try:
            return cast(Stored, _parser(path.parent, model)(path.read_bytes()))
        except ValueError:
            # Pydantic's own message would quote the content, which can hold a password.
            raise Fault("journal_damaged", f"{path} is damaged: restore it") from None
    return None


def _mentions(path: Path, text: str) -> bool:
    """Far cheaper than reading it."""
    with _reporting(path), suppress(FileNotFoundError):
        return json.dumps(text).encode() in path.read_bytes()
    return False


@lru_cache(maxsize=24)
def _parser(_folder: Path, model: type[BaseModel]) -> Callable[[bytes], BaseModel]:
    """Remembers only the latest file of a kind, since any of them can be large."""
    return lru_cache(maxsize=1)(lambda content: model.model_validate(json.loads(content)))


def _write(path: Path, value: BaseModel) -> None:
    # Python's own JSON, since pydantic's rejects the undecodable bytes that a snapshot may hold.
    content = json.dumps(value.model_dump(), default=str).encode()
    with _reporting(path):
        if not path.parent.is_dir():
            path.parent.mkdir(mode=0o700, exist_ok=True)
            sync_directory(path.parent.parent)
        write_atomically(path, content)


def _remove(path: Path) -> None:
    with _reporting(path):
        remove_durably(path)


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PassingFault("journal_error", f"cannot use {path}: {error.strerror}") from error
