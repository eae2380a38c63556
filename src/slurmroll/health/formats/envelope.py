"""The fields that reports of several formats share."""

import re
import time
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from slurmroll.frozen import Frozen
from slurmroll.health.formats.limits import SHORT

_CLOCK_SKEW = 3600
_NODE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")
_JOB_ID = re.compile(r"[0-9]{1,10}")


def _node_name(text: str) -> str:
    if not _NODE_NAME.fullmatch(name := text.strip()):
        raise ValueError("must be the name of one Slurm node")
    return name


def _label(text: str) -> str:
    if not 0 < len(label := text.strip()) <= 128 or not label.isprintable():
        raise ValueError("must be 1 to 128 printable characters")
    return label


def _job_id(text: str) -> str:
    if not _JOB_ID.fullmatch(job := text.strip()):
        raise ValueError("must be a Slurm job id, the number in SLURM_JOB_ID")
    return job


def _as_text(given: object) -> object:
    is_whole = type(given) is int or (type(given) is float and given.is_integer())
    return str(given).removesuffix(".0") if is_whole else given


def seconds_of(given: object) -> float:
    if isinstance(given, dict) and "seconds" in given:  # protobuf's Timestamp
        given = f"{given['seconds']}.{given.get('nanos', 0)!s:0>9}"
    text = str(given).strip()
    if re.fullmatch(r"[0-9]{1,20}(\.[0-9]{1,20})?", text):
        seconds = float(text)
    else:
        try:
            moment = datetime.fromisoformat(text)
            seconds = moment.timestamp()
        except (ValueError, OverflowError):
            raise ValueError("must be seconds since 1970, or like 2026-01-31T12:00:00Z") from None
        if moment.tzinfo is None:
            raise ValueError("must have a time zone, such as Z")
    # It would make every later report of its source look older.
    if seconds > time.time() + _CLOCK_SKEW:
        raise ValueError("must not lie in the future (a number counts seconds)")
    return seconds


NodeName = Annotated[str, AfterValidator(_node_name)]
Label = Annotated[str, BeforeValidator(_as_text), AfterValidator(_label)]
Text = Annotated[str, BeforeValidator(_as_text), AfterValidator(str.strip)]
Moment = Annotated[float, BeforeValidator(seconds_of)]
JobId = Annotated[str, BeforeValidator(_as_text), AfterValidator(_job_id)]


class Foreign(BaseModel):
    """Part of another maker's format, to which each release adds fields."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class Envelope(Frozen):
    node: NodeName | None = None
    source: Label | None = None
    id: Label | None = None
    time: Moment | None = None
    jobs: Annotated[tuple[JobId, ...], SHORT] | None = None

    def heading(self, source: str) -> dict[str, Any]:
        """The verdict's fields. `source` is the format's own name."""
        named = {"node": self.node or "", "source": self.source or source}
        return named | {"id": self.id, "time": self.time or None, "jobs": self.jobs}
