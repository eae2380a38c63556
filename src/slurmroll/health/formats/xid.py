"""The NVIDIA driver's Xid lines, among any other lines of a kernel log."""

import hashlib
import io
import re
from collections.abc import Mapping
from contextlib import suppress

from slurmroll.documents import refusal
from slurmroll.documents.tree import quote
from slurmroll.health.formats.envelope import seconds_of
from slurmroll.health.formats.limits import check_count
from slurmroll.health.verdict import Kind, Symptom, Verdict

MARK = "NVRM: Xid"
_COLOUR = r"\x1b\[[0-9;]{0,20}[mK]"  # from dmesg, journalctl or grep
MARKED = re.compile(rf"NVRM(?:[:\s]|{_COLOUR}){{1,8}}Xid")

_CHECK = "Xid "
_LONGEST_LINE = 2000
_REST = re.compile(r" *\((?:PCI:)?([0-9A-Fa-f:.]{5,20})[^)]{0,40}\): *([0-9]{1,4})\b,?(.*)")
_HOST = re.compile(r"(?:^|\s)([A-Za-z][\w.-]*) kernel:", re.ASCII)
_RECOVERY_ACTION = 154
_NVLINK = (74, *range(144, 151))
# NVIDIA's advice for Ampere and later.
_XIDS = {
    Kind.NOTICE: (37, 38, 43, 44, 45, 63, 66, 67, 92, 93, 106, 107, 121, 137, 141,
        152, 153, 157, 160, 161),
    Kind.APPLICATION_ERROR: (8, 11, 13, 25, 31, 32, 39, 40, 41, 60, *range(68, 73), 75, 76, 77, 80,
        *range(82, 87), 88, 89, 94, *range(96, 106), *range(126, 136), 139),
    Kind.CARD_UNHEALTHY: (46, 48, 62, 64, 95, 109, 110, 119, 120, 136, 140, 143,
        154, 155, 156, 158),
    Kind.CARD_NETWORK_UNHEALTHY: _NVLINK,
    Kind.NODE_UNHEALTHY: (79, 151),
    Kind.NEEDS_PERSON: (54, 78, 142, 159),
}  # fmt: skip
_KINDS = {xid: kind for kind, xids in _XIDS.items() for xid in xids}


def classify(name: str, text: str) -> Verdict:
    """A log says what went wrong and never that all is well, so it clears nothing."""
    latest: dict[tuple[str, int, Kind], tuple[str, str]] = {}
    hosts: set[str] = set()
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not (mark := MARKED.search(line)):
            continue
        prefix, rest = _plain(line[: mark.start()]), _plain(line[mark.end() :])
        if not (match := _REST.match(rest)):
            found = quote(line[mark.start() :].rstrip())
            message = f"expected {MARK} (PCI:ADDRESS): NUMBER, found {found}"
            raise refusal(name, number, "syntax", message)
        hosts.update(_HOST.findall(prefix))
        xid, said = int(match[2]), match[3].strip()
        latest[match[1].lower(), xid, _kind_of(xid, said)] = prefix.strip(), said
        check_count(name, latest)
    if len(hosts) > 1:
        message = f"holds the Xids of {' and '.join(sorted(hosts)[:2])}: send each node's apart"
        raise refusal(name, None, "bad_value", message)

    unlisted = sorted({xid for _, xid, _ in latest if xid not in _KINDS})
    notes = [f"Xid {xid} is not known; map it under health.xids" for xid in unlisted[:10]]
    return Verdict(
        node=hosts.pop() if hosts else "",
        source="xid",
        findings=tuple(_symptom(*key, *line) for key, line in latest.items()),
        unknown=bool(unlisted) or not latest,
        notes=tuple(notes) if latest else ("it holds no Xid line",),
    )


def remapped(verdict: Verdict, kinds: Mapping[int, Kind]) -> Verdict:
    """With the site's own meanings in place of NVIDIA's."""
    if not kinds or not verdict.findings:
        return verdict
    by_check = {f"{_CHECK}{xid}": kind for xid, kind in kinds.items()}
    findings = tuple(
        finding.model_copy(update={"kind": by_check.get(finding.check, finding.kind)})
        for finding in verdict.findings
    )
    settled = tuple(f"{check} is not known" for check in by_check)
    notes = tuple(note for note in verdict.notes if not note.startswith(settled))
    unknown = verdict.unknown and bool(notes)
    return verdict.model_copy(update={"findings": findings, "notes": notes, "unknown": unknown})


def _plain(text: str) -> str:
    return " ".join(re.sub(_COLOUR, "", text[:_LONGEST_LINE]).split())


def _kind_of(xid: int, said: str) -> Kind:
    is_harmless = (
        "Nonfatal" in said if xid in _NVLINK else xid == _RECOVERY_ACTION and "to 0x0" in said
    )
    return Kind.NOTICE if is_harmless else _KINDS.get(xid, Kind.NOTICE)


def _symptom(device: str, xid: int, kind: Kind, prefix: str, said: str) -> Symptom:
    time = None
    if re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T", prefix):
        with suppress(ValueError):
            time = seconds_of(prefix.split()[0])
    # Without a time stamp, a line sent again looks the same as the same error happening again.
    is_stamped = re.search(r"[0-9][.:][0-9]", prefix)
    line = f"{prefix} {device} {xid} {said}".encode(errors="replace")
    return Symptom(
        kind=kind,
        check=f"{_CHECK}{xid}",
        device=device,
        message=said.encode(errors="replace").decode(),
        time=time,
        event=hashlib.sha256(line).hexdigest()[:16] if is_stamped else None,
    )
