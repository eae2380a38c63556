"""Where the world lives between calls: in memory, or in a file that processes share."""

import fcntl
import gc
import os
import pickle
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from slurmroll.cluster.interface import Clock
from slurmroll.errors import SlurmrollError
from slurmroll.simulator.world import World
from slurmroll.site.model import SimulatorSettings, Site

_VIRTUAL_EPOCH = 1_800_000_000.0
_STAMP_SIZE = 16

# Held around every use of a state file. A fork waits for it, so that no child inherits a file
# lock or a world that another thread had half changed.
_PROCESS_LOCK = threading.Lock()
os.register_at_fork(
    before=_PROCESS_LOCK.acquire,
    after_in_parent=_PROCESS_LOCK.release,
    after_in_child=_PROCESS_LOCK.release,
)


class Keeper(Clock, Protocol):
    def open(self, *, to_change: bool = False) -> AbstractContextManager[World]:
        """The world as it is now, for the caller alone. Not re-entrant."""

    def advance(self, seconds: float) -> None: ...

    def reset(self) -> None: ...


class InMemory:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._lock = threading.Lock()
        self.reset()

    @contextmanager
    def open(self, *, to_change: bool = False) -> Iterator[World]:
        with self._lock:
            try:
                yield self._world
            finally:
                if to_change:
                    self._world.settle()

    def now(self) -> float:
        with self._lock:
            return self._world.timeline.now

    def advance(self, seconds: float) -> None:
        with self._lock:
            self._world.run_until(self._world.timeline.now + seconds)

    sleep = advance

    def reset(self) -> None:
        self._world = World(self._site, _VIRTUAL_EPOCH)


class InFile:
    """The file is a random stamp and a pickle. It is replaced whole, so a kill tears nothing."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._speed = (site.simulator or SimulatorSettings()).speed
        self._path = site.state_dir / "simulator.state"
        self._cached: tuple[bytes, World] | None = None
        site.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def open(self, *, to_change: bool = False) -> Iterator[World]:
        with self._exclusively():
            stamp, world = self._load()
            # Until it is known to equal the file again: any exception may cut a change short.
            self._cached = None
            elapsed = (time.time() - world.created) * self._speed + world.time_skipped
            to_change |= not stamp or world.timeline.has_events_by(world.created + elapsed)
            world.run_until(world.created + elapsed)
            rules_used = world.faults.uses
            failure = None
            try:
                yield world
            except SlurmrollError as error:
                failure = error  # part of the simulation, and so are its effects
            if to_change or world.faults.uses != rules_used:
                world.settle()
                stamp = self._save(world)
            self._cached = stamp, world
            if failure:
                raise failure

    def now(self) -> float:
        with self.open() as world:
            return world.timeline.now

    def sleep(self, seconds: float) -> None:
        time.sleep(max(0, seconds) / self._speed)

    def advance(self, seconds: float) -> None:
        with self.open(to_change=True) as world:
            world.time_skipped += max(0, seconds)

    def reset(self) -> None:
        with self._exclusively():
            self._path.unlink(missing_ok=True)

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        with _PROCESS_LOCK, self._path.with_suffix(".lock").open("ab") as lock:
            # Unlike flock, this is never held on by a subprocess that has yet to exec.
            fcntl.lockf(lock, fcntl.LOCK_EX)
            yield

    def _load(self) -> tuple[bytes, World]:
        try:
            with self._path.open("rb") as file:
                stamp = file.read(_STAMP_SIZE)
                if self._cached and self._cached[0] == stamp:
                    return self._cached
                with _collector_paused():
                    return stamp, pickle.load(file)
        except FileNotFoundError:
            return b"", World(self._site, time.time())

    def _save(self, world: World) -> bytes:
        stamp = secrets.token_bytes(_STAMP_SIZE)
        # One name for every writer, so that kills leave no litter.
        draft = self._path.with_suffix(".draft")
        draft.touch(mode=0o600)
        with _collector_paused():
            draft.write_bytes(stamp + pickle.dumps(world, pickle.HIGHEST_PROTOCOL))
        draft.replace(self._path)
        return stamp


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Its passes would take most of the time that pickling a large world does."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
