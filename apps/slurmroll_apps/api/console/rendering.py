"""Templates, in which every value is text."""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import jinja2
from markupsafe import Markup
from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import HTMLResponse

from slurmroll.client.access import Scope
from slurmroll_apps.api.console.forgery import proof_of
from slurmroll_apps.cli.output import INDENT, Line, escaped
from slurmroll_apps.cli.views.status import STATE_TONES

_POLICY = (
    "default-src 'none'; style-src 'nonce-{0}'; script-src 'nonce-{0}'; connect-src 'self'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_MOMENT = TypeAdapter(datetime)


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    common: dict[str, Any] = {"nonce": secrets.token_urlsafe(16), "token": None}
    if caller := getattr(request.state, "caller", None):
        common["token"], common["csrf"] = caller.token, proof_of(caller.credential)
        common["may_operate"] = caller.token.allows(Scope.OPERATE)
    page = _templates.get_template(f"{template}.html").render(common | values)
    return HTMLResponse(page, status, {"Content-Security-Policy": _POLICY.format(common["nonce"])})


def sections(lines: Iterable[Line]) -> list[tuple[str, list[Line]]]:
    """The command line's text under its headings, so that both say the same."""
    found: list[tuple[str, list[Line]]] = []
    for line in lines:
        if line.text.startswith(INDENT) and found:
            found[-1][1].append(Line(line.text.removeprefix(INDENT), line.tone))
        elif line.text:
            found.append((line.text, []))
    return found


def _shown(value: object) -> object:
    """Beyond HTML's own escaping: a change of direction could make one text read as another."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(escaped, value.replace("\r\n", "\n").split("\n")))
    return "" if value is None else value


def _when(moment: datetime | str | float) -> str:
    moment = _MOMENT.validate_python(moment)
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["when"] = _when
_templates.globals["tones"] = STATE_TONES | {
    "done": "green",
    "paused": "yellow",
    "aborted": "yellow",
    "halted": "red",
}
