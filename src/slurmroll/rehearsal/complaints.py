"""Slurm's log, turned into findings on the candidate's own lines."""

import re
from contextlib import suppress
from typing import Literal

from slurmroll.findings import Finding
from slurmroll.rehearsal.candidate import GRES_CONF, SLURM_CONF, Candidate, Setting, settings_of
from slurmroll.rehearsal.sandbox import SCRATCH
from slurmroll.slurm import hostlist
from slurmroll.slurm.syntax import Line

REJECTED, COMPLAINT = "slurm_rejects", "slurm_complains"

_MAX_COMPLAINTS = 50
_LOGGED = re.compile(r"\b(fatal|error|warning): +(?:_?[a-z]+(?:_[a-z0-9]+)+: )?(.*)", re.IGNORECASE)
# What an empty state directory, the missing network or a repeated key makes Slurm say.
_NOISE = re.compile(
    r"Could not open .* state file|Trying backup state save|specified more than once"
    r"|mpi/pmix|MailProg|Unable to resolve|getaddrinfo|Address family|High latency"
    r"|core (file )?size|chdir|Ignoring file-less GPU"
    r"|Unable to set keepalive"  # on the Unix socket of auth/slurm
)
# Slurm goes on as the administrator meant, or nearly so.
_MILD = re.compile(
    r"obsolete|defunct|deprecated|no longer|please ignore|too high|configured group"
    r"|SchedulerParameters",
    re.IGNORECASE,
)
_SAYS_NOTHING = re.compile(
    r"Unable to process configuration|Parse error in file|opening/reading|open/read/parse"
)
_FILE = re.compile(rf"(?:{SCRATCH}/(\w+\.conf)|/dev/stdin)(?: line (\d+))?")
_WORD = re.compile(r"(?:[\w./+-]|\[[\d,-]+\])+")


def findings(log: str, candidate: Candidate, ending: str | None) -> list[Finding]:
    """`ending` says how the run failed, if it did. Its last errors are then the cause."""
    entries = [
        (match[1].lower(), match[2].strip())
        for match in map(_LOGGED.search, log.splitlines())
        if match and (match[1] == "fatal" or not _NOISE.search(match[2]))
    ]
    cause: list[str] = []
    while ending and entries and len(cause) < 5:
        level, text = entries[-1]
        if level == "warning" or (level == "error" and cause and _MILD.search(text)):
            break
        cause.insert(0, entries.pop()[1])
    # One line of the files can earn the same complaint for each of its nodes.
    distinct = {gist(text): (level, text) for level, text in reversed(entries)}
    found = [
        _finding(COMPLAINT, [text], candidate, "warning" if _is_mild(level, text) else "error")
        for level, text in list(reversed(distinct.values()))[:_MAX_COMPLAINTS]
    ]
    if ending:
        said = cause if "fatal: " in log else [*cause, ending]
        found.insert(0, _finding(REJECTED, said, candidate, "error"))
    return found


def gist(message: str) -> str:
    """What stays the same when a range of nodes grows."""
    return re.sub(r"(?<=[A-Za-z-])(\d+|\[[\d,-]+\])", "#", message)


def _is_mild(level: str, text: str) -> bool:
    return level == "warning" or bool(_MILD.search(text))


def _finding(
    code: str, said: list[str], candidate: Candidate, level: Literal["error", "warning"]
) -> Finding:
    telling = [text for text in dict.fromkeys(said) if not _SAYS_NOTHING.search(text)] or said
    message = "Slurm says: " + "; ".join(telling).replace(SCRATCH, str(candidate.etc_dir))
    name, lines = _suspects(" ".join(said), candidate)
    words = {word.rstrip(".").lower() for word in _WORD.findall(" ".join(telling))}
    if culprit := _best_match(lines, words):
        return culprit.finding(code, message, level)
    return Finding(level=level, code=code, message=message, file=str(candidate.etc_dir / name))


def _suspects(text: str, candidate: Candidate) -> tuple[str, list[Line]]:
    place = _FILE.search(text)
    about_gres = "gres.conf" in text or "GRES record" in text
    name = (place and place[1]) or (GRES_CONF if about_gres else SLURM_CONF)
    lines = candidate.files.get(name, [])
    number = int(place[2] or 0) if place else 0
    return name, lines[number - 1 : number] if number else lines


def _best_match(lines: list[Line], words: set[str]) -> Setting | None:
    """Most of Slurm's messages give no line, but quote a key, a value or a name from it."""
    best, best_score = None, 0 if len(lines) == 1 else 1
    for line in lines:
        scores = {setting: _score(setting, words) for setting in reversed(settings_of(line))}
        # Of equals the later wins, as it does in Slurm.
        if sum(scores.values()) >= best_score:
            best, best_score = max(scores, key=scores.__getitem__), sum(scores.values())
    return best


def _score(setting: Setting, words: set[str]) -> int:
    value = setting.value.lower()
    parts = {value, *re.split(r"[,:=]", value)}
    if "[" in value:
        with suppress(hostlist.HostlistError):
            parts.update(hostlist.expand(value))
    quoted = parts & words
    # A number alone is too common to point at a line.
    if setting.name not in words and all(part.isdigit() for part in quoted):
        return 0
    return 2 * (setting.name in words) + 3 * bool(quoted)
