"""Calling operations through the HTTP API."""

import ipaddress
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from slurmroll.client.handle import Update
from slurmroll.client.operation import Operation
from slurmroll.client.problems import Problem
from slurmroll.errors import Refused, SlurmrollError, Unreachable
from slurmroll.store.watching import PATIENCE
from slurmroll.variables import API_TOKEN_VARIABLE

REPEATED_HEADER = "Idempotent-Replayed"

_SILENCE = 30.0  # a stream says something far more often
_NO_PROXY = dict.fromkeys(("all://", "http://", "https://"))
_PASSING = ("api_unreachable", "redis_unreachable", "too_busy")


class Remote:
    def __init__(self, url: str, token: str | None) -> None:
        address = _address(url)
        token = (token or "").strip()
        if not token:
            raise Refused("no_token", f"the API takes a token: set {API_TOKEN_VARIABLE}")
        if not (token.isascii() and token.isprintable()):
            raise Refused("bad_token", f"{API_TOKEN_VARIABLE} does not hold a token")
        self._url = address
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token}"},
            # No proxy is to see a token that was meant to stay on this machine.
            mounts=_NO_PROXY if is_loopback(address.host) else None,
            limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
        )

    def call(self, operation: Operation, client: Any, arguments: BaseModel) -> Any:
        if operation.streams:
            return self._stream(operation, arguments)
        with self._reaching():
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
                with self._reaching():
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
                raise self._unreachable("the stream broke off")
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
        wait = 0 if operation.streams else given.get("timeout") or 0
        request = self._http.build_request(
            operation.verb,
            operation.path.format_map({k: quote(str(v)) for k, v in places["path"].items()}),
            params=places["query"],
            json=body if operation.verb == "POST" else None,
            timeout=httpx.Timeout(_SILENCE + wait, connect=5),
        )
        deadline = time.monotonic() + PATIENCE
        while not (response := self._http.send(request, stream=operation.streams)).is_success:
            error = self._error(response)
            # Such a request was not acted on, so even a POST is safe to send again.
            if error.code != "too_busy" or time.monotonic() > deadline:
                raise error
            time.sleep(random.uniform(0.5, 1.5))
        return response

    def _error(self, response: httpx.Response) -> SlurmrollError:
        with suppress(ValidationError):
            return Problem.model_validate_json(response.read(), extra="ignore").error()
        if response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            return Refused("too_large", f"a proxy at {self._url} refuses a request of this size")
        return self._unreachable(f"it answered {response.status_code} {response.reason_phrase}")

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            raise self._unreachable(str(error) or type(error).__name__) from error
        except (ValueError, KeyError) as error:
            raise self._unreachable("its answer is not that of slurmroll's API") from error

    def _unreachable(self, why: str) -> Unreachable:
        return Unreachable("api_unreachable", f"the API at {self._url}: {why}")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _address(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        address = httpx.URL(url.strip())
        if address.scheme in ("http", "https") and address.host and not address.userinfo:
            return address
    raise Refused("bad_api_url", "the API's URL is http://HOST:PORT or https://HOST:PORT")


def _given(arguments: BaseModel) -> dict[str, Any]:
    # The default timeout is needed too, to know how long the answer may take.
    given = arguments.model_dump(mode="json", include={*arguments.model_fields_set, "timeout"})
    return {name: value for name, value in given.items() if value is not None}
