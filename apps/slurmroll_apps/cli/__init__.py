"""The `slurmroll` command."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module

import click

from slurmroll.errors import ExitCode, Refused, SlurmrollError
from slurmroll_apps.cli.failures import Interrupted, report_failure
from slurmroll_apps.cli.output import Line, emit

_SECTIONS = {
    "offline": ("Offline", "validate render diff schema"),
    "changing": ("Changing a cluster", "plan submit rollback retry cancel"),
    "following": ("Following updates", "status list logs watch"),
    "rollouts": ("Replacing nodes", "rollout"),
    "health": ("Faulty nodes", "health"),
    "cluster": ("A cluster as a whole", "history show drift pause resume"),
    "head_node": ("On the head node", "init doctor worker recover"),
    "servers": ("Looking around", "demo flower api"),
    "monitoring": ("Monitoring", "metrics"),
    "secrets": ("Secrets", "seal"),
    "tokens": ("Access to the API", "token"),
    "fleet": ("Many clusters", "fleet acl"),
}
_MODULES = {name: module for module, (_, names) in _SECTIONS.items() for name in names.split()}


class _LazyGroup(click.Group):
    """Imports only the command that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(import_module(f"{__name__}.commands.{_MODULES[cmd_name]}")).values()
        return next(m for m in members if isinstance(m, click.Command) and m.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not ctx.resilient_parsing:
            from slurmroll.documents.models import did_you_mean

            ctx.fail(f"there is no command {args[0]!r}{did_you_mean(args[0], _MODULES)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.values():
            commands = filter(None, (self.get_command(ctx, name) for name in names.split()))
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:8}", c.get_short_help_str(68)) for c in commands])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="slurmroll")
def command_line() -> None:
    """Change a live Slurm cluster safely.

    Exit codes: 0 done, 1 the update failed, 2 bad input or refused, 3 Redis or the worker
    unreachable, 4 a wait timed out.
    """


def main(argv: Sequence[str] | None = None) -> int:
    # Python's last search for garbage would take a tenth of a short command's time.
    atexit.register(gc.freeze)
    gc.set_threshold(50_000)  # imports make many objects, and little garbage
    args = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Not from the parsed options, since parsing may be what fails.
    as_json = "--json" in args
    try:
        _check_encoding(args)
        code = command_line.main(args or ["--help"], "slurmroll", standalone_mode=False)
    except SlurmrollError as error:
        return report_failure(error, as_json)
    except click.UsageError as error:
        report_failure(Refused("bad_usage", error.format_message()), as_json)
        emit(
            [Line(f"See: {error.ctx.command_path if error.ctx else 'slurmroll'} --help")], err=True
        )
        return ExitCode.REFUSED
    except click.Abort:
        return report_failure(Interrupted("interrupted", "interrupted"), as_json)
    return int(code or ExitCode.DONE)


def _check_encoding(args: Sequence[str]) -> None:
    try:
        " ".join(args).encode()
    except UnicodeEncodeError:
        raise Refused("bad_usage", "an argument is not valid UTF-8") from None
