"""Validating a tree against a pydantic model, with errors in the writer's terms."""

import difflib
import re
from collections.abc import Iterable
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from slurmroll.documents.tree import KeyPath, Tree, quote, without_nulls
from slurmroll.errors import Refused
from slurmroll.findings import Finding

MAX_FINDINGS = 200
_MOST_DESCRIBED = 100_000  # pydantic describes all errors or none, at about 1 kB each

Model = TypeVar("Model", bound=BaseModel)

_SHAPES = {
    "model_type": "a mapping of keys to values",
    "dict_type": "a mapping of keys to values",
    "list_type": "a list",
    "tuple_type": "a list",
    "string_type": "a single value",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


def load_model(model: type[Model], tree: Tree, at: KeyPath = ()) -> Model:
    """The part of the tree at this path. Raises `Refused` with every error at once."""
    data = tree.data
    for key in at:
        data = data[key]
    try:
        return model.model_validate({} if data is None else without_nulls(data))
    except ValidationError as error:
        raise Refused.because(explain(error, model, tree, at)) from None
    except RecursionError:
        raise Refused.because([tree.finding(at, "too_deep", "nested too deeply")]) from None


def explain(
    error: ValidationError, model: type[BaseModel], tree: Tree, at: KeyPath = ()
) -> list[Finding]:
    if (count := error.error_count()) > _MOST_DESCRIBED:
        return [tree.finding(at, "too_many", f"has {count:,} errors; is it the right file?")]
    details = error.errors(include_url=False)
    findings = [
        tree.finding((*at, *detail["loc"]), *_describe(detail, model))
        for detail in details[:MAX_FINDINGS]
    ]
    if len(details) > MAX_FINDINGS:
        findings.append(tree.finding(at, "too_many", f"{len(details) - MAX_FINDINGS} more errors"))
    return findings


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a message, or nothing if no choice is close."""
    spellings = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:80].lower(), spellings, n=1, cutoff=0.65)
    return f"; did you mean {spellings[close[0]]}?" if close else ""


def _describe(detail: ErrorDetails, model: type[BaseModel]) -> tuple[str, str]:
    kind, path, given = detail["type"], detail["loc"], detail["input"]
    if kind == "extra_forbidden":
        known = _members(model, path[:-1])
        hint = did_you_mean(str(path[-1]), known) or f"; known here: {', '.join(known)}"
        return "unknown_key", f"unknown key {quote(path[-1])}{hint}"
    if kind == "missing":
        return "missing_key", "is required"
    if kind == "too_long":
        return "bad_value", f"has more than {detail['ctx']['max_length']:,} items"
    if kind in ("literal_error", "enum"):
        choices = str(detail["ctx"]["expected"])
        hint = did_you_mean(str(given), re.findall(r"'([^']*)'", choices))
        return "bad_value", f"must be {choices}, not {_shown(given)}{hint}"
    rule = detail["msg"].removeprefix("Value error, ")
    rule = re.sub(r"^(Input|String|Tuple) should", "must", rule)
    if kind in _SHAPES:
        rule = f"must be {_SHAPES[kind]}"
    elif isinstance(given, dict | list):
        return "bad_value", rule
    return "bad_value", f"{rule}, not {_shown(given)}"


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return "empty" if value is None else quote(value)


def _members(annotation: Any, path: KeyPath) -> dict[str, Any]:
    """The keys that the model at this path takes, with their types."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return next(filter(None, (_members(inner, path) for inner in get_args(annotation))), {})
    members = {
        field.alias or name: field.annotation for name, field in annotation.model_fields.items()
    }
    keys = tuple(key for key in path if isinstance(key, str))
    return _members(members.get(keys[0]), keys[1:]) if keys else members
