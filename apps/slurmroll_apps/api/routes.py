"""A route for each operation of the client, made from its signature."""

import inspect
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import Annotated, Any

import anyio
from fastapi import Body, FastAPI, Header, Path, Query, Request
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, create_model
from starlette.responses import Response

from slurmroll.client import Update
from slurmroll.client.operation import Operation
from slurmroll.client.remote import REPEATED_HEADER
from slurmroll.updates.bad_request import bad_request
from slurmroll.updates.status import Status
from slurmroll.wire import paths
from slurmroll_apps.api import idempotency, streams
from slurmroll_apps.api.bodies import JsonRequest
from slurmroll_apps.api.gate import Caller, caller_of
from slurmroll_apps.api.tokens import Tokens

_KEY = Header(
    alias="Idempotency-Key",
    min_length=1,
    max_length=255,
    description="Sent again with the same request, it acts once and names the same result.",
)
_RESUME = Header(alias="Last-Event-ID", description="Takes the place of `after`.")


class Route:
    def __init__(self, operation: Operation, tokens: Tokens, stopping: threading.Event) -> None:
        self._operation, self._tokens, self._stopping = operation, tokens, stopping
        self._gives_update = operation.result_type is Update
        self._gives_nothing = operation.result_type is None
        self._waits = "timeout" in operation.arguments.model_fields

    def add_to(self, app: FastAPI) -> None:
        operation = self._operation

        async def endpoint(request: Request, **parts: Any) -> Response:
            return await self._respond(caller_of(request), parts)

        setattr(endpoint, "__signature__", self._signature())  # noqa: B010 - unknown to mypy
        summary = inspect.getdoc(operation.function) or ""
        app.router.add_api_route(
            operation.path,
            endpoint,
            methods=[operation.verb],
            name=operation.name,
            operation_id=operation.name,
            description=f"{summary}\n\nScope: `{operation.scope}`.",
            route_class_override=_guarded(operation),
            **self._documented_answer(),
        )

    async def _respond(self, caller: Caller, parts: dict[str, Any]) -> Response:
        operation, key = self._operation, parts.pop("key", None)
        arguments = self._arguments(parts)
        if operation.streams:
            start = partial(operation.run, caller.client, arguments)
            events = streams.events_of(operation, caller, start)
            return streams.EventStream(events, self._stopping)
        return await anyio.to_thread.run_sync(
            self._answer, caller, arguments, key, abandon_on_cancel=self._waits
        )

    def _arguments(self, parts: dict[str, Any]) -> BaseModel:
        query, body, resume = (parts.pop(name, None) for name in ("query", "body", "resume"))
        if self._operation.whole_body:
            parts[self._operation.whole_body], body = body, None
        for model in filter(None, (query, body)):
            parts |= {name: getattr(model, name) for name in model.model_fields_set}
        return self._operation.checked((), parts | ({"after": resume} if resume else {}))

    def _answer(self, caller: Caller, arguments: BaseModel, key: str | None) -> Response:
        if key is None:
            result, repeated = self._act(caller, arguments)
        else:
            key = idempotency.scoped(caller.token.name, key)
            # Salted with the token, so that its hash cannot confirm a guess at a secret in it.
            asked = f"{self._operation.name} {caller.credential} {arguments.model_dump_json()}"
            with self._tokens.redis() as redis:
                result, repeated = idempotency.once(
                    redis, key, asked, partial(self._act, caller, _with_id(arguments, key))
                )
        headers = {REPEATED_HEADER: "true"} if repeated else {}
        if self._gives_nothing:
            return Response(status_code=204, headers=headers)
        if not self._gives_update:
            return Response(result, 200, headers, "application/json")
        headers["Location"] = paths.PREFIX + paths.STATUS.format(update_id=result)
        status = caller.client.status(result)
        return Response(status.model_dump_json(), 202, headers, "application/json")

    def _act(self, caller: Caller, arguments: BaseModel) -> tuple[str, bool]:
        """An update's id, or else the result as JSON, and whether it had been done before."""
        result = self._operation.run(caller.client, arguments)
        if self._gives_update:
            return result.id, result.repeated
        return self._operation.result.dump_json(result).decode(), False

    def _signature(self) -> inspect.Signature:
        operation = self._operation
        fields = operation.arguments.model_fields
        places: dict[str, dict[str, Any]] = {"path": {}, "query": {}, "body": {}}
        for name, info in fields.items():
            places[operation.place_of(name)][name] = (info.annotation, info)
        parameters = [_parameter("request", Request)]
        parameters += [_parameter(name, Annotated[str, Path()]) for name in places["path"]]
        if places["query"]:
            query = self._model("Query", places["query"])
            parameters.append(_parameter("query", Annotated[query, Query()]))
        if operation.whole_body:
            whole: Any = fields[operation.whole_body].annotation
            whole.model_config["defer_build"] = False  # or FastAPI warns at its first use
            parameters.append(_parameter("body", Annotated[whole, Body()]))
        elif places["body"]:
            body = self._model("Body", places["body"])
            required = any(info.is_required() for info in body.model_fields.values())
            parameters.append(_parameter("body", Annotated[body, Body()], optional=not required))
        if operation.verb == "POST" and not self._waits:
            parameters.append(_parameter("key", Annotated[str, _KEY], optional=True))
        if operation.resumes:
            parameters.append(_parameter("resume", Annotated[str, _RESUME], optional=True))
        return inspect.Signature(parameters)

    def _model(self, suffix: str, fields: dict[str, Any]) -> type[BaseModel]:
        name = self._operation.name.title().replace("_", "") + suffix
        return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)

    def _documented_answer(self) -> dict[str, Any]:
        if self._gives_nothing:
            return {"status_code": 204}
        if self._gives_update:
            location = {"description": "The update's status.", "schema": {"type": "string"}}
            accepted = {"description": "Recorded.", "headers": {"Location": location}}
            return {"status_code": 202, "response_model": Status, "responses": {202: accepted}}
        if self._operation.streams:
            item = self._operation.result_type.__name__
            text = f"Server-sent events, each with a {item} as its data; then `end` or `problem`."
            stream = {"description": text, "content": {streams.MEDIA_TYPE: {}}}
            return {"response_class": Response, "responses": {200: stream}}
        return {"response_model": self._operation.result_type}


