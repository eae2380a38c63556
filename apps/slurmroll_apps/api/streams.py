"""Server-sent events."""

import itertools
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

import anyio
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from slurmroll.client.operation import Heartbeat, Operation
from slurmroll.errors import Refused, SlurmrollError
from slurmroll.wire.problems import Problem
from slurmroll_apps.api.gate import Caller

MEDIA_TYPE = "text/event-stream"

_TOKEN_CHECK_INTERVAL = 1.0


class EventStream(Response):
    """The status is sent with the first event, so that an error before it is an ordinary one."""

    def __init__(self, events: Iterator[bytes], stopping: threading.Event) -> None:
        super().__init__()
        self._events, self._stopping = events, stopping

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        chunk = await self._next()
        headers = [(b"content-type", MEDIA_TYPE.encode()), (b"x-accel-buffering", b"no")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        async with anyio.create_task_group() as both:

            async def notice_leaving() -> None:
                while (await receive())["type"] != "http.disconnect":
                    pass
                both.cancel_scope.cancel()

            both.start_soon(notice_leaving)
            while chunk and not self._stopping.is_set():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                chunk = await self._next()
            await send({"type": "http.response.body"})
            both.cancel_scope.cancel()

    async def _next(self) -> bytes:
        return await anyio.to_thread.run_sync(next, self._events, b"", abandon_on_cancel=True)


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
