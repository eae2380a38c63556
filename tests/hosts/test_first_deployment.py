"""From hosts that have only their packages to a cluster that runs jobs."""

import stat
import sys
from pathlib import Path

import pytest

from slurmroll_apps.lab.console import SYSTEM_PATH
from tests.hosts.administrator import KEY_FILE, administrator_of
from tests.lab import looking
from tests.support.stack import COMMAND


def test_a_directory_brings_a_cluster_up_and_then_changes_it(make_hosts):
    lab = make_hosts(["n1", "n2"])
    with administrator_of(lab, "directory", ["n1", "n2"]) as admin:
        job = admin.deploy()
        daemons = admin.daemons()
        assert daemons.keys() == {
            *(("munge", host) for host in ("head", "n1", "n2")),
            *(("slurmctld", "head"), ("slurmd", "n1"), ("slurmd", "n2")),
        }
        key = lab["n2"].inside(KEY_FILE)
        assert (key.owner(), stat.S_IMODE(key.stat().st_mode) & 0o077) == ("munge", 0)

        admin.layout.settings["MinJobAge"] = 77
        admin.apply()

        assert looking.setting(lab, "MinJobAge") == "77 sec"
        assert admin.daemons() == daemons
        admin.check(job)
        admin.apply("unchanged")


@pytest.mark.long
def test_a_cluster_that_was_set_up_by_hand_is_adopted_as_it_runs(make_hosts):
    lab = make_hosts(["n1", "n2"])
    with administrator_of(lab, "directory", ["n1", "n2"]) as admin:
        folder = admin.written()["config"]
        for host in admin.hosts():
            lab[host].inside(KEY_FILE).write_bytes(admin.key_on("head"))
            lab[host].run("cp", *folder.iterdir(), "/etc/slurm")
            for daemon in ("munge", "slurmctld" if host == "head" else "slurmd"):
                lab[host].run("systemctl", "start", daemon)
        job, daemons = admin.start_job("n1"), admin.daemons()
        admin.layout.settings["MinJobAge"] = 77

        admin.apply()

        assert admin.daemons() == daemons
        admin.check(job)


@pytest.mark.long
def test_an_inventory_is_submitted_with_facts_that_ansible_gathers(make_hosts):
    lab = make_hosts(["n1", "n2"], "configless")
    with administrator_of(lab, "inventory", ["n1", "n2"]) as admin:
        inventory = admin.written()["config"]
        submit = ("submit", inventory, "--cluster", "lab", "--wait", "--redis", admin.stack.url)

        lab.run(
            "env",
            f"PATH={Path(sys.executable).parent}:{SYSTEM_PATH}",
            *COMMAND,
            *submit,
            timeout=200,
        )

        memory = int(lab["n1"].run("free", "-m").split()[7])
        assert f"RealMemory={int(memory * 0.95)} " in lab.run("scontrol", "show", "node", "n2")
        admin.check(admin.start_job("n1"))


@pytest.mark.long
def test_an_inventory_installs_a_cluster_that_stays_stopped_until_it_says_otherwise(make_hosts):
    lab = make_hosts(["n1", "n2"], "configless")
    with administrator_of(lab, "inventory", ["n1", "n2"]) as admin:
        arguments = admin.written()
        with (arguments["config"] / "group_vars/all.yml").open("a") as variables:
            variables.write("openhpc_slurm_service_started: false\n")

        status = admin.stack.apply(**arguments)

        assert (status.state, status.live.slurmctld) == ("succeeded", "down"), status.error
        assert not {daemon for daemon, _ in admin.daemons()} - {"munge"}
        assert admin.key_on("n2") == admin.key_on("head")
        admin.check(admin.deploy())
