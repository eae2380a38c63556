"""Which slurmds a change concerns, beyond the reconfigure that has them read their files."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass, field

from slurmroll.planner.effects import NEED_SLURMD_RESTART, RECONFIGURE_RESTARTS, Effects
from slurmroll.slurm.conf import NodeSpec, SlurmConf

# slurmd loads these when it starts, and exits if it cannot.
_PLUGIN_KEYS = frozenset(
    {
        *("taskplugin", "taskpluginparam", "jobacctgathertype", "jobcontainertype"),
        *("acctgatherenergytype", "acctgatherprofiletype", "acctgatherfilesystemtype"),
        *("acctgatherinterconnecttype", "corespecplugin", "nodefeaturesplugins"),
        *("topologyplugin", "routeplugin", "prepplugins", "plugstackconfig"),
        *("slurmdparameters", "slurmdpidfile"),
    }
)
# A slurmd that registers with the old value gets its node drained, or is not found.
_AT_REGISTRATION = ("cpuspeclist", "corespeccount", "memspeclimit", "port")
# The controller drains a node that has less.
_AMOUNTS = ("realmemory", "tmpdisk")


@dataclass
class Concerned:
    restart: set[str] = field(default_factory=set)
    pause: set[str] = field(default_factory=set)  # stopped while the controller reloads
    # The reconfigure starts these afresh, so one of them is restarted before it, as a trial.
    trial: set[str] = field(default_factory=set)
    empty: set[str] = field(default_factory=set)  # their jobs would not survive
    watched: set[str] = field(default_factory=set)  # their next registration may be rejected
    redefined: set[str] = field(default_factory=set)  # that may cure a rejection
    reasons: list[str] = field(default_factory=list)


def concerned(
    effects: Effects,
    before: SlurmConf | None,
    after: SlurmConf,
    other_files: Collection[str],
    version: tuple[int, int],
) -> Concerned:
    """`other_files` are those of slurmd, outside slurm.conf, whose meaning changes."""
    result, old = Concerned(), before.nodes if before else {}
    staying = after.nodes.keys() - effects.added
    starts_afresh = version >= RECONFIGURE_RESTARTS
    reloading = result.trial if starts_afresh else result.restart

    def add(group: set[str], nodes: Collection[str], causes: Collection[str]) -> None:
        if nodes and causes:
            group.update(nodes)
            result.reasons += sorted(causes)

    def keys(among: Collection[str]) -> list[str]:
        return [after.spelling(key) for key in effects.settings if key in among]

    add(result.restart, staying, keys(NEED_SLURMD_RESTART))
    result.empty |= result.restart
    names = {posixpath.basename(path) for path in other_files}
    add(reloading, staying, [*keys(_PLUGIN_KEYS), *names - {"gres.conf", "topology.conf"}])
    with_gres = [name for name in staying if "gres" in after.nodes[name].values]
    add(reloading, with_gres, [*keys(["grestypes"]), *names & {"gres.conf"}])
    if "tree" in after.settings.get("topologyplugin", "") and not starts_afresh:
        # It keeps its first table of nodes, against which it would read the new switches.
        add(result.restart, staying, ["the topology"] if effects.added | effects.removed else [])
    respecified = {
        name
        for name in staying & old.keys()
        if any(old[name].values.get(k) != after.nodes[name].values.get(k) for k in _AT_REGISTRATION)
    }
    add(result.pause, respecified | effects.reshaped, ["a node's definition"])
    result.watched = {name for name in staying & old.keys() if _grows(old[name], after.nodes[name])}
    result.watched.update(with_gres if "gres.conf" in names else ())
    result.redefined = {n for n in staying & old.keys() if old[n].values != after.nodes[n].values}
    result.redefined |= result.watched | result.restart | result.trial
    return result


def _grows(old: NodeSpec, new: NodeSpec) -> bool:
    amounts = ((old.values.get(key, "0"), new.values.get(key, "0")) for key in _AMOUNTS)
    return any(
        int(asked) > int(had) if (had + asked).isdecimal() and had and asked else had != asked
        for had, asked in amounts
    )
