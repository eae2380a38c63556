"""Running the real command as a process."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
CONFIG = EXAMPLES / "cluster.yaml"
INSTANCE_TYPES = EXAMPLES / "instance-types.json"
COMMAND = [sys.executable, "-m", "slurmroll_apps"]
# A title change, a colour, a C1 control, a reversal of direction and rich's markup.
HOSTILE = "\x1b]0;title\x07\x1b[35m\x9b2J\u202e[/bold][red]text"
HOSTILE_SHOWN = r"\x1b]0;title\x07\x1b[35m\x9b2J\u202e[/bold][red]text"


def environment(**variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "NO_COLOR"))}
    return inherited | {name: str(value) for name, value in variables.items()}


def slurmroll(*args, wrap=list, stdin=None, **variables):
    done = subprocess.run(
        wrap([*COMMAND, *map(str, args)]),
        env=environment(**variables),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def json_of(done, exit_code=0):
    assert done.returncode == exit_code, done.stdout + done.stderr
    return json.loads(done.stdout)


def on_terminal(*args, **variables):
    """The exit code, and all that reached the terminal."""
    ours, theirs = pty.openpty()
    env = environment(TERM="xterm", COLUMNS=200, LINES=50, **variables)
    command = [*COMMAND, *map(str, args)]
    with subprocess.Popen(command, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):  # how Linux reports that the other end has closed
            while chunk := os.read(ours, 65536):
                screen += chunk
        os.close(ours)
    return process.returncode, screen.decode()


def packages_loaded_by(*args, **variables):
    done = slurmroll(*args, PYTHONPROFILEIMPORTTIME=1, **variables)
    assert done.returncode == 0, done.stdout
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
