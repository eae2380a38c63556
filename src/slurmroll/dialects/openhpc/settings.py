"""The settings of slurm.conf, cgroup.conf and slurmdbd.conf."""

from slurmroll.dialects.openhpc.lines import merged, value_of
from slurmroll.dialects.openhpc.source import Source

CONFIGLESS = "enable_configless"

_BOTH_FORMS = {
    "SlurmUser": "slurm",
    "SlurmctldTimeout": "300",
    "SchedulerType": "sched/backfill",
    "SelectType": "select/cons_tres",
    "SelectTypeParameters": "CR_Core",
    "PriorityWeightPartition": "1000",
    "PreemptType": "preempt/partition_prio",
    "PreemptMode": "SUSPEND,GANG",
    "SlurmctldSyslogDebug": "info",
    "SlurmdSyslogDebug": "info",
    "PropagateResourceLimitsExcept": "MEMLOCK",
    "Epilog": "/etc/slurm/slurm.epilog.clean",
    "ReturnToService": "2",
}
OLD_FORM = {
    "MpiDefault": "none",
    "ProctrackType": "proctrack/linuxproc",
    "SlurmctldPidFile": "/var/run/slurmctld.pid",
    "SlurmctldPort": "6817",
    "SlurmdPidFile": "/var/run/slurmd.pid",
    "SlurmdPort": "6818",
    "SlurmdSpoolDir": "/var/spool/slurm",
    "StateSaveLocation": "/var/spool/slurm",
    "SwitchType": "switch/none",
    "InactiveLimit": "0",
    "KillWait": "30",
    "MinJobAge": "300",
    "SlurmdTimeout": "300",
    "Waittime": "0",
    "PriorityType": "priority/multifactor",
    "AccountingStorageType": "accounting_storage/none",
    "JobAcctGatherType": "jobacct_gather/linux",
}
NEW_FORM = {
    "ProctrackType": "proctrack/cgroup",
    "RebootProgram": "/sbin/reboot",
    "TaskPlugin": "task/cgroup,task/affinity",
    "StateSaveLocation": "/var/spool/slurmctld",
    "JobAcctGatherType": "jobacct_gather/cgroup",
}
CGROUP = {f"Constrain{what}": "yes" for what in ("Cores", "Devices", "RAMSpace", "SwapSpace")}


def overrides(source: Source) -> dict[str, str]:
    given = source.variables
    if given.config is None and source.is_old:
        return given.extra_config
    return given.config or {}


def is_configless(source: Source) -> bool:
    if not source.is_old:
        return True
    listed = CONFIGLESS in (value_of(overrides(source), "SlurmctldParameters") or "").lower()
    return (
        listed if source.variables.slurm_configless is None else source.variables.slurm_configless
    )


def slurm_settings(source: Source, gres_types: str) -> dict[str, str]:
    given = source.variables
    base = _base(source, gres_types) if given.default_config is None else given.default_config
    settings = merged({"ClusterName": given.cluster_name}, base, overrides(source))
    if is_configless(source):
        listed = (value_of(settings, "SlurmctldParameters") or "").split(",")
        parameters = ",".join(dict.fromkeys(filter(None, [*listed, CONFIGLESS])))
        settings = merged(settings, {"SlurmctldParameters": parameters})
    return settings


def cgroup_settings(source: Source) -> dict[str, str]:
    given = source.variables
    base = CGROUP if given.cgroup_default_config is None else given.cgroup_default_config
    return merged(base, given.cgroup_config)


def slurmdbd_host(source: Source) -> str:
    return source.variables.slurmdbd_host or source.control_host


def slurmdbd_settings(source: Source) -> dict[str, str]:
    given = source.variables
    return {
        "AuthType": "auth/munge",
        "DbdHost": slurmdbd_host(source),
        "DbdAddr": slurmdbd_host(source),
        "DbdPort": given.slurmdbd_port or given.slurm_accounting_storage_port,
        "SlurmUser": "slurm",
        "DebugLevel": "4",
        "PidFile": "/var/run/slurmdbd.pid",
        "StorageType": "accounting_storage/mysql",
        "StorageHost": given.slurmdbd_mysql_host or source.control_host,
        "StorageUser": given.slurmdbd_mysql_username,
        "StoragePass": given.slurmdbd_mysql_password,
        "StorageLoc": given.slurmdbd_mysql_database,
    }


def _base(source: Source, gres_types: str) -> dict[str, str]:
    given = source.variables
    address = given.slurm_control_host_address
    from_variables = {
        "StateSaveLocation": given.state_save_location,
        "AccountingStorageHost": given.slurm_accounting_storage_host or slurmdbd_host(source),
        "AccountingStoragePass": given.slurm_accounting_storage_pass,
        "AccountingStoragePort": given.slurm_accounting_storage_port,
        "AccountingStorageType": given.slurm_accounting_storage_type,
        "AccountingStorageUser": given.slurm_accounting_storage_user,
        "JobCompLoc": given.slurm_job_comp_loc,
        "JobCompType": given.slurm_job_comp_type,
        "JobAcctGatherFrequency": given.slurm_job_acct_gather_frequency,
        "JobAcctGatherType": given.slurm_job_acct_gather_type,
        "GresTypes": None if source.is_old else gres_types,
    }
    return {
        "SlurmctldHost": f"{source.control_host}({address})" if address else source.control_host,
        **_BOTH_FORMS,
        **(OLD_FORM if source.is_old else NEW_FORM),
        **{key: value for key, value in from_variables.items() if value},
    }
