"""Hosts that need no evaluation of their own, which takes Ansible 10 ms or more for each."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

ROLES = ("openhpc_enable", "openhpc_slurm_service_enabled", "openhpc_slurm_service_started")
ADDRESS = ("ansible_host", "ansible_port", "ansible_user")

_NAME = r"""(?:'[\w.-]+'|"[\w.-]+")"""
_GROUP = (
    rf"groups(?:\[{_NAME}\]|\.get\({_NAME}(?:,\s*\[\])?\)|\.\w++)(?:\s*\|\s*d(?:efault)?\(\[\]\))?"
)
_IN = r"\s+(?:not\s+)?in\s+"
_NAMING = ("openhpc_slurm_control_host", "openhpc_slurmdbd_host")
_ONE_HOST = rf"(?:{_NAME}|{_GROUP}(?:\[0\]|\.0|\s*\|\s*first)|{'|'.join(_NAMING)})"
# Nothing may follow a group that could pick some of its hosts, as `[:9]` would.
_TEST = (
    rf"(?:inventory_hostname(?:{_IN}{_GROUP}|\s*[=!]=\s*{_ONE_HOST})|{_NAME}{_IN}group_names"
    r"|(?<=\))\s*\|\s*bool|openhpc_slurm_service_enabled\b)"
)
_OF_GROUPS_AND_NAMES = re.compile(
    rf"\{{\{{(?:{_TEST}|[\s()]|(?:and|or|not|[Tt]rue|[Ff]alse)\b)++\}}\}}"
)
_NAMES_ONE_HOST = re.compile(rf"\{{\{{\s*{_ONE_HOST}(?: \| default\(none\))?\s*\}}\}}")


@dataclass(frozen=True)
class Likeness:
    model: str  # the host that is evaluated in its place
    address: Mapping[str, Any]


def alike_hosts(
    exported: Mapping[str, Any], members: Mapping[str, Sequence[str]]
) -> dict[str, Likeness]:
    """From `ansible-inventory --list --export`, and `groups` as an expression sees it.

    When in doubt, a host is like no other.
    """
    groups = {name: group for name, group in exported.items() if name != "_meta"}
    own_variables = exported.get("_meta", {}).get("hostvars", {})
    layers = [*(group.get("vars", {}) for group in groups.values()), *own_variables.values()]
    flags = str([layer.get(name) for layer in layers for name in ROLES if name in layer])
    naming = [layer[name] for layer in layers for name in _NAMING if name in layer]
    if any(name in flags for name in _NAMING) and not all(
        _is_constant(value) or _NAMES_ONE_HOST.fullmatch(str(value)) for value in naming
    ):
        return {}
    # Any of these may be the one host that an expression names.
    named = {*re.findall(r"[\w.-]+", f"{flags} {naming}")}
    named.update(hosts[0] for hosts in members.values() if hosts)
    memberships, doubtful = defaultdict(list), set()
    for name, group in groups.items():
        if not _follows_from_groups(group.get("vars", {})):
            doubtful.add(name)
        for host in group.get("hosts", ()):
            memberships[host].append(name)
    unvisited = list(doubtful)
    while unvisited:
        children = set(groups.get(unvisited.pop(), {}).get("children", ())) - doubtful
        doubtful |= children
        unvisited += children
    models: dict[object, str] = {}
    alike = {}
    for host, names in memberships.items():
        own = own_variables.get(host, {})
        if (
            doubtful.isdisjoint(names)
            and host not in named
            and own.keys().isdisjoint((*ROLES, *_NAMING))
            and _follows_from_groups(own)
        ):
            address = {name: own[name] for name in ADDRESS if name in own}
            if (model := models.setdefault((tuple(names), tuple(address)), host)) != host:
                alike[host] = Likeness(model, address)
    return {} if "all" in doubtful else alike


def _follows_from_groups(variables: Mapping[str, Any]) -> bool:
    roles = [variables.get(name) for name in ROLES]
    flags = (one for role in roles for one in (role.values() if isinstance(role, dict) else [role]))
    return all(_is_constant(variables.get(name)) for name in ADDRESS) and all(
        _is_constant(flag) or _OF_GROUPS_AND_NAMES.fullmatch(str(flag)) for flag in flags
    )


def _is_constant(value: object) -> bool:
    return "{" not in str(value)
