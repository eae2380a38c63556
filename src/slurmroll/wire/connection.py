"""Requests to the API, with its refusals raised as errors. Loads neither pydantic nor Redis."""

import ipaddress
import os
import random
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx

from slurmroll.errors import Refused, SlurmrollError, Unreachable
from slurmroll.variables import API_TOKEN_VARIABLE, API_URL_VARIABLE

_SILENCE = 30.0  # a stream says something far more often
_WAIT_FOR_A_TURN = 20.0
_NO_PROXY = dict.fromkeys(("all://", "http://", "https://"))


class ApiConnection:
    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._url = address = _address(url or os.environ.get(API_URL_VARIABLE, ""))
        token = (token or os.environ.get(API_TOKEN_VARIABLE, "")).strip()
        if not token:
            raise Refused("no_token", f"the API takes a token: set {API_TOKEN_VARIABLE}")
        if not (token.isascii() and token.isprintable()):
            raise Refused("bad_token", f"{API_TOKEN_VARIABLE} does not hold a token")
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token}"},
            # Loading the authorities is slow, so plain HTTP gets a context that trusts none.
            verify=address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # No proxy is to see a token that was meant to stay on this machine.
            mounts=_NO_PROXY if is_loopback(address.host) else None,
            limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
        )

    def send(
        self, verb: str, path: str, *, wait: float = 0, stream: bool = False, **content: Any
    ) -> httpx.Response:
        """`wait` is how long the server may take on purpose. Call it while `reaching`."""
        timeout = httpx.Timeout(_SILENCE + wait, connect=5)
        request = self._http.build_request(verb, path, timeout=timeout, **content)
        deadline = time.monotonic() + _WAIT_FOR_A_TURN
        while not (response := self._http.send(request, stream=stream)).is_success:
            error = self._error(response)
            # Such a request was not acted on, so even a POST is safe to send again.
            if error.code != "too_busy" or time.monotonic() > deadline:
                raise error
            time.sleep(random.uniform(0.5, 1.5))
        return response

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            raise self.unreachable(str(error) or type(error).__name__) from error
        except (ValueError, KeyError) as error:
            raise self.unreachable("its answer is not that of slurmroll's API") from error

    def unreachable(self, why: str) -> Unreachable:
        return Unreachable("api_unreachable", f"the API at {self._url}: {why}")

    def _error(self, response: httpx.Response) -> SlurmrollError:
        from slurmroll.wire.problems import Problem

        with suppress(ValueError):
            problem = Problem.model_validate_json(response.read(), extra="ignore")
            if problem.code == "no_such_route":
                problem.detail = (
                    f"the API has no route {response.url.path}: give its URL without a path, "
                    "or upgrade it"
                )
            return problem.error()
        if response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            return Refused("too_large", f"a proxy at {self._url} refuses a request of this size")
        return self.unreachable(f"it answered {response.status_code} {response.reason_phrase}")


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
