"""What is wrong with a request's fields. It never repeats a value, which may be a secret."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from slurmroll.errors import Refused
from slurmroll.findings import Finding

_MOST_FINDINGS = 200
_WORDS = {
    "extra_forbidden": "is not a known field",
    "missing": "is required",
    "model_attributes_type": "must be a JSON object",
}


def bad_request(problems: Iterable[Mapping[str, Any]]) -> Refused:
    """`problems` are pydantic's."""
    return Refused.because(
        Finding(
            code="bad_request",
            path=".".join(map(str, problem["loc"])) or None,
            message=_WORDS.get(problem["type"]) or problem["msg"].removeprefix("Value error, "),
        )
        for problem in islice(problems, _MOST_FINDINGS)
    )
