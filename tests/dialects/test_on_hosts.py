"""The command line on the controller of a lab of separate hosts, with nothing set up for it."""

import json
import sys

import pytest

from tests.cli.running import json_of, slurmroll
from tests.dialects.directories import write
from tests.dialects.inventories import HOSTS, NODEGROUPS, inventory
from tests.support.hosts import Layout, running_hosts

pytestmark = pytest.mark.long

NVIDIA_SMI = "#!/bin/sh\necho NVIDIA H200 NVL\necho NVIDIA H200 NVL\n"
READ_FACTS = (
    "import sys; from slurmroll.configs import read_files;"
    "print(read_files({'config': sys.argv[1]}, lambda: None)['facts'].text)"
)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_hosts(tmp_path_factory, ["n1", "n2", "n3"]) as lab:
        yield lab


def test_facts_and_gpus_are_gathered_over_ssh_past_a_host_that_is_down(lab):
    tools = write(lab.directory / "tools", {"nvidia-smi": NVIDIA_SMI})
    (tools / "nvidia-smi").chmod(0o755)
    lab["n1"].run("mount", "--no-mtab", "--bind", tools, "/usr/local/bin")
    lab["n3"].stop()
    variables = f"{NODEGROUPS}openhpc_gres_autodetect: nvml\n"
    variables += f"ansible_python_interpreter: {sys.executable}\n"
    variables += "ansible_remote_tmp: /run/ansible\nansible_ssh_timeout: 5\n"
    path = inventory(lab.directory / "inventory", variables, {"hosts": HOSTS.replace("4]", "3]")})

    facts = json.loads(lab.run(sys.executable, "-c", READ_FACTS, path, timeout=200))

    gpus = {host: own["ohpc_node_gpu_gres"] for host, own in facts.items()}
    assert gpus == {"n1": "gpu:H200:2", "n2": ""}
    assert facts["n2"]["ansible_hostname"] == "n2" and facts["n2"]["ansible_memtotal_mb"] > 0


def test_a_copy_of_the_controllers_own_directory_is_validated_and_planned(lab):
    own = Layout(lab, {"batch": ["n1", "n2"]}).write_directory(lab.directory / "own")["config"]
    start = f"""
        cp {own}/* /etc/slurm && chmod g-w /etc
        install -d -o slurm /var/spool/slurmctld
        systemctl start munge && systemctl start slurmctld
    """
    lab.run("sh", "-ec", start)
    lab.wait_until("slurmctld", lambda: "UP" in lab.run("sh", "-c", "scontrol ping; true"))
    copy, before = lab.directory / "etc-slurm", lab.run("cat", "/etc/slurm/slurm.conf")
    lab.run("cp", "-r", "/etc/slurm", copy)
    (copy / "slurm.conf").write_text(f"{before}KillWait=45\n")

    assert json_of(slurmroll("validate", copy, "--json", wrap=lab.wrap))["valid"]
    planned = slurmroll("plan", copy, "--local", wrap=lab.wrap)

    assert planned.returncode == 0, planned.stdout + planned.stderr
    assert "+KillWait=45" in planned.stdout and "rehearsal: passed" in planned.stdout
    assert lab.run("cat", "/etc/slurm/slurm.conf") == before
