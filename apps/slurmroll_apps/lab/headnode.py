"""The files of a new lab: what ParallelCluster leaves on a head node when it creates one."""

import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import yaml

from slurmroll.cluster.accounting import with_password
from slurmroll.cluster.files import write_atomically
from slurmroll.revision import Inputs, Revision
from slurmroll.site.model import Site
from slurmroll_apps.lab.machine import PROGRAMS

Manager = Literal["supervisord", "systemd"]

HOSTNAME = "head"
DEFAULT_USER = "ec2-user"
ADDRESS = "198.18.0.1"  # reserved for test networks, and the lab has no route out
SUPERVISOR_SOCKET = "/run/lab/supervisord.sock"
CLOUD_REQUESTS = "/run/lab/cloud"
SLURMCTLD_PID_FILE = "/run/lab/slurmctld.pid"


def lab_site(root: Path, manager: Manager, clustermgtd: bool) -> Site:
    supervised = {"manager": "supervisord", "url": f"unix://{SUPERVISOR_SOCKET}"}
    return Site.model_validate(
        {
            "cluster": "lab",
            "state_dir": root / "state",
            "fstab": root / "fstab",
            "slurm": {"etc_dir": root / "slurm", "bin_dir": "/usr/bin", "sbin_dir": "/usr/sbin"},
            "services": {
                "slurmctld": supervised if manager == "supervisord" else {"manager": manager},
                "clustermgtd": supervised if clustermgtd else None,
                "munge": supervised,
            },
            "storage": {
                "exports": root / "exports",
                "export_networks": ["198.18.0.0/16"],
                "volume_dir": "/run/lab/volumes",
                "mdadm_conf": root / "mdadm.conf",
            },
            "munge": {"key_file": root / "munge/munge.key"},
            "parallelcluster": {
                "etc_dir": root / "parallelcluster",
                "shared_dir": root / "shared",
                "head_hostname": HOSTNAME,
                "head_ip": ADDRESS,
                "gpu_driver": False,
                "slurmdbd_user": "root",
                "fleet_status_command": [str(root / "bin/get-compute-fleet-status.sh")],
            },
        }
    )


def write_files(files: Mapping[Path, str], mode: int = 0o644) -> None:
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)


def write_head_node(root: Path, site: Site, revision: Revision, cgroup_plugin: str) -> None:
    for name in ("jobs", "log", "shared", "spool", site.heartbeat_file.parent):
        (root / name).mkdir(parents=True, exist_ok=True)
    for file in revision.files:
        write_files({Path(file.path): file.content}, file.mode)
    etc = site.slurm.etc_dir
    write_files(
        {
            site.slurm.conf: _slurm_conf(root),
            etc / "gres.conf": "include slurm_parallelcluster_gres.conf\n",
            etc / "cgroup.conf": (
                f"CgroupPlugin={cgroup_plugin}\ninclude slurm_parallelcluster_cgroup.conf\n"
            ),
            site.fstab: "",
            site.storage.exports: "",
            root / "supervisord.conf": _supervisord_conf(root, site),
        }
    )
    write_site_file(root, site)
    key = os.urandom(128)
    for path in (site.munge.key_file, site.parallelcluster.shared_dir / ".munge/.munge.key"):
        path.parent.mkdir(mode=0o700)
        write_atomically(path, key)
    scripts = {
        "resume": f'echo "resume $1" >{CLOUD_REQUESTS}',
        "suspend": f'echo "terminate $1" >{CLOUD_REQUESTS}',
        "get-compute-fleet-status.sh": f"exec cat {root}/fleet-status.json",
    }
    write_files({root / "bin" / k: f"#!/bin/sh\n{v}\n" for k, v in scripts.items()}, 0o755)


def write_site_file(root: Path, site: Site) -> None:
    text = yaml.safe_dump(site.model_dump(mode="json", exclude_unset=True))
    write_files({root / "site.yaml": text})


def prepare_accounting(site: Site, revision: Revision, password: str) -> None:
    with (site.parallelcluster.etc_dir / "cfnconfig").open("a") as cfnconfig:
        cfnconfig.write(f"cfn_cluster_user={DEFAULT_USER}\n")
    if revision.database:
        holder = Path(revision.database.password_file)
        holder.write_text(with_password(holder.read_text(), password))


def leave_inputs(site: Site, inputs: Inputs) -> None:
    """As ParallelCluster does, so that a first update knows how the nodes were made."""
    documents = {
        "cluster-config.yaml": inputs.config,
        "instance-types-data.json": inputs.instance_types,
    }
    shared = site.parallelcluster.shared_dir
    write_files({shared / name: document.text for name, document in documents.items() if document})


def _slurm_conf(root: Path) -> str:
    return f"""\
ClusterName=lab
SlurmUser=root
AuthType=auth/munge
StateSaveLocation={root}/spool
SlurmctldPidFile={SLURMCTLD_PID_FILE}
SlurmctldLogFile={root}/log/slurmctld.log
SlurmdSpoolDir=/run/lab/nodes/%n
SlurmdPidFile=/run/lab/nodes/%n/slurmd.pid
SlurmdLogFile={root}/log/slurmd-%n.log
MailProg=/bin/true

# Nodes of any size share this machine, and none of its cgroups.
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none

SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
GresTypes=gpu
EnforcePartLimits=ALL
ReturnToService=1

SlurmctldParameters=idle_on_node_suspend,power_save_min_interval=1,power_save_interval=1
PrivateData=cloud
TreeWidth=65533
ResumeProgram={root}/bin/resume
SuspendProgram={root}/bin/suspend
ResumeFailProgram={root}/bin/suspend
SuspendTimeout=1
ResumeRate=0
SuspendRate=0

include slurm_parallelcluster.conf
include pcluster/custom_slurm_settings_include_file_slurm.conf
"""


def _supervisord_conf(root: Path, site: Site) -> str:
    python = f"{shlex.quote(sys.executable)} -I -S"
    scripts = shlex.quote(str(PROGRAMS))
    mapping = site.slurm.etc_dir / "pcluster/parallelcluster_partition_nodelist_mapping.json"
    programs = {
        "munge": f"munged --foreground --force --key-file={site.munge.key_file}"
        " --seed-file=/run/munge/seed --pid-file=/run/munge/pid",
        "cloud": f"{python} {scripts}/cloud.py",
        "mariadb": f"mariadbd --defaults-file={root}/mariadb.cnf",
        "external-slurmdbd": f"env SLURM_CONF={root}/external/slurm.conf slurmdbd -D",
    }
    if site.services.slurmctld.manager == "supervisord":
        programs["slurmctld"] = "slurmctld -D"
        programs["slurmdbd"] = "slurmdbd -D"
    if site.services.clustermgtd:
        files = f"{mapping} {site.heartbeat_file} {root}/fleet-status.json"
        programs["clustermgtd"] = f"{python} {scripts}/clustermgtd.py {files}"
    sections = (
        f"""
[program:{name}]
command={command}
autostart=false
autorestart={name in ("cloud", "clustermgtd")}
startsecs=0
redirect_stderr=true
stdout_logfile={root}/log/{name}.out
"""
        for name, command in programs.items()
    )
    return f"""\
[supervisord]
nodaemon=true
silent=true
user=root
logfile={root}/log/supervisord.log
pidfile=/run/lab/supervisord.pid
childlogdir={root}/log

[unix_http_server]
file={SUPERVISOR_SOCKET}

[supervisorctl]
serverurl=unix://{SUPERVISOR_SOCKET}

[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
{"".join(sections)}"""
