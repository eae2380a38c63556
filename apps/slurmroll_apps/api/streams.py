"""Calls that last: server-sent events, and questions to a worker."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import anyio
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from slurmroll.client.operation import Heartbeat, Operation
from slurmroll.client.problems import Problem
from slurmroll.errors import Refused, SlurmrollError, Unreachable
from slurmroll_apps.api.gate import Caller

MEDIA_TYPE = "text/event-stream"
MOST_FOR_A_TOKEN = 1000

Result = TypeVar("Result")

_TOKEN_CHECK_INTERVAL = 1.0


class LongCalls:
    """Each has a thread of its own, so that however many wait, short calls are served."""

    def __init__(self) -> None:
        self.stopping = False
        self._open: Counter[str] = Counter()
        self._threads = anyio.CapacityLimiter(math.inf)

    @contextmanager
    def place_for(self, caller: Caller) -> Iterator[None]:
        name = caller.token.name
        if self._open[name] >= MOST_FOR_A_TOKEN:
            raise Unreachable("too_busy", f"the token {name} has {MOST_FOR_A_TOKEN} calls waiting")
        self._open[name] += 1
        try:
            yield
        finally:
            self._open[name] -= 1

    async def run(self, work: Callable[[], Result]) -> Result:
        return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._threads)


class EventStream(Response):
    """The status is sent with the first event, so that an error before it is an ordinary one."""

    def __init__(self, calls: LongCalls, caller: Caller, events: Iterator[bytes]) -> None:
        super().__init__()
        self._calls, self._caller, self._events = calls, caller, events

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._calls.place_for(self._caller):
            first = await self._next()
            headers = [(b"content-type", MEDIA_TYPE.encode()), (b"x-accel-buffering", b"no")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            async with anyio.create_task_group() as both:

                async def notice_leaving() -> None:
                    while (await receive())["type"] != "http.disconnect":
                        pass
                    both.cancel_scope.cancel()

                both.start_soon(notice_leaving)
                chunk = first
                while chunk and not self._calls.stopping:
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                    chunk = await self._next()
                await send({"type": "http.response.body"})
                both.cancel_scope.cancel()

    async def _next(self) -> bytes:
        return await self._calls.run(lambda: next(self._events, b""))


def events_of(
    operation: Operation, caller: Caller, start: Callable[[], Iterator[Any]]
) -> Generator[bytes]:
    """Ends with the event `end` or `problem`. Without either, the caller should come again."""
    items = start()
    first = list(itertools.islice(items, 1))
    sent, checked_at = b"", time.monotonic()
    try:
        for item in itertools.chain(first, items):
            if time.monotonic() - checked_at > _TOKEN_CHECK_INTERVAL:
                _check_token(caller)
                checked_at = time.monotonic()
            event = _event(operation, item)
            yield b":\n\n" if event == sent else event
            sent = event
    except SlurmrollError as error:
        yield b"event: problem\ndata: %b\n\n" % Problem.of(error).model_dump_json().encode()
    else:
        yield b"event: end\ndata: {}\n\n"


def _check_token(caller: Caller) -> None:
    if not caller.is_still_valid():
        raise Refused("bad_token", "the token was revoked")


def _event(operation: Operation, item: Any) -> bytes:
    position = f"id: {item.position}\n" if operation.resumes else ""
    data = b"" if isinstance(item, Heartbeat) else b"data: %b\n" % operation.result.dump_json(item)
    return position.encode() + data + b"\n"
