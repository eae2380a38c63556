"""Labs of separate hosts, and one description of a cluster in the forms that its users keep."""

import base64
import json
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import pytest
import yaml

from slurmroll_apps.lab import LabOfHosts
from slurmroll_apps.lab.hosts import BACKUP
from slurmroll_apps.lab.requirements import FOR_HOSTS
from tests.dialects.directories import write
from tests.support.lab import require_lab

# The hosts share this machine's processors, and have no cgroups.
_FOR_THE_LAB = {
    "SlurmdParameters": "config_overrides",
    "ProctrackType": "proctrack/linuxproc",
    "TaskPlugin": "task/none",
    "MpiDefault": "none",
    "MailProg": "/bin/true",
    "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
}
_FACTS = {
    "ansible_memory_mb": {"real": {"total": 1000}},
    "ansible_processor_count": 1,
    "ansible_processor_cores": 2,
    "ansible_processor_threads_per_core": 1,
}
_GPU_DEVICE = "/dev/null"
_DATABASE = "lab_accounts"


@contextmanager
def running_hosts(tmp_path_factory, others, distribution="ssh", **options):
    """For a fixture of any scope."""
    require_lab(*FOR_HOSTS)
    with LabOfHosts(tmp_path_factory.mktemp("hosts"), others, distribution, **options) as lab:
        yield lab


@pytest.fixture
def make_hosts(tmp_path_factory):
    with ExitStack() as labs:
        yield lambda *args, **options: labs.enter_context(
            running_hosts(tmp_path_factory, *args, **options)
        )


@dataclass
class Layout:
    """What the administrator of a `LabOfHosts` wants. The head node is the controller."""

    lab: LabOfHosts
    partitions: dict[str, list[str]]  # the first is the default; one named "gpu" has GPUs
    settings: dict[str, object] = field(default_factory=dict)
    munge_key: bytes | None = None
    accounting: bool = False

    @property
    def controllers(self):
        return [self.lab.name, *([BACKUP] if BACKUP in self.lab.others else [])]

    @property
    def nodes(self):
        return [node for nodes in self.partitions.values() for node in nodes]

    def write_directory(self, folder):
        """Returns the arguments of `Client.submit`."""
        is_configless = self.lab.site.distribution == "configless"
        settings = {
            "ClusterName": "lab",
            "SlurmUser": "slurm",
            "StateSaveLocation": "/var/spool/slurmctld",
            "SlurmdSpoolDir": "/var/lib/slurm/slurmd",
            "SlurmctldPidFile": "/run/slurm/slurmctld.pid",
            "SelectType": "select/cons_tres",
            "GresTypes": "gpu",
            "ReturnToService": 2,
            **_FOR_THE_LAB,
            **({"SlurmctldParameters": "enable_configless"} if is_configless else {}),
            **({"AccountingStorageType": "accounting_storage/slurmdbd"} if self.accounting else {}),
            **({"AccountingStorageHost": self.lab.name} if self.accounting else {}),
            **self.settings,
        }
        controllers = "".join(f"SlurmctldHost={name}\n" for name in self.controllers)
        files = {
            "slurm.conf": f"{controllers}{_lines(settings)}include nodes.conf\n",
            "nodes.conf": "".join(self._node_lines()),
            "cgroup.conf": _lines({"CgroupPlugin": self.lab.cgroup_plugin}),
        }
        if gpus := ",".join(self.partitions.get("gpu", ())):
            files["gres.conf"] = f"NodeName={gpus} Name=gpu Type=a100 File={_GPU_DEVICE}\n"
        if self.munge_key:
            files["munge.key"] = self.munge_key
        if self.accounting:
            files["slurmdbd.conf"] = _lines(self._slurmdbd_settings())
        return {"config": write(folder, files)}

    def write_inventory(self, folder):
        """Nodegroups are always configless, so the other distributions get the older form."""
        groups = {f"lab_{name}": nodes for name, nodes in self.partitions.items()}
        groups |= {"control": self.controllers, "compute": self.nodes}
        hosts = "".join(f"[{name}]\n" + "\n".join([*found, ""]) for name, found in groups.items())
        files = {
            "inventory/hosts": hosts,
            "inventory/group_vars/all.yml": yaml.safe_dump(self._variables()),
            "facts.json": json.dumps(dict.fromkeys(self.nodes, _FACTS)),
        }
        write(folder, files)
        return {"config": folder / "inventory", "facts": folder / "facts.json"}

    def _node_lines(self):
        for number, (name, nodes) in enumerate(self.partitions.items()):
            listed, gres = ",".join(nodes), " Gres=gpu:a100:1" * (name == "gpu")
            yield f"NodeName={listed} CPUs=2 RealMemory=950{gres}\n"
            yield f"PartitionName={name} Nodes={listed} Default={'NO' if number else 'YES'}\n"

    def _slurmdbd_settings(self):
        return {
            "DbdHost": self.lab.name,
            "SlurmUser": "slurm",
            "PidFile": "/run/slurm/slurmdbd.pid",
            "StorageType": "accounting_storage/mysql",
            "StorageHost": "database",
            "StorageUser": self.lab.database.USER,
            "StoragePass": self.lab.database.password,
            "StorageLoc": _DATABASE,
        }

    def _variables(self):
        config = {**_FOR_THE_LAB, "GresTypes": "gpu", "Epilog": "/bin/true", **self.settings}
        if len(self.controllers) > 1:
            config["SlurmctldHost"] = self.controllers
        variables = {
            "cluster_name": "lab",
            "slurm_control_host": "{{ groups['control'] | first }}",
            "enable": {
                "control": "{{ inventory_hostname in groups['control'] }}",
                "batch": "{{ inventory_hostname in groups['compute'] }}",
                "database": "{{ inventory_hostname == 'head' }}" if self.accounting else False,
                "runtime": True,
            },
            "state_save_location": "/var/spool/slurmctld",
            "slurm_job_acct_gather_type": "jobacct_gather/none",
            "config": config,
            "cgroup_default_config": {"CgroupPlugin": self.lab.cgroup_plugin},
            **self._groups(),
        }
        if self.munge_key and "nodegroups" in variables:
            variables["munge_key_b64"] = base64.b64encode(self.munge_key).decode()
        elif self.munge_key:
            variables["munge_key"] = self.munge_key.decode()
        if self.accounting:
            variables |= {
                "slurm_accounting_storage_type": "accounting_storage/slurmdbd",
                "slurmdbd_mysql_host": "database",
                "slurmdbd_mysql_database": _DATABASE,
                "slurmdbd_mysql_username": self.lab.database.USER,
                "slurmdbd_mysql_password": self.lab.database.password,
            }
        return {f"openhpc_{name}": value for name, value in variables.items()}

    def _groups(self):
        gres = {"gres": [{"conf": "gpu:a100:1", "file": _GPU_DEVICE}]}
        groups = [{"name": name, **(gres if name == "gpu" else {})} for name in self.partitions]
        defaults = [{"default": "NO" if number else "YES"} for number in range(len(groups))]
        pairs = list(zip(groups, defaults, strict=True))
        if self.lab.site.distribution != "configless":
            return {"slurm_partitions": [group | default for group, default in pairs]}
        partitions = [{"name": group["name"]} | default for group, default in pairs]
        return {"nodegroups": groups, "partitions": partitions}


def _lines(settings):
    return "".join(f"{key}={value}\n" for key, value in settings.items())
