"""What the role checks before it acts, and the slips that it lets through."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

from slurmroll.dialects.openhpc.lines import value_of
from slurmroll.dialects.openhpc.schema import PREFIX, Group, Lenient, Variables
from slurmroll.dialects.openhpc.settings import overrides, slurmdbd_host
from slurmroll.dialects.openhpc.source import Source
from slurmroll.dialects.plain.names import is_host_name
from slurmroll.documents.models import did_you_mean
from slurmroll.documents.tree import KeyPath, quote
from slurmroll.slurm import hostlist

_OLD_KEYS = ("groups", "cluster_name", "extra_nodes")
_NEW_KEYS = ("nodegroups", "features")


def check(source: Source) -> None:
    _roles(source)
    _form(source)
    _misspelt_variables(source)
    for path, group in source.groups():
        _group(source, path, group)
    _partitions(source)
    if not source.is_old:
        _nodegroups(source)


def _roles(source: Source) -> None:
    given, control = source.variables, source.control_host
    if not source.hosts_with("control"):
        source.note(("enable",), "no_controller", "gives no host both control and runtime")
    elif control not in source.hosts_with("control"):
        message = f"{control} is not a host to which openhpc_enable gives control and runtime"
        source.note(("slurm_control_host",), "no_controller", message)
    if databases := source.hosts_with("database"):
        if not given.slurmdbd_mysql_password:
            message = f"is required, since slurmdbd runs on {hostlist.fold(databases)}"
            source.note(("slurmdbd_mysql_password",), "missing_key", message)
        if (named := slurmdbd_host(source)) not in databases and named in source.hosts_with():
            message = f"is {named}, but slurmdbd is enabled on {hostlist.fold(databases)}"
            source.note(("slurmdbd_host",), "no_database_host", message)
    if given.login_only_nodes:
        _inventory_group(source, ("login_only_nodes",), given.login_only_nodes)
    if given.slurm_accounting_storage_backup_cmd:
        message = "is never run: back up and convert the database yourself when Slurm is upgraded"
        source.note(("slurm_accounting_storage_backup_cmd",), "not_applied", message, "warning")


def _form(source: Source) -> None:
    given = source.variables
    if source.is_old:
        has_gres = any(group.gres for _, group in source.groups())
        if has_gres and not value_of(overrides(source), "GresTypes"):
            message = "sets no GresTypes, without which Slurm ignores the groups' gres"
            source.note(("config",), "no_gres_types", message, "warning")
        return
    for name, successor in (("slurm_partitions", "nodegroups"), ("munge_key", "munge_key_b64")):
        if getattr(given, name):
            message = f"does not go with nodegroups and partitions; use openhpc_{successor}"
            source.note((name,), "retired_variable", message)
    if given.extra_config:
        _other_form(source, ("extra_config",))
    if given.slurm_configless is False:
        _other_form(source, ("slurm_configless",))


def _group(source: Source, path: KeyPath, group: Group) -> None:
    _inventory_group(source, path, source.group_name(group), quietly=bool(group.extra_nodes))
    _unknown_keys(source, path, group)
    detected = (group.gres_autodetect or source.variables.gres_autodetect) != "off"
    for index, gres in enumerate(group.gres):
        _unknown_keys(source, (*path, "gres", index), gres)
        if not (gres.file or detected):
            message = "is required unless gres_autodetect is set"
            source.note((*path, "gres", index, "file"), "missing_key", message)


def _inventory_group(source: Source, path: KeyPath, name: str, *, quietly: bool = False) -> None:
    groups = source.evaluated.groups
    if name not in groups and not quietly:
        message = f"the inventory has no group {quote(name)}{did_you_mean(name, groups)}"
        source.note(path, "no_such_group", message, "warning")
    if odd := [host for host in groups.get(name, ()) if not is_host_name(host)]:
        source.note(path, "bad_name", f"{quote(odd[0])} cannot be a node's name")


def _partitions(source: Source) -> None:
    partitions = source.partitions()
    _unique_names(source, partitions)
    defaults = []
    for path, partition in partitions:
        _unknown_keys(source, path, partition)
        default = value_of(partition.partition_params, "Default") or partition.default
        if default.upper() in ("YES", "TRUE", "UP", "1"):
            defaults.append((path, partition.name))
    if len(defaults) > 1:
        names = ", ".join(name for _, name in defaults[:20])
        message = f"{names} are each the default, so the last wins; give the others default: 'NO'"
        source.note(defaults[-1][0], "several_defaults", message, "warning")


def _nodegroups(source: Source) -> None:
    groups = source.groups()
    _unique_names(source, groups)
    counts = Counter(host for _, group in groups for host in source.members(group))
    if twice := [host for host, count in counts.items() if count > 1]:
        message = f"{hostlist.fold(twice)[:200]} are in more than one nodegroup"
        source.note(("nodegroups",), "two_nodegroups", message)
    known = {group.name for _, group in groups}
    for path, partition in source.partitions():
        for name in (partition.name,) if partition.nodegroups is None else partition.nodegroups:
            if name not in known:
                message = f"no nodegroup is named {quote(name)}{did_you_mean(name, known)}"
                source.note(path, "no_such_nodegroup", message)


def _unique_names(source: Source, entries: Sequence[tuple[KeyPath, Group]]) -> None:
    seen = set()
    for path, entry in entries:
        if entry.name in seen:
            source.note(path, "duplicate_name", f"the name {quote(entry.name)} is used twice")
        seen.add(entry.name)


def _unknown_keys(source: Source, path: KeyPath, item: Lenient) -> None:
    for key in item.model_extra or ():
        message = f"has no effect{did_you_mean(key, type(item).model_fields)}"
        source.note((*path, key), "unknown_key", message, "warning")
    for key in _NEW_KEYS if source.is_old else _OLD_KEYS:
        if getattr(item, key, None):
            _other_form(source, (*path, key))


def _other_form(source: Source, path: KeyPath) -> None:
    form = "openhpc_nodegroups" if source.is_old else "openhpc_slurm_partitions"
    source.note(path, "not_applied", f"goes with {form}, and has no effect here", "warning")


def _misspelt_variables(source: Source) -> None:
    """Only near misses: other roles, and the role's installing half, share the prefix."""
    known = Variables.model_fields
    for name in (variable.removeprefix(PREFIX) for variable in source.evaluated.places):
        close = get_close_matches(name[:80], known, n=1, cutoff=0.92)
        if close and name not in known and PREFIX + close[0] not in source.evaluated.variables:
            message = f"has no effect; did you mean {PREFIX}{close[0]}?"
            source.note((name,), "unknown_key", message, "warning")
