"""The output of `dcgmi diag -j`, from DCGM 4 and before."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from slurmroll.documents.models import load_model
from slurmroll.documents.tree import Tree
from slurmroll.health.formats.envelope import Envelope, Foreign, Label, Text
from slurmroll.health.formats.limits import MAX_FINDINGS, SHORT, check_count
from slurmroll.health.verdict import MILDNESS, CardState, Kind, Scope, Symptom, Verdict

KEYS = frozenset({"DCGM Diagnostic", "DCGM GPU Diagnostic"})

# By error_severity: monitor, isolate, triage, configuration, reset.
_KINDS = {
    1: Kind.CARD_SUBHEALTHY,
    2: Kind.CARD_UNHEALTHY,
    4: Kind.NEEDS_PERSON,
    5: Kind.NEEDS_PERSON,
    6: Kind.CARD_UNHEALTHY,
}


def _status(given: object) -> object:
    return given.strip().title().replace("Skipped", "Skip") if isinstance(given, str) else given


def _group(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_ ]+", text):
        raise ValueError("must be a kind of entity, such as GPU")
    return text.upper()


def _warnings(given: object) -> object:
    """Older releases give one text, or a list of texts."""
    items = [given] if isinstance(given, str | dict) else given
    if not isinstance(items, list):
        return given
    return [{"warning": item} if isinstance(item, str) else item for item in items]


def _ids(given: object) -> object:
    if isinstance(given, str):
        return given.replace(",", " ").split()
    return [given] if isinstance(given, int) else given


_Id = Annotated[int, Field(ge=0, lt=2**32)]
_Ids = Annotated[tuple[_Id, ...], SHORT, BeforeValidator(_ids)]


class _Warning(Foreign):
    warning: Text = ""
    error_id: Text = ""
    error_severity: int = 0


class _Result(Foreign):
    status: Annotated[Literal["Pass", "Fail", "Warn", "Skip", "Not Run"], BeforeValidator(_status)]
    entity_group: Annotated[Label, AfterValidator(_group)] = "GPU"
    entity_id: _Id | None = None
    gpu_id: _Ids = ()
    gpu_ids: _Ids = ()
    warnings: Annotated[tuple[_Warning, ...], SHORT, BeforeValidator(_warnings)] = ()

    def devices(self) -> list[str]:
        ids = (*self.gpu_id, *self.gpu_ids) if self.entity_id is None else (self.entity_id,)
        return [f"{self.entity_group}-{number}" for number in ids] or [""]


class _Test(Foreign):
    name: Label
    results: Annotated[tuple[_Result, ...], SHORT] = ()
    test_summary: _Result | None = None

    def outcomes(self) -> Iterator[_Result]:
        """The summary counts where it says more than the results do."""
        yield from self.results
        summary, statuses = self.test_summary, {result.status for result in self.results}
        if summary and not statuses & {"Fail", summary.status}:
            yield summary


class _Category(Foreign):
    category: Text = ""
    tests: Annotated[tuple[_Test, ...], SHORT] = ()


class _Diagnostic(Foreign):
    test_categories: Annotated[tuple[_Category, ...], SHORT] = ()
    runtime_error: Text = ""


class _Report(Envelope):
    model_config = ConfigDict(extra="ignore")

    current: _Diagnostic | None = Field(None, alias="DCGM Diagnostic")
    older: _Diagnostic | None = Field(None, alias="DCGM GPU Diagnostic")
    runtime_error: Text = ""


def classify(tree: Tree) -> Verdict:
    report = load_model(_Report, tree)
    run = report.current or report.older or _Diagnostic()
    findings: list[Symptom] = []
    passed: dict[Scope, None] = {}
    cards: dict[str, CardState] = {}
    for category in run.test_categories:
        for test in category.tests:
            for result in test.outcomes():
                if result.status in ("Skip", "Not Run"):
                    continue
                cards |= {name: "Healthy" for name in result.devices() if name.startswith("GPU-")}
                if result.status == "Pass":
                    passed |= {(test.name, device): None for device in ("", *result.devices())}
                else:
                    findings += _symptoms(category.category, test.name, result)
                check_count(tree.name, findings)
                check_count(tree.name, passed, 4 * MAX_FINDINGS)

    notes = []
    if error := run.runtime_error or report.runtime_error:
        notes.append(f"the diagnostic itself failed: {error}")
    elif not (passed or findings):
        notes.append("no test ran")
    return Verdict(
        **report.heading("dcgm"),
        findings=tuple(findings),
        covers=() if notes else tuple(passed),
        unknown=bool(notes),
        notes=tuple(notes),
        cards=cards,
    )


def _symptoms(category: str, test: str, result: _Result) -> Iterator[Symptom]:
    # The deployment tests check drivers and settings, which new hardware would not mend.
    usual = Kind.NEEDS_PERSON if category == "Deployment" else Kind.CARD_UNHEALTHY
    kinds = [_KINDS.get(warning.error_severity, usual) for warning in result.warnings]
    kind = min(kinds, key=MILDNESS.__getitem__, default=usual)
    code = ",".join(filter(None, (warning.error_id for warning in result.warnings)))
    message = "; ".join(warning.warning for warning in result.warnings)
    for device in result.devices():
        yield Symptom(
            kind=Kind.CARD_SUBHEALTHY if result.status == "Warn" else kind,
            check=test,
            device=device,
            code=code,
            message=message,
        )
