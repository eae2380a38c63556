"""Every error as problem details."""

from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from slurmroll.errors import Refused, SlurmrollError
from slurmroll.updates.bad_request import bad_request
from slurmroll.wire.problems import MEDIA_TYPE, Problem

_CODES = {404: "no_such_route", 405: "wrong_method", 413: "too_large"}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}


def problem_of(error: Exception) -> Problem:
    if isinstance(error, SlurmrollError):
        return Problem.of(error)
    if isinstance(error, RequestValidationError):
        return Problem.of(bad_request(map(_without_place, error.errors())))
    if isinstance(error, HTTPException):
        code = _CODES.get(error.status_code, "bad_request")
        return Problem.of(Refused(code, error.detail), error.status_code)
    if isinstance(error, ClientDisconnect):
        return Problem.of(Refused("bad_request", "the body broke off"), 400)
    return Problem.of(SlurmrollError("internal_error", "a bug; the API's log has the cause"), 500)


def problem_response(error: Exception) -> Response:
    problem = problem_of(error)
    own = error.headers if isinstance(error, HTTPException) else None
    headers = own or _HEADERS.get(problem.status)
    return Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)


def _without_place(problem: Mapping[str, Any]) -> Mapping[str, Any]:
    """FastAPI puts "body" or "query" before the field's name, which the client does not."""
    place = problem["loc"]
    return {**problem, "loc": place[1:] or place}
