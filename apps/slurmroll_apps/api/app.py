"""The web application: the API's routes, their description and the console."""

import threading
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from slurmroll import metrics
from slurmroll.client import Client
from slurmroll.client.access import Scope
from slurmroll.client.operation import OPERATIONS
from slurmroll.errors import SlurmrollError
from slurmroll.store import reading
from slurmroll.wire.problems import MEDIA_TYPE, Problem
from slurmroll_apps.api.console.pages import add_pages, page_of
from slurmroll_apps.api.console.rendering import render
from slurmroll_apps.api.console.sign_in import add_sign_in
from slurmroll_apps.api.gate import Gate, caller_of, wants_page
from slurmroll_apps.api.limits import Limits
from slurmroll_apps.api.responses import problem_of, problem_response
from slurmroll_apps.api.routes import Route
from slurmroll_apps.api.tokens import Tokens


class App(FastAPI):
    def __init__(self, redis_url: str, flower_url: str, rate: int) -> None:
        super().__init__(
            title="slurmroll",
            summary="Changes live Slurm clusters safely.",
            version=version("slurmroll"),
            docs_url=None,  # these two would load scripts from elsewhere
            redoc_url=None,
            redirect_slashes=False,
            responses={"default": {"model": Problem, "description": "Why it was not done."}},
        )
        client, tokens, limits = Client(redis_url), Tokens(redis_url), Limits(rate)
        self.stopping = threading.Event()
        self.add_middleware(Gate, client=client, tokens=tokens, limits=limits)
        for operation in OPERATIONS:
            Route(operation, tokens, self.stopping).add_to(self)
        self.add_api_route("/metrics", partial(_metrics, tokens), include_in_schema=False)
        add_sign_in(self, tokens, limits)
        add_pages(self, flower_url)
        expected = (SlurmrollError, RequestValidationError, HTTPException, ClientDisconnect)
        for kind in (*expected, Exception):
            self.add_exception_handler(kind, self._explain)

    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
        for methods in schema["paths"].values():
            for described in methods.values():
                problem = {"schema": {"$ref": "#/components/schemas/Problem"}}
                described["responses"]["default"]["content"] = {MEDIA_TYPE: problem}
        return schema

    def _explain(self, request: Request, error: Exception) -> Response:
        if not wants_page(request):
            return problem_response(error)
        problem = problem_of(error)
        back = page_of(request) if request.method == "POST" else "/"
        return render(request, "problem", problem.status, problem=problem, back=back)


def _metrics(tokens: Tokens, request: Request) -> Response:
    token = caller_of(request).token
    token.check_scope(Scope.READ)
    with tokens.redis() as redis:
        names = list(filter(token.covers, reading.clusters(redis)))
        return Response(metrics.exposition(redis, names), media_type=metrics.CONTENT_TYPE)
