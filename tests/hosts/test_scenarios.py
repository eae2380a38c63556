"""What happens to a cluster of separate hosts in its life, while a job runs on n1.

The tests of one kind of cluster share it, in any order: each has its own node or setting.
"""

import pytest

from slurmroll_apps.lab.requirements import FOR_ACCOUNTING
from tests.hosts.administrator import administrator_of
from tests.lab import looking
from tests.support.hosts import running_hosts
from tests.support.invariants import everything_in
from tests.support.lab import eventually, require_lab

pytestmark = pytest.mark.long

KINDS = [
    *(
        f"{form}-{distribution}"
        for form in ("directory", "inventory")
        for distribution in ("ssh", "shared", "configless")
    ),
    *("directory-ssh-backup", "inventory-configless-backup"),
]


@pytest.fixture(scope="module", params=KINDS)
def deployed(request, tmp_path_factory):
    require_lab(*FOR_ACCOUNTING)
    form, distribution, *backup = request.param.split("-")
    nodes = ["n1", "leaving", "flaky"]
    with (
        running_hosts(tmp_path_factory, [*backup, *nodes, "added", "g1"], distribution) as lab,
        administrator_of(lab, form, nodes, ssh={"connect_timeout": 4}) as admin,
    ):
        yield admin, admin.deploy()


@pytest.fixture
def admin(deployed):
    admin, job = deployed
    yield admin
    admin.check(job)


def of_nodes(daemons):
    return {(daemon, host) for daemon, host in daemons if daemon != "slurmctld"}


def test_the_first_deployment_runs_jobs_on_every_node(admin):
    assert all(admin.runs_jobs(node) for node in admin.layout.partitions["batch"][1:])


def test_a_node_is_added(admin):
    before = admin.daemons()
    admin.layout.partitions["batch"].append("added")

    admin.apply()

    assert admin.runs_jobs("added")
    assert not {key for key in admin.restarted_since(before) if key[0] == "munge"}


def test_a_gpu_partition_is_added(admin):
    admin.layout.partitions["gpu"] = ["g1"]

    admin.apply()

    assert admin.runs_jobs("g1", "--partition=gpu", "--gres=gpu:a100:1")
    assert "batch*" in admin.lab.run("sinfo", "-h", "-o", "%P").split()


def test_a_parameter_changes_with_no_restart(admin):
    before, logins = admin.daemons(), admin.logins()
    admin.layout.settings["MinJobAge"] = 77

    admin.apply()

    assert looking.setting(admin.lab, "MinJobAge") == "77 sec"
    assert admin.restarted_since(before) <= {("slurmctld", "backup")}
    needs_ssh = admin.lab.site.distribution == "ssh" or "backup" in admin.lab.others
    assert (admin.logins() > logins) == needs_ssh


def test_a_busy_node_is_removed_once_its_job_has_ended(admin):
    lab, release = admin.lab, admin.lab.directory / "jobs/release"
    script = f"until [ -e {release} ]; do sleep 0.1; done"
    job = lab.sbatch("--nodelist=leaving", script=script)
    eventually(lambda: lab.job_state(job) == "RUNNING")
    admin.layout.partitions["batch"].remove("leaving")

    assert admin.submit().wait(60).error.code == "jobs_would_be_killed"
    update = admin.submit(wait_for_jobs=True)
    eventually(lambda: update.status().state == "waiting")
    assert looking.runs_undisturbed(lab, job) and looking.fences(lab)
    release.touch()
    status = update.wait(120)

    assert (status.state, status.outcome) == ("succeeded", "applied"), status.error
    assert lab.job_state(job) == "COMPLETED"
    assert "slurmd" not in lab["leaving"].run("ps", "-eo", "comm").split()


def test_the_munge_key_is_rotated(admin):
    before = admin.daemons()
    admin.layout.munge_key = key = b"the-second-key-of-at-least-32-bytes"

    admin.apply()

    assert admin.key_on("flaky") == key and admin.runs_jobs("flaky")
    assert of_nodes(admin.restarted_since(before)) == {("munge", host) for host in admin.hosts()}
    assert key.decode() not in everything_in(admin.stack.raw_redis())


def test_accounting_is_turned_on(admin):
    lab = admin.lab
    lab.database.start()
    admin.layout.accounting = True

    admin.apply()

    assert lab.run("sacctmgr", "-nP", "show", "cluster", "format=cluster").split() == ["lab"]
    job = lab.sbatch("--nodelist=flaky", script="true")
    eventually(lambda: "COMPLETED" in lab.run("sacct", "-nP", f"--jobs={job}", "-o", "state"), 60)
    assert lab.run("stat", "-c", "%U %a", "/etc/slurm/slurmdbd.conf") == "slurm 600\n"
    assert lab.database.password not in everything_in(admin.stack.raw_redis())
    assert lab.database.password not in admin.stack.worker_log.read_text()
    if lab.site.distribution != "shared":
        assert not lab["n1"].inside("/etc/slurm/slurmdbd.conf").exists()


def test_a_host_that_is_down_is_fenced_until_it_has_caught_up(admin):
    lab = admin.lab
    lab["flaky"].stop()
    admin.layout.settings["KillWait"] = 41
    admin.layout.munge_key = key = b"a-key-that-one-host-has-not-seen-yet"

    try:
        status = admin.apply()
        assert looking.setting(lab, "KillWait") == "41 sec" and admin.key_on("n1") == key
        assert any(w.code == "host_behind" and "flaky" in w.message for w in status.warnings)
        assert "Nodes=flaky " in lab.run("scontrol", "show", "reservation")
    finally:
        lab["flaky"].start()
    eventually(lambda: not looking.fences(lab), 120)

    assert admin.key_on("flaky") == key and "KillWait=41" in admin.slurm_conf_on("flaky")
    assert admin.runs_jobs("flaky")


def test_an_unchanged_rerun_does_nothing(admin):
    def files():
        listing = ("find", "/etc/slurm", "/etc/munge", "-type", "f", "-printf", r"%p %i %C@\n")
        return {host: admin.lab[host].run(*listing) for host in admin.hosts()}

    def reloads():
        return (admin.lab.directory / "log/head/slurmctld.out").read_text().count("Reconfigur")

    before = admin.daemons(), files(), reloads()

    admin.apply("unchanged")

    assert (admin.daemons(), files(), reloads()) == before
