"""The lab's namespaces, and the processes in them."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from slurmroll.cluster.system_calls import pidfd_open, pidfd_send_signal

PROGRAMS = Path(__file__).with_name("programs")

_NAMESPACES = ("--mount", "--net", "--pid", "--uts", "--ipc")


class LabProcess:
    """A program in the lab. `pid` is its id outside; `popen` is the nsenter that waits for it."""

    def __init__(self, argv: Sequence[str], **options: Any) -> None:
        self.popen: subprocess.Popen[Any] = subprocess.Popen(argv, process_group=0, **options)
        while not (found := _children(self.popen.pid)) and self.popen.poll() is None:
            time.sleep(0.001)
        self.pid = found[0] if found else self.popen.pid

    def children(self) -> list[int]:
        return _children(self.pid)

    def send_signal(self, number: int, *, tree: bool = False) -> None:
        """With `tree`, to all its descendants too."""
        if self.poll() is not None:
            return
        for pid in _with_descendants(self.pid) if tree else [self.pid]:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        if number in (signal.SIGCONT, signal.SIGKILL):
            self.popen.send_signal(signal.SIGCONT)  # nsenter stops when its child does

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def poll(self) -> int | None:
        return self.popen.poll()

    def wait(self, timeout: float | None = None) -> int:
        return self.popen.wait(timeout)


class Machine:
    """Runs `boot` as the first process of new namespaces, until stopped or until we die.

    Its mounts begin as a copy of those of `like`, or else of ours.
    """

    def __init__(
        self, boot: Sequence[str], env: Mapping[str, str], log: Path, like: "Machine | None" = None
    ) -> None:
        unshare = ["unshare", *_NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
        if like:
            unshare = ["nsenter", f"--target={like.first_pid}", "--mount", "--", *unshare]
        with log.open("ab") as output:
            self._keeper = subprocess.Popen(
                ["bash", str(PROGRAMS / "keeper.sh"), *unshare, *boot],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=env,
                cwd="/",
                start_new_session=True,
            )
        self._spawned: list[LabProcess] = []

    @property
    def first_pid(self) -> int | None:
        """Everything inside ends with this process."""
        below = (pid for unshare in _children(self._keeper.pid) for pid in _children(unshare))
        return next(below, None)

    @property
    def failed(self) -> bool:
        return self._keeper.poll() is not None

    def entry(self) -> list[str]:
        return ["nsenter", f"--target={self.first_pid}", *_NAMESPACES, "--"]

    def spawn(self, argv: Sequence[str], **options: Any) -> LabProcess:
        self._spawned.append(LabProcess(argv, **options))
        return self._spawned[-1]

    def outer_pid(self, inner_pid: int) -> int | None:
        for pid in _with_descendants(self.first_pid or 0):
            with suppress(OSError):
                status = Path(f"/proc/{pid}/status").read_text()
                ids = status.partition("NSpid:")[2].partition("\n")[0].split()
                if ids[1:2] == [str(inner_pid)]:
                    return pid
        return None

    def stop(self) -> None:
        for process in self._spawned:
            process.kill()
        first_pid = self.first_pid
        with suppress(ProcessLookupError):
            if first_pid:
                ended = pidfd_open(first_pid)
                pidfd_send_signal(ended, signal.SIGKILL)
                select.select([ended], [], [], 30)
                os.close(ended)
        self._keeper.communicate(timeout=30)
        for process in self._spawned:
            process.wait(30)


def _children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            found += map(int, listing.read_text().split())
    return found


def _with_descendants(pid: int) -> list[int]:
    return [pid, *(below for child in _children(pid) for below in _with_descendants(child))]
