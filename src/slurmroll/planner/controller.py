"""The part of a plan that concerns slurmctld: the reload, the nodes and the rehearsal."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from slurmroll.errors import PassingFault, Refused
from slurmroll.findings import Finding, has_errors
from slurmroll.head_node import HeadNode
from slurmroll.planner import guards
from slurmroll.planner.effects import Effects, effects_of, reload_for
from slurmroll.planner.model import Controller, NodeChanges, PartitionChanges, Reload
from slurmroll.slurm import conf, hostlist
from slurmroll.slurm.conf import SlurmConf
from slurmroll.slurm.syntax import Reader


@dataclass(frozen=True)
class Demands:
    """What the rest of the plan asks of the controller."""

    contents: Mapping[str, str | None]  # of the files that change
    replaced_partitions: Collection[str]
    replaces_all: bool
    replaced_nodes: str  # as the request names them: a host list, or ALL
    empties_nodes: bool
    unverified: bool  # an update that could not be undone left files that were never read back
    restart_reason: str | None
    baseline_known: bool
    kill_jobs: bool
    # The rest is for revisions with hosts.
    staged: Mapping[str, str | None]  # files that Slurm only runs or refers to
    recorded: Mapping[str, str]  # see `Writes`
    managed: str  # host list
    may_be_fresh: bool  # no revision has had slurmctld running
    stays_stopped: bool


@dataclass
class ControllerPlan:
    """Fields for the plan and for its attempt."""

    for_plan: dict[str, Any] = field(default_factory=dict)
    for_attempt: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    version: tuple[int, int] = (0, 0)
    effects: Effects = field(default_factory=Effects)
    before: SlurmConf | None = None
    after: SlurmConf | None = None
    is_fresh: bool = False  # this is the cluster's first deployment
    stays_stopped: bool = False


def plan_controller(head: HeadNode, demands: Demands) -> ControllerPlan:
    controller, version, instance = _observe(head)
    result = ControllerPlan(version=version, stays_stopped=demands.stays_stopped)
    result.for_plan["controller"], result.for_attempt["controller_instance"] = controller, instance
    contents, top = demands.contents, str(head.site.slurm.conf)
    owed = demands.unverified or demands.restart_reason or controller is not Controller.CURRENT
    reloads = bool(contents or (owed and not demands.stays_stopped))
    replaces = demands.replaced_partitions or demands.replaces_all or demands.replaced_nodes
    if not (reloads or replaces or demands.empties_nodes or demands.recorded):
        return result
    try:
        result.after = after = conf.load(top, _reader(head, contents))
    except Refused as error:
        result.findings += error.findings
        return result
    before = result.before = _loaded(head, {})
    if controller is Controller.DOWN and demands.may_be_fresh and _never_ran(head, before or after):
        before, result.before, result.is_fresh = None, None, True
    elif demands.recorded and controller is not Controller.CURRENT:
        result.before = _loaded(head, demands.recorded) or before
    effects = Effects()
    # The controller's hash shows whether it has loaded slurm.conf, and nothing of the other files.
    if reloads or demands.recorded.keys() - set(after.paths):
        result.effects = effects = _judge(head, demands, controller, result.before, after, result)
        reload, reason = reload_for(effects, after, controller, version)
        if demands.restart_reason and reload is not Reload.RESTART:
            reload, reason = Reload.RESTART, demands.restart_reason
        if demands.stays_stopped:
            reload, reason = Reload.NONE, ""
        rehearsal = _rehearse(head, {**demands.staged, **contents}, result)
        result.for_plan |= {"reload": reload, "reload_reason": reason, "rehearsal": rehearsal}
    _describe(demands, effects, before, after, result)
    return result


def _reader(head: HeadNode, contents: Mapping[str, str | None]) -> Reader:
    return lambda path: contents[path] if path in contents else head.read(path)


def _loaded(head: HeadNode, contents: Mapping[str, str]) -> SlurmConf | None:
    try:
        return conf.load(str(head.site.slurm.conf), _reader(head, contents))
    except Refused:
        return None  # a broken file on disk must not stand in the way of its correction


def _never_ran(head: HeadNode, found: SlurmConf) -> bool:
    """A package's sample slurm.conf has no saved state to go with it."""
    if head.read(str(head.site.slurm.conf)) is None:
        return True
    saved = head.read(f"{found.settings.get('statesavelocation', '/var/spool')}/clustername") or ""
    return saved.partition("|")[0].strip().lower() != found.settings.get("clustername", "?").lower()


