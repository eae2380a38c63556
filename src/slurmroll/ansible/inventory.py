"""Evaluating the OpenHPC role's variables for every host."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from slurmroll.ansible.alike import ADDRESS, ROLES, Likeness, alike_hosts
from slurmroll.ansible.checks import check_files
from slurmroll.ansible.defaults import role_defaults
from slurmroll.ansible.gathering import gather
from slurmroll.ansible.running import Ansible
from slurmroll.ansible.sources import Sources
from slurmroll.ansible.values import OMITTED, Values
from slurmroll.dialects.openhpc.facts import Facts, facts_document, read_facts
from slurmroll.dialects.openhpc.schema import PREFIX, Variables
from slurmroll.dialects.plain.names import is_host_name
from slurmroll.documents import refusal
from slurmroll.documents.git import Checkout
from slurmroll.documents.tree import quote
from slurmroll.errors import Refused
from slurmroll.revision import Document, Inventory

_TEMPLATES = {
    "openhpc_slurm_conf_template": "slurm.conf",
    "openhpc_gres_template": "gres.conf",
    "openhpc_cgroup_template": "cgroup.conf",
    "openhpc_mpi_template": "mpi.conf",
}
_OF_THE_PLAY = ("play_hosts", "ansible_play_batch")  # would hold the evaluated host alone
_FEW_HOSTS = 100  # up to here, looking for alike ones takes longer than it saves
# One line of JSON for each thing. The role reads slurmdbd's variables on the database's host.
_QUERY = """
{%- set found = namespace(control=none, database=none) -%}
{%- macro values(host, names) -%}
  {%- for name in names if name in hostvars[host] -%}
    {{ ['variable', name, hostvars[host][name]] | to_json ~ slurmroll_newline }}
  {%- endfor -%}
{%- endmacro -%}
{%- set all = groups['all'] if slurmroll_alike is mapping or groups['all'] | length <= slurmroll_few
  else [] -%}
{%- for host in all if slurmroll_alike is none or host not in slurmroll_alike -%}
  {%- set own = hostvars[host] -%}
  {%- set enable = own['openhpc_enable'] if 'openhpc_enable' in own else {} -%}
  {{ ['host', host, {'openhpc_enable': enable}] | to_json ~ slurmroll_newline }}
  {%- if enable is mapping and enable.get('runtime', false) | bool -%}
    {%- for name in slurmroll_per_host[1:] if name in own -%}
      {{ ['host', host, {name: own[name]}] | to_json ~ slurmroll_newline }}
    {%- endfor -%}
    {%- if not found.control and enable.get('control', false) | bool -%}
      {%- set found.control = host -%}
    {%- endif -%}
    {%- if not found.database and enable.get('database', false) | bool -%}
      {%- set found.database = host -%}
    {%- endif -%}
  {%- endif -%}
{%- endfor -%}
{%- if found.control -%}{{ values(found.control, slurmroll_names) }}{%- endif -%}
{%- if found.database -%}{{ values(found.database, slurmroll_database_names) }}{%- endif -%}
{%- for name in groups -%}
  {{ ['group', name, groups[name]] | to_json ~ slurmroll_newline }}
{%- endfor -%}
{%- for path in slurmroll_vaults -%}
  {{ ['vault', path, query('unvault', path, errors='ignore')] | to_json ~ slurmroll_newline }}
{%- endfor -%}
"""
# Variables that are reached through `hostvars` cannot use `hostvars` themselves. These can.
_OWN_VARIABLES = """
{%- for name in slurmroll_names if name in hostvars[inventory_hostname] -%}
  {{ [name, query('vars', name) | first] | to_json ~ slurmroll_newline }}
{%- endfor -%}
"""


def read_inventory(
    path: Path, document: Document | None, *, may_gather: bool
) -> tuple[Inventory, Document | None]:
    """With the facts that its hosts have in `document`, and those gathered. Raises `Refused`."""
    facts, sources = read_facts(document), Sources(path)
    suspects = check_files(sources.texts)
    with TemporaryDirectory(prefix="slurmroll-") as scratch:
        ansible = Ansible(path, Path(scratch))
        ansible.set_defaults(role_defaults(sources))
        ansible.set_facts(dict(_fact_variables(facts)))
        try:
            evaluated, hosts = _evaluate(ansible, sources)
        except Refused as refused:
            raise Refused.because([*refused.findings, *suspects]) from None
        inventory = Inventory(name=str(path), evaluated=json.dumps(evaluated))
        if may_gather:
            facts |= gather(ansible, inventory, facts)
    return inventory, facts_document(facts, hosts) if document or facts else None


def _fact_variables(facts: Facts) -> Iterator[tuple[str, dict[str, Any]]]:
    for host, own in facts.items():
        # What a host says of itself must not be run as a template.
        plain = {name: value for name, value in own.items() if not _has_jinja(json.dumps(value))}
        if memory := plain.get("ansible_memtotal_mb"):
            plain["ansible_memory_mb"] = {"real": {"total": memory}}
        if is_host_name(f"{host}.json"):
            yield host, plain


def _has_jinja(text: str) -> bool:
    return "{{" in text or "{%" in text


def _evaluate(ansible: Ansible, sources: Sources) -> tuple[dict[str, Any], set[str]]:
    name = str(ansible.inventory)
    names = [PREFIX + field for field in Variables.model_fields]
    for_database = [variable for variable in names if "_slurmdbd_mysql_" in variable]
    vaults = [str(ansible.write(f"vault{n}", text)) for n, text in enumerate(sources.vaults())]
    wanted = {"control": [*(n for n in names if n not in for_database), *_TEMPLATES]}
    wanted["database"] = for_database
    uses_hostvars = sources.mention("hostvars")
    if uses_hostvars and (word := next(filter(sources.mention, _OF_THE_PLAY), None)):
        message = f"uses {word}, which only a playbook can tell beside hostvars; name a group"
        raise refusal(name, None, "play_variable", message)
    arguments = {
        "slurmroll_newline": "\n",
        "slurmroll_per_host": (*ROLES, *ADDRESS),
        "slurmroll_few": _FEW_HOSTS,
        "slurmroll_names": [] if uses_hostvars else wanted["control"],
        "slurmroll_database_names": [] if uses_hostvars else wanted["database"],
        "slurmroll_vaults": vaults,
    }
    found = _query(ansible, arguments, None)
    if len(found["group"]["all"]) > _FEW_HOSTS:
        found = _query(ansible, arguments, alike_hosts(ansible.export(), found["group"]))
    members = _members(name, found["host"])
    if not (control := _first_with("control", members)):
        message = (
            "is neither a directory with a slurm.conf nor an inventory whose openhpc_enable gives "
            "a host control and runtime; variables that a playbook sets belong in group_vars"
        )
        raise refusal(name, None, "no_controller", message)
    opened = [text for texts in found["vault"].values() for text in texts or ()]
    values = Values(name, sources, opened)
    variables = dict(_own(ansible, members, wanted)) if uses_hostvars else found["variable"]
    own_templates = {file: variables.pop(variable, None) for variable, file in _TEMPLATES.items()}
    checkout = Checkout.around(ansible.inventory)
    evaluated = {
        "variables": values.prepared(variables),
        "hosts": members,
        "groups": _groups(found["group"], variables),
        "addresses": dict(_addresses(found["host"], values)),
        "templates": {
            file: values.text(_from_template(ansible, control, template))
            for file, template in own_templates.items()
            if template not in (None, "", f"{file}.j2")
        },
        "places": dict(sorted(sources.places.items())),
        "commit": checkout.commit() if checkout else None,
    }
    return evaluated, set(found["host"])


def _query(
    ansible: Ansible, arguments: dict[str, Any], alike: dict[str, Likeness] | None
) -> dict[str, dict[str, Any]]:
    """Without `alike`, no host of a large inventory is evaluated."""
    skipped = None if alike is None else dict.fromkeys(alike)
    printed = ansible.evaluate("localhost", _QUERY, arguments | {"slurmroll_alike": skipped})
    found: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for line in printed.splitlines():
        kind, key, value = json.loads(line)
        found[kind][key] = found[kind].get(key, {}) | value if kind == "host" else value
    if alike:
        hosts, everyone = found["host"], found["group"]["all"]
        for host, like in alike.items():
            if (model := hosts.get(like.model)) is not None:
                hosts[host] = model | {k: v for k, v in like.address.items() if k in model}
        if not all(host in hosts for host in everyone):
            message = "changed while it was being read; try again"
            raise refusal(str(ansible.inventory), None, "ansible_failed", message)
        found["host"] = {host: hosts[host] for host in everyone}
    return found


def _own(
    ansible: Ansible, members: list[dict[str, Any]], wanted: dict[str, list[str]]
) -> Iterator[tuple[str, Any]]:
    """The variables that are wanted of each role's host, from one more run for that host."""
    by_host: defaultdict[str, list[str]] = defaultdict(list)
    for role, names in wanted.items():
        if host := _first_with(role, members):
            by_host[host] += names
    for host, names in by_host.items():
        arguments = {"slurmroll_names": names, "slurmroll_newline": "\n"}
        yield from map(json.loads, ansible.evaluate(host, _OWN_VARIABLES, arguments).splitlines())


