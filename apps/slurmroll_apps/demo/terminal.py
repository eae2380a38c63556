"""What the viewer sees: a few words, then each command as they would type it, and its output."""

import shlex
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path

import click

from slurmroll.errors import ExitCode, Fault

# -P: a module in the current directory must not shadow one of ours.
SLURMROLL = (sys.executable, "-P", "-m", "slurmroll_apps")


def heading(text: str) -> None:
    click.secho(f"\n== {text}", bold=True, fg="cyan")


def say(text: str) -> None:
    click.echo(textwrap.fill(text, 96, break_long_words=False, break_on_hyphens=False))


def show_command(*argv: str) -> None:
    click.secho(f"\n$ {shlex.join(argv)}", bold=True)


class Shell:
    def __init__(self, directory: Path, env: Mapping[str, str]) -> None:
        self._directory = directory
        self._env = env

    def slurmroll(self, *args: str, expect: ExitCode = ExitCode.DONE) -> None:
        show_command("slurmroll", *args)
        # In a session of its own, so that Ctrl-C reaches the demo alone, which then ends it.
        with subprocess.Popen(
            [*SLURMROLL, *args],
            stdin=subprocess.DEVNULL,
            cwd=self._directory,
            env=self._env,
            start_new_session=True,
        ) as command:
            try:
                code = command.wait()
            finally:
                command.kill()
        if code != expect:
            raise Fault(
                "demo_failed", f"slurmroll {args[0]} exited with {code}, and not with {expect}"
            )
