"""Trading a token for a session."""

import re
import secrets
from typing import Annotated

from fastapi import FastAPI, Form, Request
from starlette.responses import RedirectResponse, Response

from slurmroll.client.access import Scope
from slurmroll_apps.api.console.forgery import check_form, proof_of
from slurmroll_apps.api.console.rendering import render
from slurmroll_apps.api.gate import SIGN_IN, caller_of, session_cookie
from slurmroll_apps.api.limits import Limits
from slurmroll_apps.api.tokens import Tokens

Field = Annotated[str, Form()]

_VISITOR_COOKIE = "slurmroll_visitor"  # what the sign-in form's proof follows from
_OWN_PAGE = r"/(clusters|updates)/[A-Za-z0-9._:@-]+(/health)?"


def add_sign_in(app: FastAPI, tokens: Tokens, limits: Limits) -> None:
    @app.get(SIGN_IN, include_in_schema=False)
    def sign_in_page(request: Request, back: str = "/") -> Response:
        return _form(request, back)

    @app.post(SIGN_IN, include_in_schema=False)
    def sign_in(
        request: Request, csrf: Field = "", token: Field = "", back: Field = ""
    ) -> Response:
        check_form(request, request.cookies.get(_VISITOR_COOKIE, ""), csrf)
        if (found := tokens.find(token.strip())) is None:
            return _form(request, back, wrong=True)
        found.check_scope(Scope.READ)
        response = RedirectResponse(own_page(back), 303)
        with limits.admitting(found.name):
            session = tokens.open_session(token.strip())
        _set_cookie(request, response, session_cookie(request), session)
        return response

    @app.post("/sign-out", include_in_schema=False)
    def sign_out(request: Request, csrf: Field = "") -> Response:
        session = caller_of(request).credential
        check_form(request, session, csrf)
        tokens.close_session(session)
        response = RedirectResponse(SIGN_IN, 303)
        response.delete_cookie(session_cookie(request))
        return response


def own_page(path: str) -> str:
    """So that no link can send someone on to another site."""
    return path if re.fullmatch(_OWN_PAGE, path) else "/"


def _form(request: Request, back: str, *, wrong: bool = False) -> Response:
    visitor = request.cookies.get(_VISITOR_COOKIE) or secrets.token_hex(32)
    values = {"csrf": proof_of(visitor), "back": back, "wrong": wrong}
    response = render(request, "sign_in", 401 if wrong else 200, **values)
    if visitor != request.cookies.get(_VISITOR_COOKIE):
        _set_cookie(request, response, _VISITOR_COOKIE, visitor)
    return response


def _set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    # Behind a proxy, only the browser knows that there is TLS.
    secure = request.headers.get("origin", request.scope["scheme"]).startswith("https")
    response.set_cookie(name, value, secure=secure, httponly=True, samesite="lax")
