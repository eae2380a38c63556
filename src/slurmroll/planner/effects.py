"""What a change of slurm.conf means to a running controller of a given version."""

from collections.abc import Mapping
from dataclasses import dataclass

from slurmroll.cluster.interface import NodeState, Partition
from slurmroll.planner.model import Controller, Reload
from slurmroll.slurm.conf import NodeSpec, SlurmConf

# From this version on, a reconfigure starts the controller afresh by itself.
RECONFIGURE_RESTARTS = (23, 11)


def _keys(names: str) -> frozenset[str]:
    return frozenset(names.lower().split())


# The controller would forget every job, or load a library that the request chose.
NEVER_CHANGED = _keys("ClusterName StateSaveLocation SelectType SwitchType PluginDir SlurmUser")
# A running slurmd keeps the old value and loses touch with the controller or with its jobs.
NEED_SLURMD_RESTART = _keys(
    "AuthType AuthInfo CredType ProctrackType SlurmctldPort SlurmdPort SlurmdSpoolDir SlurmdUser"
)
DATABASE_KEYS = _keys("AccountingStorageType AccountingStorageHost AccountingStoragePort")
_ALWAYS_RESTART = NEED_SLURMD_RESTART | _keys(
    "SlurmctldHost SlurmctldAddr SlurmctldPidFile MaxJobCount MaxNodeCount"
)
_RESTART_BEFORE_23_11 = _keys(
    "AuthAltParameters SelectTypeParameters SlurmctldParameters CommunicationParameters "
    "AccountingStorageEnforce AccountingStorageHost AccountingStorageBackupHost "
    "AccountingStoragePort AccountingStoragePass AccountingStorageUser AccountingStorageTRES "
    "AccountingStorageParameters AccountingStorageExternalHost TopologyParam"
)
_PLUGIN_SUFFIXES = ("type", "types", "plugin", "plugins")
_SHAPE = ("boards", "sockets", "socketsperboard", "corespersocket", "threadspercore", "gres")


@dataclass(frozen=True)
class Effects:
    added: frozenset[str] = frozenset()
    removed: frozenset[str] = frozenset()
    reshaped: frozenset[str] = frozenset()
    partitions_added: frozenset[str] = frozenset()
    partitions_removed: frozenset[str] = frozenset()
    settings: frozenset[str] = frozenset()  # lower-case keys


def effects_of(
    before: SlurmConf | None,
    after: SlurmConf,
    live_nodes: Mapping[str, NodeState] | None,
    live_partitions: Mapping[str, Partition],
) -> Effects:
    """`before` is None if the files on disk do not load. `live_nodes` matter if those are stale."""
    old = before.nodes if before else {}
    # Nodes that registered themselves are in no file, and survive a restart.
    live = {
        name: state
        for name, state in (live_nodes or {}).items()
        if not any(flag.startswith("dynamic") for flag in state.flags)
    }
    reshaped = _reshaped(old, after.nodes) | {
        name
        for name, state in live.items()
        if name in after.nodes and state.cpus != after.nodes[name].cpus
    }
    old_partitions = live_partitions.keys() | (before.partitions if before else {})
    old_settings = before.settings if before else after.settings
    return Effects(
        added=frozenset(after.nodes.keys() - old.keys() - live.keys()),
        removed=frozenset((old.keys() | live.keys()) - after.nodes.keys()),
        reshaped=frozenset(reshaped),
        partitions_added=frozenset(after.partitions.keys() - old_partitions),
        partitions_removed=frozenset(old_partitions - after.partitions.keys()),
        settings=frozenset(key for key, _ in old_settings.items() ^ after.settings.items()),
    )


def reload_for(
    effects: Effects, after: SlurmConf, controller: Controller, version: tuple[int, int]
) -> tuple[Reload, str]:
    """The least disruptive way to make the change live, and why."""
    slurm = f"Slurm {version[0]}.{version[1]:02}"
    if controller is Controller.DOWN:
        return Reload.RESTART, "slurmctld is not running"
    old = version < RECONFIGURE_RESTARTS
    if old and (effects.added or effects.removed or effects.reshaped):
        return Reload.RESTART, f"{slurm} takes new, removed or reshaped nodes only at a restart"
    restart_keys = sorted(
        after.spelling(key)
        for key in effects.settings
        if key in _ALWAYS_RESTART
        or (old and (key in _RESTART_BEFORE_23_11 or key.endswith(_PLUGIN_SUFFIXES)))
    )
    if restart_keys:
        return Reload.RESTART, f"{slurm} reads {', '.join(restart_keys)} only at a restart"
    if controller is Controller.STALE:
        # A reconfigure that meets other nodes than it knows is fatal to the older versions.
        reload = Reload.RESTART if old else Reload.RECONFIGURE
        return reload, "slurmctld does not run the files that are on disk"
    return Reload.RECONFIGURE, f"{slurm} takes this change without a restart"


def _reshaped(old: Mapping[str, NodeSpec], new: Mapping[str, NodeSpec]) -> set[str]:
    shapes = {
        spec: (spec.cpus, *map(spec.values.get, _SHAPE)) for spec in {*old.values(), *new.values()}
    }
    return {name for name, spec in new.items() if name in old and shapes[old[name]] != shapes[spec]}
