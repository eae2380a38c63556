"""Inventories for the OpenHPC role, on disk and as they are once evaluated."""

import json
import subprocess
import sys
from pathlib import Path

from slurmroll import dialects
from slurmroll.configs import read_files
from slurmroll.revision import Document, Inventory
from slurmroll.site.model import Site
from slurmroll.slurm import conf
from tests.dialects.directories import ETC, opened, write

HOSTS = "[control]\nhead\n\n[lab_batch]\nn[1:4]\n\n[compute:children]\nlab_batch\n"
VARIABLES = """\
openhpc_cluster_name: lab
openhpc_slurm_control_host: "{{ groups['control'] | first }}"
openhpc_enable:
  control: "{{ inventory_hostname in groups['control'] }}"
  batch: "{{ inventory_hostname in groups['compute'] }}"
  database: "{{ inventory_hostname in groups['dbd'] | default([]) }}"
  runtime: true
"""
NODEGROUPS = "openhpc_nodegroups:\n  - name: batch\n"
NODES = ["n1", "n2", "n3", "n4"]
SITE = Site(cluster="lab")


def machine(memory=8000, sockets=1, cores=4, threads=1, **others):
    return {
        "ansible_memory_mb": {"real": {"total": memory}},
        "ansible_processor_count": sockets,
        "ansible_processor_cores": cores,
        "ansible_processor_threads_per_core": threads,
        **others,
    }


def facts_of(machines):
    return Document(name="facts.json", text=json.dumps(machines))


FACTS = facts_of({name: machine() for name in NODES})


def inventory(folder, variables=NODEGROUPS, files=()):
    usual = {"hosts": HOSTS, "group_vars/all/openhpc.yml": VARIABLES + variables}
    return write(folder, usual | dict(files))


def read(path, facts=FACTS):
    """Through Ansible, which takes about a second."""
    return dialects.inputs_from(**read_files({"config": path, "facts": facts}))


def evaluated(*, groups=(), hosts=None, facts=FACTS, **variables):
    """Without Ansible. The variables have no prefix."""
    groups = {"lab_batch": NODES} | dict(groups)
    if "slurm_partitions" not in variables:
        variables.setdefault("nodegroups", [{"name": "batch"}])
    data = {
        "variables": {f"openhpc_{k}": v for k, v in ({"cluster_name": "lab"} | variables).items()},
        "hosts": hosts or [{"names": ["head"], "control": True}, {"names": NODES, "batch": True}],
        "groups": groups,
    }
    return dialects.inputs_from(Inventory(evaluated=json.dumps(data)), facts=facts)


def texts(inputs):
    files = opened(dialects.render(inputs, SITE))
    return {path.removeprefix(f"{ETC}/"): file.content for path, file in files.items()}


def slurm_conf(inputs):
    return conf.load("slurm.conf", texts(inputs).get)


def vaulted(text, password_file):
    command = [Path(sys.executable).with_name("ansible-vault"), "encrypt", "--output", "-"]
    command += ["--vault-password-file", password_file]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
