"""Calling operations through the HTTP API."""

import time
from collections.abc import Iterator
from typing import Any

import httpx
from pydantic import BaseModel

from slurmroll.client.handle import Update
from slurmroll.client.operation import Operation
from slurmroll.errors import Unreachable
from slurmroll.store.watching import PATIENCE
from slurmroll.wire import paths
from slurmroll.wire.connection import ApiConnection
from slurmroll.wire.problems import Problem

REPEATED_HEADER = "Idempotent-Replayed"

_PASSING = ("api_unreachable", "redis_unreachable", "too_busy")


class Remote:
    def __init__(self, url: str | None, token: str | None) -> None:
        self._api = ApiConnection(url, token)

    def call(self, operation: Operation, client: Any, arguments: BaseModel) -> Any:
        if operation.streams:
            return self._stream(operation, arguments)
        with self._api.reaching():
            response = self._send(operation, _given(arguments))
            if operation.result_type is Update:
                repeated = REPEATED_HEADER in response.headers
                return Update(client, response.json()["id"], repeated=repeated)
            # A newer server may know more fields.
            return operation.result.validate_json(response.content or "null", extra="ignore")

    def _stream(self, operation: Operation, arguments: BaseModel) -> Iterator[Any]:
        """Sits out a restart of the API, as a client of Redis sits out one of Redis."""
        given, started = _given(arguments), time.monotonic()
        timeout, heard_at = given.get("timeout"), None
        while True:
            try:
                with self._api.reaching():
                    for event in self._events(operation, given):
                        heard_at = time.monotonic()
                        if "id" in event:
                            given["after"] = event["id"]
                        if event.get("event") == "end":
                            return
                        if event.get("event") == "problem":
                            raise Problem.model_validate_json(event["data"]).error()
                        if "data" in event:
                            yield operation.result.validate_json(event["data"], extra="ignore")
                raise self._api.unreachable("the stream broke off")
            except Unreachable as error:
                gone = heard_at is None or time.monotonic() - heard_at > PATIENCE
                if gone or error.code not in _PASSING:
                    raise
            time.sleep(0.2)
            if timeout is not None:
                given["timeout"] = max(0, timeout - (time.monotonic() - started))

    def _events(self, operation: Operation, given: dict[str, Any]) -> Iterator[dict[str, str]]:
        response = self._send(operation, given)
        try:
            pending = b""
            # Not `iter_lines`, which also splits at characters that JSON leaves as they are.
            for chunk in response.iter_bytes():
                *complete, pending = (pending + chunk).split(b"\n\n")
                for event in complete:
                    lines = (line.partition(": ") for line in event.decode().split("\n"))
                    yield {name: value for name, _, value in lines}
        finally:
            response.close()

    def _send(self, operation: Operation, given: dict[str, Any]) -> httpx.Response:
        places: dict[str, dict[str, Any]] = {"path": {}, "query": {}, "body": {}}
        for name, value in given.items():
            places[operation.place_of(name)][name] = value
        body = given[operation.whole_body] if operation.whole_body else places["body"]
        return self._api.send(
            operation.verb,
            paths.filled(operation.path, places["path"]),
            wait=0 if operation.streams else given.get("timeout") or 0,
            stream=operation.streams,
            params=places["query"],
            json=body if operation.verb == "POST" else None,
        )


def _given(arguments: BaseModel) -> dict[str, Any]:
    # The default timeout is needed too, to know how long the answer may take.
    given = arguments.model_dump(mode="json", include={*arguments.model_fields_set, "timeout"})
    return {name: value for name, value in given.items() if value is not None}
