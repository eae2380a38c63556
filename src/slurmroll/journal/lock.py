"""The lock that lets one step at a time act on this head node."""

import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

_held: ContextVar[tuple[int, ...]] = ContextVar("held_locks", default=())
_POLL = 0.002
_NOTE_WIDTH = 64
FROZEN_GRACE = 3.0


class Busy(Exception):
    """Someone else holds the lock."""


def held_descriptors() -> tuple[int, ...]:
    """For subprocesses to inherit, so that one orphaned by a crash keeps the next step out."""
    return _held.get()


class _Holder(NamedTuple):
    pid: int
    started: str
    deadline: float

    def state(self) -> str | None:
        """None once it has ended."""
        state, started = _stat(self.pid)
        return state if started == self.started and state not in "ZX" else None


class Lock:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._frozen: tuple[_Holder, float] | None = None

    @contextmanager
    def hold(self, *, wait: float, limit: float, inheritable: bool = True) -> Iterator[None]:
        """Raises `Busy` after `wait` seconds. After `limit` seconds, the holder may be killed."""
        give_up = time.monotonic() + wait
        while (descriptor := self._try()) is None:
            if time.monotonic() >= give_up:
                raise Busy
            time.sleep(_POLL)
        token = _held.set((descriptor,) if inheritable else ())
        try:
            note = f"{os.getpid()} {_stat(os.getpid())[1]} {time.monotonic() + limit:.1f}"
            with suppress(OSError):  # a full disk must not keep an undo out
                os.pwrite(descriptor, note.ljust(_NOTE_WIDTH).encode(), 0)
            yield
        finally:
            _held.reset(token)
            with suppress(OSError):
                os.pwrite(descriptor, b" " * _NOTE_WIDTH, 0)
            _release(descriptor)

    def is_free(self) -> bool:
        if (descriptor := self._try()) is None:
            return False
        _release(descriptor)
        return True

    def holder_is_alive(self) -> bool:
        holder = self._holder()
        return holder is not None and holder.state() is not None and not self.is_free()

    def break_if_overdue(self) -> str | None:
        """End a holder that is frozen or past its limit. Returns what was done, if anything."""
        if (holder := self._holder()) is None or holder.pid == os.getpid():
            return None
        if not (time.monotonic() > holder.deadline or self._stays_frozen(holder)):
            return None
        if self.is_free() or self._holder() != holder:
            return None
        if holder.state():
            with suppress(ProcessLookupError):
                os.kill(holder.pid, signal.SIGKILL)
            return f"killed process {holder.pid}, whose step was frozen or overdue"
        # The holder is gone, and something that it started keeps the descriptor for good.
        self._path.unlink(missing_ok=True)
        return f"took the lock from an orphan of process {holder.pid}"

    def _holder(self) -> _Holder | None:
        try:
            pid, started, deadline = self._path.read_text().split()
            return _Holder(int(pid), started, float(deadline))
        except (FileNotFoundError, ValueError):
            return None

    def _stays_frozen(self, holder: _Holder) -> bool:
        if holder.state() != "T":
            self._frozen = None
        elif self._frozen is None or self._frozen[0] != holder:
            self._frozen = (holder, time.monotonic())
        return self._frozen is not None and time.monotonic() - self._frozen[1] > FROZEN_GRACE

    def _try(self) -> int | None:
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(descriptor).st_nlink:  # else it was broken since we opened it
                return descriptor
        os.close(descriptor)
        return None


def _release(descriptor: int) -> None:
    # Explicit, since closing alone would leave it held by whoever inherited the descriptor.
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


def _stat(pid: int) -> tuple[str, str]:
    """A process's state, and the start time that tells it from a later one with its id."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return "", "unknown"
    return fields[0], fields[19]
