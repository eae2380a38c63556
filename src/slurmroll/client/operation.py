"""An operation is a method of the client, written once against Redis.

Its signature is also its HTTP route, and the call to that route from a client of the API.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar, cast, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import PydanticSerializationError

from slurmroll.client.access import Scope
from slurmroll.client.session import Session
from slurmroll.errors import Refused
from slurmroll.store.connection import reaching
from slurmroll.updates.bad_request import bad_request
from slurmroll.wire import paths

Method = TypeVar("Method", bound=Callable[..., Any])
Seconds = Annotated[float, Field(ge=0, le=366 * 24 * 3600, allow_inf_nan=False)]

OPERATIONS: list["Operation"] = []


@dataclass(frozen=True)
class Heartbeat:
    position: str


def heartbeat(position: str) -> Any:
    """A stream yields this, or an item, every second or so. Its caller never sees it."""
    return Heartbeat(position)


@dataclass(frozen=True)
class Operation:
    """Parameters named in `path` go there. The others go into the query of a GET, and into the
    JSON body of a POST. A parameter that is a model is the whole body."""

    verb: Literal["GET", "POST"]
    path: str
    scope: Scope
    function: Callable[..., Any]
    options: Mapping[str, FieldInfo] = field(default_factory=dict)  # what its `**` takes

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function, eval_str=True)

    @property
    def largest(self) -> int:
        """Bytes of JSON. Only what is submitted carries files."""
        return (64 if self.scope is Scope.SUBMIT else 4) * 2**20

    @property
    def streams(self) -> bool:
        return inspect.isgeneratorfunction(self.function)

    @property
    def resumes(self) -> bool:
        """A stream that takes `after` has items with a `position`."""
        return self.streams and "after" in self.signature.parameters

    @cached_property
    def result_type(self) -> Any:
        """Of a stream, the type of each item."""
        returned = self.signature.return_annotation
        return get_args(returned)[0] if get_origin(returned) is Iterator else returned

    @cached_property
    def result(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.result_type)

    @cached_property
    def arguments(self) -> type[BaseModel]:
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default)
            for p in list(self.signature.parameters.values())[1:]
            if p.kind is not p.VAR_KEYWORD
        }
        fields |= {name: (info.annotation, info) for name, info in self.options.items()}
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    @cached_property
    def whole_body(self) -> str | None:
        for name, info in self.arguments.model_fields.items():
            if inspect.isclass(info.annotation) and issubclass(info.annotation, BaseModel):
                return name
        return None

    def place_of(self, name: str) -> Literal["path", "query", "body"]:
        if f"{{{name}}}" in self.path:
            return "path"
        in_body = self.verb == "POST" and self.whole_body in (None, name)
        return "body" if in_body else "query"

    def checked(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> BaseModel:
        """The same check on both ways, so that bad input gets the same answer."""
        given = dict(list(self.signature.bind(None, *args, **kwargs).arguments.items())[1:])
        given |= {k: v for k, v in given.pop("options", {}).items() if v is not None}
        paths.filled(self.path, {k: v for k, v in given.items() if self.place_of(k) == "path"})
        try:
            checked = self.arguments.model_validate(given)
            size = len(checked.model_dump_json().encode())
        except ValidationError as error:
            raise bad_request(error.errors()) from None
        except PydanticSerializationError:
            raise Refused("bad_request", "a text is not Unicode: it has a lone surrogate") from None
        if size > self.largest:
            raise too_large(self.largest)
        return checked

    def run(self, session: Session, checked: BaseModel) -> Any:
        arguments = {name: getattr(checked, name) for name in checked.model_fields_set}
        with reaching(session._url):
            session._authorize(self.scope, arguments)
            result = self.function(session, **arguments)
        return _while_reaching(session._url, result) if self.streams else result


def operation(
    verb: Literal["GET", "POST"],
    path: str,
    scope: Scope,
    options: Mapping[str, FieldInfo] | None = None,
) -> Callable[[Method], Method]:
    """A token is checked against `scope`, and against the cluster that the arguments name:
    `cluster`, `update_id`, or a model's `cluster`. A generator becomes server-sent events."""

    def decorate(function: Method) -> Method:
        described = Operation(verb, paths.PREFIX + path, scope, function, options or {})
        OPERATIONS.append(described)

        @functools.wraps(function)
        def call(session: Session, /, *args: Any, **kwargs: Any) -> Any:
            checked = described.checked(args, kwargs)
            if session._remote:
                return session._remote.call(described, session, checked)
            result = described.run(session, checked)
            if described.streams:
                return (item for item in result if not isinstance(item, Heartbeat))
            return result

        return cast(Method, call)

    return decorate


def too_large(limit: int) -> Refused:
    return Refused("too_large", f"the request is larger than {limit:,} bytes")


def _while_reaching(url: str, items: Iterator[Any]) -> Iterator[Any]:
    with reaching(url):
        yield from items
