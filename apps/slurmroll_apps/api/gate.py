"""What every request passes before it is routed or its body is read."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlencode

import anyio
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slurmroll.client import Client
from slurmroll.errors import Refused, SlurmrollError, Unreachable
from slurmroll.wire.paths import PREFIX
from slurmroll_apps.api import bodies
from slurmroll_apps.api.limits import LARGE_BODY, Limits
from slurmroll_apps.api.responses import problem_response
from slurmroll_apps.api.tokens import Token, Tokens, digest

SIGN_IN = "/sign-in"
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


def session_cookie(request: Request) -> str:
    """Cookies ignore ports, so two consoles behind SSH tunnels would sign each other out."""
    return f"slurmroll_session_{digest(request.headers.get('host', ''))[:8]}"


def is_for_api(request: Request) -> bool:
    return bool(request.scope["path"].startswith(f"{PREFIX}/"))


def wants_page(request: Request) -> bool:
    return not is_for_api(request) and "text/html" in request.headers.get("accept", "")


class Gate:
    """Closed by default, so that a new route cannot forget to ask for a token."""

    def __init__(self, app: ASGIApp, client: Client, tokens: Tokens, limits: Limits) -> None:
        self._app, self._client, self._tokens, self._limits = app, client, tokens, limits
        self._for_strangers = anyio.CapacityLimiter(40)
        # Past the gate each token has its limit. A common one would let one caller use it up.
        anyio.to_thread.current_default_thread_limiter().total_tokens = math.inf

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_ALWAYS)
            await send(message)

        request, answer = Request(scope, receive), self._app
        with ExitStack() as held:
            try:
                if scope["path"] != SIGN_IN:
                    await self._admit(request, held)
                if not is_for_api(request):  # whose routes each have their own limit
                    receive = bodies.limited(request, LARGEST_FORM)
            except SlurmrollError as error:
                answer = _refusal(request, error)
            await answer(scope, receive, send_with_headers)

    async def _admit(self, request: Request, held: ExitStack) -> None:
        try:
            caller = await anyio.to_thread.run_sync(
                self._identify, request, limiter=self._for_strangers
            )
        except Unreachable as error:
            # Redis's address is not for someone who may be a stranger.
            raise Unreachable(error.code, "the API cannot reach Redis") from None
        size = bodies.stated_size(request)
        large = size is None or size > LARGE_BODY
        held.enter_context(self._limits.admitting(caller.token.name, large=large))
        request.state.caller = caller

    def _identify(self, request: Request) -> Caller:
        scheme, _, credential = request.headers.get("authorization", "").partition(" ")
        find: Callable[[str], Token | None] = self._tokens.find
        if scheme.lower() != "bearer":
            # A cookie opens no route of the API, so those need no guard against forged requests.
            cookie = None if is_for_api(request) else request.cookies.get(session_cookie(request))
            if not cookie:
                raise Refused("bad_token", "send a token, as Authorization: Bearer TOKEN")
            credential, find = cookie, self._tokens.find_by_session
        look = partial(find, credential.strip())
        if (token := look()) is None:
            raise Refused("bad_token", "the token is unknown or was revoked")
        return Caller(token, self._client.limited_to(token), credential, lambda: look() == token)


def _refusal(request: Request, error: SlurmrollError) -> Response:
    if error.code != "bad_token" or not wants_page(request):
        return problem_response(error)
    back = {"back": request.scope["path"] if request.method == "GET" else "/"}
    return RedirectResponse(f"{SIGN_IN}?{urlencode(back)}", 303)