def _observe(head: HeadNode) -> tuple[Controller, tuple[int, int], str]:
    slurm, service = head.cluster.slurm, head.cluster.slurmctld.status()
    if service.state == "running":
        live = slurm.live_config()
        state = Controller.CURRENT if live.matches_disk else Controller.STALE
        return state, live.version, service.instance
    if service.state == "stopping":
        raise PassingFault("controller_stopping", "slurmctld is being stopped")
    if slurm.ping():
        manager = head.site.services.slurmctld.manager
        raise Refused(
            "controller_unmanaged",
            f"slurmctld answers, yet {manager} says that it is {service.state}; "
            "see: slurmroll doctor",
        )
    return Controller.DOWN, slurm.installed_version(), service.instance


def _judge(
    head: HeadNode,
    demands: Demands,
    controller: Controller,
    before: SlurmConf | None,
    after: SlurmConf,
    result: ControllerPlan,
) -> Effects:
    slurm = None if controller is Controller.DOWN else head.cluster.slurm
    live_nodes = head.cluster.slurm.nodes() if controller is Controller.STALE else None
    effects = effects_of(before, after, live_nodes, slurm.partitions() if slurm else {})
    result.findings += guards.of_settings(effects, after, slurm, demands.managed)
    if slurm:
        result.findings += guards.of_reservations(effects, slurm)
    elif not demands.kill_jobs:
        result.findings += guards.of_unseen_jobs(effects, empties_nodes=demands.empties_nodes)
    if not demands.baseline_known:
        result.findings += guards.of_unknown_baseline(effects, before)
    return effects


def _rehearse(head: HeadNode, contents: Mapping[str, str | None], result: ControllerPlan) -> str:
    if not head.site.rehearsal:
        return "off"
    rehearsal = head.cluster.rehearse(contents)
    result.findings += rehearsal.findings
    if has_errors(rehearsal.findings):
        return "failed"
    return "passed" if rehearsal.complete else "partial"


def _asked_for(names: str, after: SlurmConf, result: ControllerPlan) -> set[str]:
    try:
        asked = set(after.nodes if names.upper() == "ALL" else hostlist.expand(names))
    except hostlist.HostlistError as error:
        result.findings.append(Finding(code="bad_host_list", message=str(error)))
        return set()
    if unknown := asked - after.nodes.keys():
        message = f"{hostlist.fold(unknown)} cannot be replaced, since no NodeName line has them"
        result.findings.append(Finding(code="unknown_node", message=message))
    return asked - unknown


def _describe(
    demands: Demands,
    effects: Effects,
    before: SlurmConf | None,
    after: SlurmConf,
    result: ControllerPlan,
) -> None:
    specs = {**after.nodes, **(before.nodes if before else {})}
    staying = after.nodes.keys() - effects.added - effects.reshaped if demands.empties_nodes else ()
    emptied = {name for name in staying if specs[name].is_cloud}
    # Any other node keeps its machine, and is rebooted only if the request asks.
    replaced = emptied | {name for name in effects.reshaped if specs[name].is_cloud}
    replaced |= _asked_for(demands.replaced_nodes, after, result)
    if demands.replaces_all:
        replaced.update(name for name, spec in after.nodes.items() if spec.is_cloud)
    for name in demands.replaced_partitions:
        replaced.update(after.partitions[name].nodes if name in after.partitions else ())
    result.for_plan["nodes"] = NodeChanges(
        added=hostlist.fold(effects.added),
        removed=hostlist.fold(effects.removed),
        reshaped=hostlist.fold(effects.reshaped),
        emptied=hostlist.fold(emptied),
        replaced=hostlist.fold(replaced - effects.added),
    )
    result.for_plan["partitions"] = PartitionChanges(
        added=tuple(sorted(effects.partitions_added)),
        removed=tuple(sorted(effects.partitions_removed)),
    )
    new_to_files = after.nodes.keys() - (() if result.is_fresh else (before or after).nodes)
    touched = new_to_files | effects.removed | effects.reshaped | emptied
    states = {name: spec.state for name, spec in (before or after).partitions.items()}
    result.for_attempt |= {
        "changed_settings": tuple(sorted(effects.settings)),
        "cloud_nodes": hostlist.fold(n for n in touched if n in specs and specs[n].is_cloud),
        "nodes_not_in_old_files": hostlist.fold(new_to_files),
        "partitions_not_in_old_files": tuple(sorted(after.partitions.keys() - states.keys())),
        "file_states": states,
        "restated_partitions": tuple(
            name for name, spec in after.partitions.items() if states.get(name) != spec.state
        ),
    }
