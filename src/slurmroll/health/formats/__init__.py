"""Telling the formats of reports apart, and turning each into a verdict."""

import re
from collections.abc import Mapping
from typing import Any

from slurmroll.documents import MAX_BYTES, refusal
from slurmroll.documents.json_reader import read_json
from slurmroll.documents.models import load_model
from slurmroll.documents.tree import Tree, quote
from slurmroll.health.formats import ascend, dcgm, generic, limits, nvsentinel, xid
from slurmroll.health.formats.envelope import Envelope
from slurmroll.health.verdict import Verdict
from slurmroll.revision import Document

# dmesg's lines start with a bracket too.
_JSON_START = re.compile(r"[\ufeff\s]*(\{|\[\s*[\[{\]\"])")
_FORMATS = (
    (dcgm.KEYS, dcgm.classify),
    (nvsentinel.KEYS, nvsentinel.classify),
    (frozenset({"state"}), generic.classify),
    (ascend.KEYS, ascend.classify),
)
_EXPECTED = (
    "one JSON object with annotations (Ascend), 'DCGM Diagnostic', nodeName (NVSentinel) or "
    f"state, or else log lines with '{xid.MARK}'"
)


def classify(
    report: Mapping[str, Any] | str,
    *,
    name: str = "report",
    node: str | None = None,
    source: str | None = None,
) -> Verdict:
    """Of a JSON object, or of a file's text. `node` and `source` override the report's own.

    Raises `Refused`, naming each field that is wrong.
    """
    given = {key: text for key, text in (("node", node), ("source", source)) if text is not None}
    if isinstance(report, str):
        verdict = _classify_text(name, report, given)
    else:
        verdict = _classify_object(name, report, given)
    if given:
        checked = load_model(Envelope, Tree(name, given))
        verdict = verdict.model_copy(update={key: getattr(checked, key) for key in given})
    limits.check_count(name, verdict.findings)
    return verdict


def _classify_text(name: str, text: str, given: dict[str, str]) -> Verdict:
    limits.check_size(name, text, MAX_BYTES)
    if _JSON_START.match(text):
        limits.check_size(name, text)
        document = Document.model_construct(name=name, text=text)
        return _classify_object(name, read_json(document).data, given)
    # Nothing at all is what grep leaves of a log without Xids.
    if xid.MARKED.search(text) or (given.get("node") and not text.strip()):
        return xid.classify(name, text.removeprefix("\ufeff"))
    found = f"starts with {quote(text.strip(), 20)}" if text.strip() else "is empty"
    message = f"is no health report, since it {found}: expected {_EXPECTED}"
    raise refusal(name, None, "unknown_format", message)


def _classify_object(name: str, data: object, given: dict[str, str]) -> Verdict:
    if isinstance(data, Mapping):
        for keys, read in _FORMATS:
            if not keys.isdisjoint(data):
                limits.check_object(tree := Tree(name, {**data, **given}))
                return read(tree)
    raise refusal(name, None, "unknown_format", f"is no health report: expected {_EXPECTED}")
