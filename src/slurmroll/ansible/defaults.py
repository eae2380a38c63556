"""The role's defaults, for an inventory's own expressions."""

from typing import Any

from slurmroll.ansible.sources import Sources
from slurmroll.ansible.values import OMITTED
from slurmroll.dialects.openhpc.schema import OLD_FORM_ONLY, PREFIX, Variables
from slurmroll.dialects.openhpc.settings import CGROUP, NEW_FORM, OLD_FORM

_CONTROL_HOST = "{{ openhpc_slurm_control_host | default(none) }}"
_IS_OLD = "openhpc_nodegroups is undefined and openhpc_partitions is undefined and ({})".format(
    " or ".join(f"{PREFIX}{name} | default('') not in ('', none)" for name in OLD_FORM_ONLY)
)


def _by_form(key: str) -> str:
    return f"{{{{ {OLD_FORM[key]!r} if {_IS_OLD} else {NEW_FORM[key]!r} }}}}"


_ALWAYS = {
    "slurm_service_enabled": True,
    "slurmdbd_host": _CONTROL_HOST,
    "slurmdbd_mysql_host": _CONTROL_HOST,
    "slurmdbd_port": "{{ openhpc_slurm_accounting_storage_port }}",
}
# These come back as if the site had set them, which matters to the site file's `etc_dir`.
_IF_NAMED = {
    "slurm_service_started": "{{ openhpc_slurm_service_enabled }}",
    "slurm_accounting_storage_host": "{{ openhpc_slurmdbd_host }}",
    "slurm_conf_path": "/etc/slurm/slurm.conf",
    "state_save_location": _by_form("StateSaveLocation"),
    "slurm_job_acct_gather_type": _by_form("JobAcctGatherType"),
    "login_only_nodes": "",
    "extra_config": {},
    "cgroup_config": {},
    "cgroup_default_config": CGROUP,
    "mpi_config": {},
}


def role_defaults(sources: Sources) -> dict[str, Any]:
    fields = {name: info.default for name, info in Variables.model_fields.items() if info.default}
    constant = {name: value for name, value in fields.items() if isinstance(value, str | float)}
    named = {name: value for name, value in _IF_NAMED.items() if sources.mention(PREFIX + name)}
    defaults = {PREFIX + name: value for name, value in (constant | _ALWAYS | named).items()}
    # From ansible-core 2.19, the real one cannot be written as JSON.
    return defaults | {"omit": OMITTED}
