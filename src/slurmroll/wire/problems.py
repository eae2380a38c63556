"""Errors as they travel over HTTP: RFC 9457's problem details."""

from http import HTTPStatus

from pydantic import BaseModel

from slurmroll.errors import ExitCode, Refused, SlurmrollError, Unreachable, WaitTimedOut
from slurmroll.findings import Finding
from slurmroll.updates.status import storable

MEDIA_TYPE = "application/problem+json"

_STATUS_OF_CODE = {
    "bad_token": HTTPStatus.UNAUTHORIZED,
    "forbidden": HTTPStatus.FORBIDDEN,
    "unknown_cluster": HTTPStatus.NOT_FOUND,
    "unknown_update": HTTPStatus.NOT_FOUND,
    "no_such_revision": HTTPStatus.NOT_FOUND,
    "no_rollout": HTTPStatus.NOT_FOUND,
    "unknown_node": HTTPStatus.NOT_FOUND,
    "no_request": HTTPStatus.NOT_FOUND,
    "too_large": HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    "bad_request": HTTPStatus.UNPROCESSABLE_ENTITY,
    "too_busy": HTTPStatus.TOO_MANY_REQUESTS,
    "unknown_step": HTTPStatus.UNPROCESSABLE_ENTITY,
}
_STATUS_OF_KIND = {
    ExitCode.REFUSED: HTTPStatus.CONFLICT,
    ExitCode.UNREACHABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    ExitCode.TIMED_OUT: HTTPStatus.REQUEST_TIMEOUT,  # the limit was the caller's own
}


class Problem(BaseModel):
    """`code` is stable, and `exit_code` is what the command line would exit with."""

    title: str
    status: int
    detail: str
    code: str
    exit_code: ExitCode
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, error: SlurmrollError, status: int | None = None) -> "Problem":
        findings = error.findings if isinstance(error, Refused) else ()
        usual = _STATUS_OF_KIND.get(error.exit_code, HTTPStatus.BAD_GATEWAY)
        if findings:
            usual = HTTPStatus.UNPROCESSABLE_ENTITY
        status = HTTPStatus(status or _STATUS_OF_CODE.get(error.code, usual))
        return cls(
            title=status.phrase,
            status=status,
            detail=storable(error.message),
            code=error.code,
            exit_code=error.exit_code,
            findings=findings,
        )

    def error(self) -> SlurmrollError:
        if self.exit_code is ExitCode.REFUSED:
            return Refused(self.code, self.detail, self.findings)
        kinds = {ExitCode.UNREACHABLE: Unreachable, ExitCode.TIMED_OUT: WaitTimedOut}
        return kinds.get(self.exit_code, SlurmrollError)(self.code, self.detail)
