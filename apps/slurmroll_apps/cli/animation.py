"""An update's steps, redrawn in place on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from slurmroll_apps.cli.output import Json, Line, escaped, fitted
from slurmroll_apps.cli.views.progress import frame_lines
from slurmroll_apps.cli.views.status import headline


@contextmanager
def animation(*, err: bool) -> Iterator[Callable[[Json], None]]:
    """Leaves nothing on the screen, so that the final status can take its place."""
    spinner = Spinner("line")
    with Live(console=Console(stderr=err), transient=True, refresh_per_second=8) as live:

        def show(status: Json) -> None:
            spinner.update(text=_text(headline(status)))
            live.update(Group(spinner, *map(_text, fitted(frame_lines(status)))))

        yield show


def _text(line: Line) -> Text:
    return Text(escaped(line.text), style=line.tone)
