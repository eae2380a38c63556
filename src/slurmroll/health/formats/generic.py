"""slurmroll's own report, for any check that a site has."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from slurmroll.documents.models import load_model
from slurmroll.documents.tree import Tree
from slurmroll.health.formats.envelope import Envelope, Label, NodeName, Text
from slurmroll.health.verdict import Kind, Symptom, Verdict

_STATES = ("Healthy", "Unknown", *(kind.value for kind in Kind))
_SPELLINGS = {state.lower(): state for state in _STATES}


def _spelled(given: object) -> object:
    return _SPELLINGS.get(given.strip().lower(), given) if isinstance(given, str) else given


class _Report(Envelope):
    node: NodeName
    state: Annotated[Literal[_STATES], BeforeValidator(_spelled)]  # type: ignore[valid-type]
    check: Label | None = None
    device: Label | None = None
    code: Text = ""
    message: Text = ""


def classify(tree: Tree) -> Verdict:
    report = load_model(_Report, tree)
    heading = report.heading("generic")
    if report.state == "Healthy":
        return Verdict(**heading, covers=((report.check, report.device),))
    if report.state == "Unknown":
        return Verdict(**heading, unknown=True, notes=(report.message,) if report.message else ())
    finding = Symptom(
        kind=Kind(report.state),
        check=report.check or "",
        device=report.device or "",
        code=report.code,
        message=report.message,
    )
    return Verdict(**heading, findings=(finding,))