def _guarded(operation: Operation) -> type[APIRoute]:
    """FastAPI itself would read and parse any body before the token's scope is looked at."""

    class Guarded(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def guarded(request: Request) -> Response:
                caller_of(request).token.check_scope(operation.scope)
                read = await JsonRequest.read(request, operation.largest)
                if problems := list(_ignored(operation, request, await read.json())):
                    raise bad_request(problems)
                return await handle(read)

            return guarded

    return Guarded


def _ignored(operation: Operation, request: Request, body: Any) -> Iterator[dict[str, Any]]:
    """What FastAPI would pass over, so that `rollback?to=1` would go to another revision."""
    places = {name: operation.place_of(name) for name in operation.arguments.model_fields}

    def problem(name: str, message: str) -> dict[str, Any]:
        return {"type": "value_error", "loc": [name], "msg": message}

    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if places.get(name) != "query":
            there = " but of the JSON body" if places.get(name) == "body" else ""
            yield problem(name, f"is not a parameter of this route's query{there}")
        elif count > 1:
            yield problem(name, "is given more than once")
    if body not in (None, {}) and "body" not in places.values():
        yield problem("body", "this route takes none")


def _parameter(name: str, annotation: Any, *, optional: bool = False) -> inspect.Parameter:
    default = None if optional else inspect.Parameter.empty
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, annotation=annotation, default=default)


def _with_id(arguments: BaseModel, key: str) -> BaseModel:
    """The key names the update, so that not even a crash in mid-request can make two."""
    if request := getattr(arguments, "request", None):
        return arguments.model_copy(update={"request": _with_id(request, key)})
    if getattr(arguments, "id", "") is None:
        return arguments.model_copy(update={"id": f"key-{key[:20]}"})
    return arguments
