"""Updates that must not go through, on the lab of separate hosts."""

import pytest

from tests.hosts.administrator import administrator_of
from tests.support.lab import eventually

pytestmark = pytest.mark.long

NODES = ["n1", "n2", "n3"]


@pytest.mark.parametrize("distribution", ["ssh", "shared", "configless"])
def test_a_change_that_breaks_slurmd_goes_no_further_than_one_idle_node(make_hosts, distribution):
    lab = make_hosts(NODES, distribution)
    with administrator_of(lab, "directory", NODES) as admin:
        job, before = admin.deploy(), admin.daemons()
        (plugin,) = lab.run("sh", "-c", "ls /usr/lib/*/slurm-wlm/task_affinity.so").split()
        for node in NODES:  # only the head node has it, so the rehearsal passes
            lab[node].run("mount", "--bind", "/dev/null", plugin)
        admin.layout.settings["TaskPlugin"] = "task/affinity"

        status = admin.submit().wait(150)

        assert (status.state, status.outcome) == ("failed", "restored"), status.error
        assert "n2" in status.error.message and "task/affinity" in status.error.output
        assert admin.restarted_since(before) - {("slurmctld", "head")} == {("slurmd", "n2")}
        assert admin.runs_jobs("n2") and admin.runs_jobs("n3")
        admin.check(job)


def test_a_host_with_another_host_key_stops_the_update_before_it_acts(make_hosts):
    lab = make_hosts(NODES)
    with administrator_of(lab, "directory", NODES) as admin:
        lab["n3"].run("cp", lab.directory / "keys/n2", "/etc/ssh/host_key")
        lab["n3"].stop()
        lab["n3"].start()
        key = admin.key_on("n3")

        status = admin.submit().wait(60)

        assert (status.state, status.error.code) == ("refused", "host_unreachable")
        assert "n3" in status.error.message and "host key" in status.error.message
        assert admin.key_on("n3") == key and not admin.daemons()
        assert not any(list(lab[host].inside("/etc/slurm").iterdir()) for host in admin.hosts())


def test_a_wrong_database_password_is_undone(make_hosts):
    lab = make_hosts(NODES)
    with administrator_of(
        lab, "directory", NODES, timing={"slurmdbd_start": 5, "command": 20}
    ) as admin:
        job, before = admin.deploy(), admin.daemons()
        lab.database.start()
        lab.database.password, admin.layout.accounting = "not-the-password", True

        status = admin.submit().wait(150)

        assert (status.state, status.outcome) == ("failed", "restored"), status.error
        assert "not-the-password" not in status.model_dump_json()
        assert admin.daemons().keys() == before.keys()
        assert not lab.inside("/etc/slurm/slurmdbd.conf").exists()
        admin.check(job)


def test_nothing_changes_while_the_backup_is_in_control(make_hosts):
    lab = make_hosts(["backup", *NODES])
    backup_log = lab.directory / "log/backup/slurmctld.out"
    with administrator_of(lab, "directory", NODES) as admin:
        admin.deploy()
        lab.run("scontrol", "takeover")
        eventually(lambda: ("slurmctld", "head") not in admin.daemons(), 60)
        eventually(lambda: "primary controller" in backup_log.read_text(), 60)
        before = admin.daemons(), admin.slurm_conf_on("head")
        admin.layout.settings["MinJobAge"] = 77

        status = admin.submit().wait(150)

        assert (status.state, status.error.code) == ("refused", "backup_in_control")
        assert (admin.daemons(), admin.slurm_conf_on("head")) == before
