"""The lines of a downloaded `CustomSlurmSettingsIncludeFile`."""

import re
from functools import lru_cache
from typing import NamedTuple

from slurmroll.dialects.parallelcluster import slurm_text
from slurmroll.documents.tree import LinedDict, Tree
from slurmroll.errors import Refused
from slurmroll.findings import Finding
from slurmroll.revision import Document
from slurmroll.slurm import syntax

_INCLUDE = re.compile(r"include\s", re.IGNORECASE)
_PASSWORD = re.compile(r"\bJobCompPass\b", re.IGNORECASE)


class IncludeFile(NamedTuple):
    lines: dict[int, Tree]  # by number; each holds the keys and values of one line
    findings: tuple[Finding, ...]  # about the lines that are left out


@lru_cache(maxsize=2)
def read_include_file(document: Document) -> IncludeFile:
    """No finding quotes a line, since a wrong URL could fetch anything."""
    lines, findings = {}, []
    for number, line in syntax.logical_lines(document.text):
        if _PASSWORD.search(line):
            fault = "sets JobCompPass, and inputs are stored in clear: move that into slurm.conf"
        elif _INCLUDE.match(line):
            fault = f"include {slurm_text.key_fault('include')}"
        elif pairs := _pairs(line, number):
            lines[number] = Tree(document.name, pairs)
            continue
        else:
            fault = "is not a line of Key=Value pairs"
        findings.append(Finding(file=document.name, line=number, code="bad_setting", message=fault))
    return IncludeFile(lines, tuple(findings))


def _pairs(line: str, number: int) -> LinedDict | None:
    try:
        read, _ = syntax.read_lines("", lambda path: slurm_text.escaped(line))
    except Refused:
        return None
    pairs = LinedDict()
    pairs.update(pair for item in read for pair in item.pairs)
    pairs.lines = dict.fromkeys(pairs, number)
    return pairs
