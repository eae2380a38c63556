"""Reading a request's body, and refusing it at the first sign that it is too much."""

import json
import re
from itertools import islice
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message, Receive

from slurmroll.client.operation import too_large
from slurmroll.documents.json_reader import read_json
from slurmroll.errors import Refused
from slurmroll.revision import Document

# Files travel as text, so real requests have few. Parsed, each takes some thirty times its size.
MOST_VALUES = 100_000

_KEY_OR_VALUE = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[{]|[^\s"\[\]{},:]+', re.DOTALL)


class JsonRequest(Request):
    """Parsed away from the event loop, by the same rules as a JSON file."""

    _parsed: Any = None

    @classmethod
    async def read(cls, request: Request, limit: int) -> "JsonRequest":
        read = cls(request.scope, limited(request, limit))
        if body := await read.body():
            media_type = request.headers.get("content-type", "").partition(";")[0]
            if media_type.strip().lower() != "application/json":
                raise HTTPException(415, "send the body as Content-Type: application/json")
            read._parsed = await run_in_threadpool(_parse, body)
        return read

    async def json(self) -> Any:
        return self._parsed


def stated_size(request: Request) -> int | None:
    """None for a body that comes in chunks."""
    is_chunked = "transfer-encoding" in request.headers
    return None if is_chunked else int(request.headers.get("content-length", 0))


def limited(request: Request, limit: int) -> Receive:
    if (stated_size(request) or 0) > limit:
        raise too_large(limit)
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await request.receive()
        size += len(message.get("body", b""))
        if size > limit:
            # The one kind that FastAPI lets through while it reads a form.
            raise HTTPException(413, too_large(limit).message)
        return message

    return counted


def _parse(body: bytes) -> Any:
    try:
        text = body.decode(json.detect_encoding(body))
    except UnicodeDecodeError:
        raise HTTPException(400, "the body is not text in UTF-8") from None
    if next(islice(_KEY_OR_VALUE.finditer(text), MOST_VALUES, None), None):
        raise Refused("too_large", f"the body holds more than {MOST_VALUES:,} keys and values")
    try:
        return read_json(Document(name="body", text=text)).data
    except Refused as error:
        raise HTTPException(400, error.message) from None
