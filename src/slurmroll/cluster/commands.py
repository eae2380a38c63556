"""The one way in which the real cluster runs a program."""

import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from slurmroll.cluster.system_calls import memfd_create
from slurmroll.errors import Fault, PassingFault

Argv = Sequence[str | Path]

# These filter or reformat what Slurm's clients print, or hold our own credentials.
_WITHHELD = ("SLURM", "SINFO_", "SQUEUE_", "SCONTROL_", "SCANCEL_", "LC_", "LANG")
_NEUTRAL = {"LC_ALL": "C.UTF-8", "TZ": "UTC0"}
_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_CANNOT_EXECUTE = (126, 127)
_MAX_QUOTED = 4000


@dataclass(frozen=True, slots=True)
class Result:
    argv: tuple[str, ...]
    status: int
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def output(self) -> str:
        return f"{self.stdout[-_MAX_QUOTED:]}\n{self.stderr[-_MAX_QUOTED:]}".strip()

    def fault(self, kind: type[Fault], code: str, message: str = "") -> Fault:
        """Without a message, the program's last words are the message."""
        last_words = self.output.rpartition("\n")[2] or f"exit status {self.status}"
        message = message or f"{Path(self.argv[0]).name} failed: {last_words}"
        return kind(code, message, command=shlex.join(self.argv)[:_MAX_QUOTED], output=self.output)


@dataclass(frozen=True, slots=True)
class Runner:
    timeout: float
    inherited_fds: Callable[[], Sequence[int]] = tuple

    def run(
        self,
        argv: Argv,
        *,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        leaves_daemons: bool = False,
    ) -> Result:
        """Raises only if the program cannot be started or runs out of time.

        Standard input is a regular file, so the program may also open it as /dev/stdin.
        """
        words = tuple(map(str, argv))
        seconds = max(self.timeout if timeout is None else timeout, 0.01)
        started = time.monotonic()
        try:
            result = self._run(words, seconds, _environment(env or {}), stdin, leaves_daemons)
        except OSError as error:
            kind = Fault if isinstance(error, FileNotFoundError) else PassingFault
            raise Result(words, 1, "", str(error)).fault(kind, "command_not_run") from error
        if not result.ok and time.monotonic() - started >= seconds:
            message = f"{Path(words[0]).name} did not finish within {seconds:g} s"
            raise result.fault(PassingFault, "command_timeout", message)
        if result.status in _CANNOT_EXECUTE:
            raise result.fault(Fault, "command_not_run", f"cannot run {words[0]}")
        if result.status < 0:
            message = f"{Path(words[0]).name} was ended by signal {-result.status}"
            raise result.fault(PassingFault, "command_killed", message)
        return result

    def _run(
        self,
        argv: tuple[str, ...],
        seconds: float,
        env: dict[str, str],
        stdin: bytes,
        daemons: bool,
    ) -> Result:
        descriptors = tuple(self.inherited_fds())
        # `timeout` enforces the deadline even if we are killed, and lets us wait without polling.
        prefix = ["timeout", "--signal=KILL", f"{seconds:.3f}"]
        if daemons and descriptors:
            # Only `timeout` keeps them, or a daemon would hold the step's lock for ever.
            closing = " ".join(f"{descriptor}>&-" for descriptor in descriptors)
            prefix += ["bash", "-c", f'exec "$@" {closing}', "bash"]
        # Unlike pipes, these need no draining and no daemon can keep us waiting on them.
        with _memory_file(stdin) as source, _memory_file() as out, _memory_file() as err:
            process = subprocess.Popen(
                [*prefix, *argv],
                stdin=source,
                stdout=out,
                stderr=err,
                env=env,
                cwd="/",
                pass_fds=descriptors,
                process_group=0,
            )
            try:
                process.wait()
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                raise
            return Result(argv, process.returncode, _text(out), _text(err))


def search_path() -> str:
    """Ours, then the system's, which a service manager may have left out."""
    return os.pathsep.join(filter(None, (os.environ.get("PATH"), _SYSTEM_PATH)))


def _environment(extra: Mapping[str, str]) -> dict[str, str]:
    kept = {key: value for key, value in os.environ.items() if not key.startswith(_WITHHELD)}
    return {**kept, **_NEUTRAL, "PATH": search_path(), **extra}


def _memory_file(content: bytes = b"") -> BinaryIO:
    # Not in /tmp or /dev/shm: a user who filled those would make every answer look empty.
    file = os.fdopen(memfd_create("slurmroll"), "w+b")
    file.write(content)
    file.seek(0)
    return file


def _text(file: BinaryIO) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
