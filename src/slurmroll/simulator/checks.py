"""What slurmctld refuses in a configuration that is well formed."""

import re
from collections.abc import Iterator

from slurmroll.findings import Finding
from slurmroll.simulator import keys
from slurmroll.slurm import hostlist
from slurmroll.slurm.conf import SlurmConf
from slurmroll.slurm.syntax import Line

_UNLIMITED = "-1|infinite|unlimited"
_NUMBER = re.compile(rf"\d+k?|{_UNLIMITED}", re.IGNORECASE)
_DURATION = re.compile(rf"(\d+-)?\d+(:\d+){{0,2}}|none|{_UNLIMITED}", re.IGNORECASE)
_PLUGINS = {
    "schedulertype": ("sched/backfill", "sched/builtin"),
    "selecttype": ("select/cons_tres", "select/cons_res", "select/linear"),
}


def fatal_errors(conf: SlurmConf, modern: bool, saved_cluster_name: str | None) -> list[Finding]:
    return [
        *(finding for line in conf.lines for finding in _bad_pairs(line, modern)),
        *_duplicates(conf),
        *_unknown_members(conf),
        *_bad_identity(conf, saved_cluster_name),
    ]


def _bad_pairs(line: Line, modern: bool) -> Iterator[Finding]:
    for written, value in line.pairs:
        key = written.lower()
        if not keys.is_known(key, line.kind, modern):
            yield _error("slurm_rejects", f"unrecognized key: {written}", line, written)
        elif (
            (key in keys.NUMERIC and not _NUMBER.fullmatch(value))
            or (key in keys.DURATIONS and not _DURATION.fullmatch(value))
            or (key in _PLUGINS and value not in _PLUGINS[key])
        ):
            yield _error("slurm_rejects", f"bad value {value!r} for {written}", line, written)


def _duplicates(conf: SlurmConf) -> Iterator[Finding]:
    seen: dict[str, set[str]] = {"nodename": set(), "partitionname": set()}
    for line in conf.lines:
        key, name = line.pairs[0]
        if line.kind in seen and name.upper() != "DEFAULT":
            names = hostlist.expand(name) if line.kind == "nodename" else [name]
            if repeated := seen[line.kind].intersection(names):
                message = f"{hostlist.fold(repeated)} is defined twice"
                yield _error("defined_twice", message, line, key)
            seen[line.kind].update(names)


def _unknown_members(conf: SlurmConf) -> Iterator[Finding]:
    node_sets = [
        (line, frozenset(hostlist.expand(value)) - {"ALL"})
        for line in conf.lines
        for key, value in line.pairs
        if line.kind == "nodeset" and key.lower() == "nodes"
    ]
    partitions = [(partition.line, partition.nodes) for partition in conf.partitions.values()]
    reported: set[str] = set()
    for line, members in node_sets + partitions:
        if unknown := members.difference(conf.nodes) - reported:
            reported |= unknown
            group = f"{line.kind.removesuffix('name')} {line.pairs[0][1]}"
            message = f"{group} lists {hostlist.fold(unknown)}, which no NodeName line defines"
            yield _error("unknown_node", message, line, "Nodes")


def _bad_identity(conf: SlurmConf, saved_cluster_name: str | None) -> Iterator[Finding]:
    name = conf.settings.get("clustername", "").lower()
    has_host = conf.settings.keys() & {"slurmctldhost", "controlmachine"}
    for key, is_set in (("ClusterName", name), ("SlurmctldHost", has_host)):
        if not is_set:
            message = f"{key} is not set"
            yield Finding(code="slurm_rejects", message=message, file=conf.paths[0], path=key)
    if name and saved_cluster_name not in (None, name):
        *_, line = (
            line for line in conf.lines if "clustername" in (k.lower() for k, _ in line.pairs)
        )
        message = f"the saved state belongs to cluster {saved_cluster_name}, not {name}"
        yield _error("cluster_renamed", message, line, "ClusterName")


def _error(code: str, message: str, line: Line, key: str) -> Finding:
    return Finding(code=code, message=message, file=line.path, line=line.number, path=key)
