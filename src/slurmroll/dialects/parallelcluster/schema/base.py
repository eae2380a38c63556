"""What all sections share."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_pascal

from slurmroll.documents.tree import KeyPath

Positive = Annotated[int, Field(ge=1, le=2**32 - 1)]
Count = Annotated[int, Field(ge=0, le=2**32 - 1)]
Texts = tuple[str, ...]
# Far above what a cluster may have. The checks report the real limits; this bounds their work.
BOUNDED = Field(max_length=100)


def matching(pattern: str, description: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"must be {description}")
        return text

    return AfterValidator(check)


OneLine = Annotated[str, matching(r"[^\x00-\x1f\x7f-\x9f\u2028\u2029]*", "one line of text")]


class Section(BaseModel):
    """Even required keys have a default, so that a faulty file can still be checked further."""

    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_pascal)

    required: ClassVar[Texts] = ()

    @classmethod
    def implied(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Defaults that depend on other keys."""
        return {}

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, given: Any) -> Any:
        return cls.implied(given) | given if isinstance(given, dict) else given

    def missing_keys(self, path: KeyPath = ()) -> Iterator[KeyPath]:
        for name in self.required:
            if name not in self.model_fields_set or getattr(self, name) in ("", ()):
                yield (*path, to_pascal(name))
        for name in self.model_fields_set:
            value = getattr(self, name)
            if isinstance(value, Section):
                yield from value.missing_keys((*path, to_pascal(name)))
            elif isinstance(value, tuple) and value and isinstance(value[0], Section):
                for index, item in enumerate(value):
                    yield from item.missing_keys((*path, to_pascal(name), index))
