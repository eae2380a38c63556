"""What every request passes before it is routed or its body is read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slurmroll.client import Client
from slurmroll.client.operation import PREFIX
from slurmroll.errors import Refused, SlurmrollError, Unreachable
from slurmroll_apps.api.responses import problem_response
from slurmroll_apps.api.tokens import Token, Tokens

SIGN_IN = "/sign-in"
SESSION_COOKIE = "slurmroll_session"
LARGEST_BODY = 64 * 2**20
LARGEST_FORM = 16 * 2**10

_ALWAYS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


@dataclass(frozen=True)
class Caller:
    token: Token
    client: Client  # limited to what the token allows
    credential: str  # the bearer token, or the session's cookie
    is_still_valid: Callable[[], bool]


def caller_of(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


def is_for_api(request: Request) -> bool:
    return bool(request.scope["path"].startswith(f"{PREFIX}/"))


def wants_page(request: Request) -> bool:
    return not is_for_api(request) and "text/html" in request.headers.get("accept", "")


class Gate:
    """Closed by default, so that a new route cannot forget to ask for a token."""

    def __init__(self, app: ASGIApp, client: Client, tokens: Tokens) -> None:
        self._app, self._client, self._tokens = app, client, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_ALWAYS)
            await send(message)

        request = Request(scope)
        limit = LARGEST_BODY if is_for_api(request) else LARGEST_FORM
        answer = await self._objection(request, limit) or self._app
        await answer(scope, _counting(receive, limit), send_with_headers)

    async def _objection(self, request: Request, limit: int) -> Response | None:
        try:
            if request.scope["path"] != SIGN_IN:
                request.state.caller = await run_in_threadpool(self._identify, request)
        except Unreachable as error:
            # Redis's address is not for someone who may be a stranger.
            return problem_response(Unreachable(error.code, "the API cannot reach Redis"))
        except SlurmrollError as error:
            if not wants_page(request):
                return problem_response(error)
            back = {"back": request.scope["path"] if request.method == "GET" else "/"}
            return RedirectResponse(f"{SIGN_IN}?{urlencode(back)}", 303)
        if int(request.headers.get("content-length", 0)) > limit:
            return problem_response(Refused("too_large", _too_large(limit)))
        return None

    def _identify(self, request: Request) -> Caller:
        scheme, _, credential = request.headers.get("authorization", "").partition(" ")
        find: Callable[[str], Token | None] = self._tokens.find
        if scheme.lower() != "bearer":
            # A cookie opens no route of the API, so those need no guard against forged requests.
            cookie = None if is_for_api(request) else request.cookies.get(SESSION_COOKIE)
            if not cookie:
                raise Refused("bad_token", "send a token, as Authorization: Bearer TOKEN")
            credential, find = cookie, self._tokens.find_by_session
        look = partial(find, credential.strip())
        if (token := look()) is None:
            raise Refused("bad_token", "the token is unknown or was revoked")
        return Caller(token, self._client.limited_to(token), credential, lambda: look() == token)


def _counting(receive: Receive, limit: int) -> Receive:
    """For a body that does not state its length."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise HTTPException(413, _too_large(limit))
        return message

    return counted


def _too_large(limit: int) -> str:
    return f"the request's body is larger than {limit:,} bytes"
