"""The role's variables, and the evaluated inventory that carries them."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from slurmroll.dialects.openhpc.lines import check_writable
from slurmroll.dialects.plain.names import is_host_name
from slurmroll.frozen import Frozen
from slurmroll.revision import Address

PREFIX = "openhpc_"
OLD_FORM_ONLY = ("slurm_partitions", "slurm_configless", "munge_key")


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


def _host(name: str) -> str:
    if not is_host_name(name):
        raise ValueError("must be a host's name or address")
    return name


def _scalar(value: object) -> object:
    """YAML reads `NO` as a boolean, which Slurm must get back as a word."""
    if isinstance(value, bool):
        return "YES" if value else "NO"
    return str(value) if isinstance(value, int | float) else value


def joined(value: object) -> object:
    if isinstance(value, list) and not any(isinstance(item, list | dict | None) for item in value):
        return ",".join(str(_scalar(item)) for item in value)
    return _scalar(value)


def _writable(settings: dict[str, str]) -> dict[str, str]:
    for key, value in settings.items():
        check_writable(key, value)
    return settings


def _value(text: str) -> str:
    check_writable("the value", text)
    return text


def _off(value: object) -> object:
    return "off" if value is False else value


_ONE_LINE = _matching(r"[^\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]*\n?", "must be one line of text")
OneLine = Annotated[str, BeforeValidator(joined), _ONE_LINE, AfterValidator(str.strip)]
Text = Annotated[OneLine, AfterValidator(_value)]
Name = Annotated[
    str, BeforeValidator(_scalar), _matching(r"[\w.:+@-]+", "must be a name without spaces")
]
Host = Annotated[str, AfterValidator(_host)]
AbsolutePath = Annotated[Text, _matching(r"/.*", "must be an absolute path")]
Key = Annotated[str, _matching(r"[A-Za-z0-9_.]+", "must be one of Slurm's keys")]
Settings = Annotated[dict[Key, OneLine], AfterValidator(_writable)]
AutoDetect = Annotated[Name, BeforeValidator(_off)]
Multiplier = Annotated[float, Field(gt=0, le=1000)]


class Lenient(BaseModel):
    """The role passes over keys that it does not know, and other roles keep theirs there."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)


class Gres(Lenient):
    conf: Annotated[str, _matching(r"[\w.-]+:[\w.+-]+:\d+[KMGTPkmgtp]?", "must be name:type:count")]
    file: Text | None = None


class Group(Lenient):
    name: Name
    cluster_name: Name | None = None
    extra_nodes: tuple[Settings, ...] = ()
    ram_mb: Annotated[float, Field(ge=1, lt=2**53)] | None = None
    ram_multiplier: Multiplier | None = None
    gres: tuple[Gres, ...] = ()
    gres_autodetect: AutoDetect | None = None
    features: tuple[Name, ...] = ()
    node_params: Settings = Field(default_factory=dict)


class Entry(Group):
    """A partition or a nodegroup. Either may stand for the other."""

    groups: tuple[Group, ...] | None = None
    nodegroups: tuple[Name, ...] | None = None
    default: Text = "YES"
    maxtime: Text | None = None
    partition_params: Settings = Field(default_factory=dict)


class Variables(Frozen):
    """Without their prefix. None stands for a default that depends on others, or on the form."""

    model_config = ConfigDict(alias_generator=lambda name: PREFIX + name)

    cluster_name: Name
    slurm_control_host: Host | None = None
    slurm_control_host_address: Host | None = None
    slurm_configless: bool | None = None
    login_only_nodes: str = ""
    slurm_partitions: tuple[Entry, ...] | None = None
    nodegroups: tuple[Entry, ...] | None = None
    partitions: tuple[Entry, ...] | None = None
    job_maxtime: Text = "60-0"
    ram_multiplier: Multiplier = 0.95
    config: Settings | None = None
    extra_config: Settings = Field(default_factory=dict)
    default_config: Settings | None = None
    cgroup_config: Settings = Field(default_factory=dict)
    cgroup_default_config: Settings | None = None
    mpi_config: Settings = Field(default_factory=dict)
    gres_autodetect: AutoDetect = "off"
    # Each of these two is a token for the key's base64.
    munge_key: str = ""
    munge_key_b64: str = ""
    state_save_location: AbsolutePath | None = None
    slurm_conf_path: AbsolutePath | None = None
    slurm_accounting_storage_type: Text | None = None
    slurm_accounting_storage_host: Host | None = None
    slurm_accounting_storage_port: Text = "6819"
    slurm_accounting_storage_user: Text = "slurm"
    slurm_accounting_storage_pass: Text | None = None
    slurm_accounting_storage_backup_cmd: str = ""
    slurm_job_acct_gather_type: Text | None = None
    slurm_job_acct_gather_frequency: Text = "30"
    slurm_job_comp_type: Text = "jobcomp/none"
    slurm_job_comp_loc: Text = "/var/log/slurm_jobacct.log"
    slurmdbd_host: Host | None = None
    slurmdbd_port: Text | None = None
    slurmdbd_mysql_host: Text | None = None
    slurmdbd_mysql_database: Text = "slurm_acct_db"
    slurmdbd_mysql_username: Text = "slurm"
    slurmdbd_mysql_password: Text = ""


class Members(Frozen):
    """Hosts on which the role runs alike."""

    names: tuple[Host, ...]
    control: bool = False
    batch: bool = False
    database: bool = False
    enabled: bool = True
    started: bool = True


class Evaluated(Frozen):
    variables: dict[str, Any]
    hosts: tuple[Members, ...]
    groups: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    addresses: dict[Host, Address] = Field(default_factory=dict)
    # What a site's own templates gave.
    templates: dict[Literal["slurm.conf", "gres.conf", "cgroup.conf", "mpi.conf"], str] = Field(
        default_factory=dict
    )
    # The file, relative to the inventory, and the line that set a variable.
    places: dict[str, tuple[str, int]] = Field(default_factory=dict)
    commit: str | None = None