def _first_with(role: str, members: list[dict[str, Any]]) -> str | None:
    return next((alike["names"][0] for alike in members if alike[role]), None)


def _members(inventory: str, hosts: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    alike = defaultdict(list)
    for host, own in hosts.items():
        if not isinstance(enable := own["openhpc_enable"], dict):
            message = f"openhpc_enable is not a mapping on {quote(host)}"
            raise refusal(inventory, None, "bad_value", message)
        enabled = own.get("openhpc_slurm_service_enabled", True)
        flags = {role: enable.get(role) for role in ("runtime", "control", "batch", "database")}
        flags |= {"enabled": enabled, "started": own.get("openhpc_slurm_service_started", enabled)}
        truths = {flag: _truth(inventory, host, flag, value) for flag, value in flags.items()}
        if truths.pop("runtime"):
            alike[tuple(truths.items())].append(host)
    return [{"names": names, **dict(flags)} for flags, names in alike.items()]


def _truth(inventory: str, host: str, flag: str, value: object) -> bool:
    word = str(value).strip().lower()
    if word in ("true", "yes", "on", "1"):
        return True
    if word in ("false", "no", "off", "0", "none", ""):
        return False
    message = f"{flag} is {quote(value)} on {quote(host)}, which is neither true nor false"
    raise refusal(inventory, None, "bad_value", message)


def _groups(groups: dict[str, list[str]], variables: dict[str, Any]) -> dict[str, list[str]]:
    """Those that an entry could mean: each has a prefix."""
    login = variables.get("openhpc_login_only_nodes")
    return {name: hosts for name, hosts in groups.items() if "_" in name or name == login}


def _addresses(
    hosts: dict[str, dict[str, Any]], values: Values
) -> Iterator[tuple[str, dict[str, Any]]]:
    for host, own in hosts.items():
        address = {part: own.get(f"ansible_{part}") for part in ("host", "port", "user")}
        address = {k: None if str(v).startswith(OMITTED) else v for k, v in address.items()}
        if address["host"] == host:
            del address["host"]
        if values.is_vaulted(str(address["user"])):
            del address["user"]
        if address := {part: value for part, value in address.items() if value}:
            yield host, address


def _from_template(ansible: Ansible, host: str, template: str) -> str:
    """A run of its own, since only there are the host's variables the template's."""
    query = "{{ lookup('template', slurmroll_template) }}"
    return ansible.evaluate(host, query, {"slurmroll_template": template})
