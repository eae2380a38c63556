"""How two revisions differ, in Slurm's terms where it has any."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from slurmroll.errors import Refused
from slurmroll.revision import Revision
from slurmroll.sealing import without_boxes, without_secrets
from slurmroll.slurm import conf, hostlist
from slurmroll.slurm.conf import NodeSpec, SlurmConf
from slurmroll.slurm.syntax import logical_lines

_LONGEST_VALUE = 200
_UNTOLD = re.compile(r"(?i)(DownNodes|FrontendName|NodeSet) ?=")


@dataclass(frozen=True)
class Change:
    parameter: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        old, new = (_shortened(side or "(not set)") for side in (self.old, self.new))
        return f"{_shortened(self.parameter)}: {old} -> {new}"


def changes(old: Revision, new: Revision) -> Iterator[Change]:
    """No secret shows. One that is sealed cannot be compared, and counts as the same."""
    old_texts, new_texts = _texts(old), _texts(new)
    before, after = _conf(old_texts), _conf(new_texts)
    told: set[str] = set()
    keyed = {file.path for file in new.files if file.syntax == "slurm"}
    if before and after and (found := list(_conf_changes(before, after))):
        yield from found
        told = {*before.paths} & {*after.paths}
    for path, was, now in _differences(old_texts, new_texts):
        if was is None or now is None:
            yield Change(path, *(None if side is None else "present" for side in (was, now)))
            continue
        # Where slurm.conf's terms have told the rest, only the lines that they pass over are left.
        sides = [_lines(text, path in told) if path in keyed else {} for text in (was, now)]
        gone, come = ([line for line in a if line not in b] for a, b in (sides, sides[::-1]))
        if gone or come:
            yield Change(path, _masked("\n".join(gone)) or None, _masked("\n".join(come)) or None)
        elif path not in told:
            yield Change(path, "present", "changed")
    for name, was, now in _differences(_states(old), _states(new)):
        yield Change(name, _masked(was), _masked(now))


def _texts(revision: Revision) -> dict[str, str]:
    return {file.path: without_boxes(file.content) for file in revision.files}


def _lines(text: str, only_untold: bool) -> dict[str, None]:
    lines = (" ".join(line.split()) for _, line in logical_lines(text))
    return dict.fromkeys(line for line in lines if not only_untold or _UNTOLD.match(line))


def _states(revision: Revision) -> dict[str, str]:
    states: dict[str, str] = {}
    for daemon in revision.daemons:
        for word, wanted in (("started", daemon.started), ("enabled", daemon.enabled)):
            if wanted:
                name = f"{daemon.name} {word} on"
                states[name] = ",".join(filter(None, [states.get(name), daemon.host]))
    if revision.munge_key and revision.munge_key.secret:
        states["munge key"] = without_boxes(revision.munge_key.secret)
    return states


def _conf(texts: Mapping[str, str]) -> SlurmConf | None:
    tops = [path for path in texts if posixpath.basename(path) == "slurm.conf"]
    try:
        return conf.load(min(tops, key=len), lambda path: texts.get(path, "")) if tops else None
    except Refused:
        return None


def _conf_changes(old: SlurmConf, new: SlurmConf) -> Iterator[Change]:
    spellings = {key.lower(): key for line in old.lines + new.lines for key, _ in line.pairs}

    def keyed(prefix: str, was: Mapping[str, str], now: Mapping[str, str]) -> Iterator[Change]:
        for key, one, other in _differences(was, now):
            yield Change(prefix + spellings.get(key, key), _masked(one), _masked(other))

    yield from keyed("", old.settings, new.settings)
    alike: defaultdict[tuple[NodeSpec | None, NodeSpec | None], list[str]] = defaultdict(list)
    for name in {**old.nodes, **new.nodes}:
        alike[old.nodes.get(name), new.nodes.get(name)].append(name)
    for (was, now), names in alike.items():
        if not (was and now):
            yield Change(f"NodeName={hostlist.fold(names)}", _defined(was), _defined(now))
        elif was.values != now.values:
            yield from keyed(f"NodeName={hostlist.fold(names)} ", was.values, now.values)
    for name in {**old.partitions, **new.partitions}:
        one, other = old.partitions.get(name), new.partitions.get(name)
        if not (one and other):
            yield Change(f"PartitionName={name}", _defined(one), _defined(other))
        elif one != other:
            sides = ({**side.values, "nodes": hostlist.fold(side.nodes)} for side in (one, other))
            yield from keyed(f"PartitionName={name} ", *sides)


def _differences(
    old: Mapping[str, str], new: Mapping[str, str]
) -> Iterator[tuple[str, str | None, str | None]]:
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            yield key, old.get(key), new.get(key)


def _defined(spec: object) -> str | None:
    return "defined" if spec else None


def _masked(value: str | None) -> str | None:
    return value and without_secrets(value).replace("\n", ", ")


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
