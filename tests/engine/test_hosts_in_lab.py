"""Changes that only a real slurmd shows to be bad, on a lab of separate hosts."""

import pytest

from tests.hosts.administrator import administrator_of
from tests.lab import looking
from tests.support.changes import ended
from tests.support.hosts import make_hosts, running_hosts  # noqa: F401
from tests.support.lab import eventually

pytestmark = pytest.mark.long

NODES = ["n1", "n2", "n3"]
ALIKE = "NodeName=n1,n2,n3 CPUs=2 RealMemory=950"
BAD_CHANGES = {
    "memory": ("nodes.conf", "RealMemory=950", "RealMemory=950000000", "Low RealMemory"),
    "cpus": (
        "nodes.conf",
        ALIKE,
        "NodeName=n1 CPUs=2 RealMemory=950\nNodeName=n2,n3 CPUs=4096 RealMemory=950",
        "Low CPUs",
    ),
    "plugin": ("plugstack.conf", "", "required /usr/lib/missing.so\n", "on n2, slurmd"),
}


@pytest.fixture(scope="module", params=["ssh", "shared", "configless"])
def deployed(request, tmp_path_factory):
    with (
        running_hosts(tmp_path_factory, NODES, request.param) as lab,
        administrator_of(lab, "directory", NODES) as admin,
    ):
        admin.layout.settings["SlurmdParameters"] = "shutdown_on_reboot"  # no config_overrides
        yield admin, admin.deploy()


@pytest.mark.parametrize("change", BAD_CHANGES)
def test_a_change_that_breaks_nodes_is_undone_and_they_run_jobs_again(deployed, change):
    admin, job = deployed
    name, old, new, cause = BAD_CHANGES[change]
    folder = admin.written()["config"]
    (folder / name).touch()
    (folder / name).write_text((folder / name).read_text().replace(old, new))

    status = admin.stack.submit(folder).wait(120)

    assert ended(status) == ("failed", "restored") and cause in status.error.message, status.error
    eventually(lambda: admin.runs_jobs("n2") and admin.runs_jobs("n3"))
    admin.check(job)


def test_a_new_munge_key_goes_back_with_the_rest(deployed):
    admin, job = deployed
    folder, key = admin.written()["config"], admin.key_on("n1")
    (folder / "munge.key").write_text("a key that the cluster holds only for a moment")
    (folder / "plugstack.conf").write_text(BAD_CHANGES["plugin"][2])

    status = admin.stack.submit(folder).wait(120)

    assert ended(status) == ("failed", "restored") and status.step("munge-key").state == "undone"
    assert admin.key_on("n3") == key and admin.runs_jobs("n2") and admin.runs_jobs("n3")
    admin.check(job)


def test_an_include_that_only_the_head_node_has_is_refused(deployed):
    admin, job = deployed
    admin.lab.inside("/etc/site.conf").write_text("KillWait=44\n")
    folder = admin.written()["config"]
    with (folder / "slurm.conf").open("a") as file:
        file.write("include /etc/site.conf\n")

    assert admin.stack.submit(folder).wait(120).error.code == "missing_on_nodes"
    admin.check(job)


@pytest.mark.parametrize("slurm", [None, "24.11"])
def test_a_node_is_back_in_service_once_slurmctld_accepts_it(make_hosts, slurm):  # noqa: F811
    lab = make_hosts(["n1", "g1", "g2"], slurm=slurm)
    with administrator_of(lab, "directory", ["n1"], ssh={"connect_timeout": 3}) as admin:
        admin.layout.settings["SlurmdParameters"] = "shutdown_on_reboot"
        admin.deploy()

        def apply(memory, devices):
            folder = admin.written()["config"]
            with (folder / "nodes.conf").open("a") as file:
                file.write(f"NodeName=g[1-2] CPUs=2 RealMemory={memory} Gres=gpu:{len(devices)}\n")
                file.write("PartitionName=gpu Nodes=g[1-2]\n")
            (folder / "gres.conf").write_text(
                "".join(f"NodeName=g[1-2] Name=gpu File=/dev/{name}\n" for name in devices)
            )
            status = admin.stack.submit(folder).wait(120)
            assert ended(status) == ("succeeded", "applied"), status.error
            return {found.code: found.message for found in status.warnings}

        assert "g[1-2]: Low RealMemory" in apply(950000000, ["null"])["node_rejected"]
        advice = apply(950, ["null"])["node_stays_drained"].partition("run: ")[2]
        eventually(lambda: not any("invalid_reg" in lab.node_flags(n) for n in ("g1", "g2")))
        lab.run(*advice.split())
        assert admin.runs_jobs("g1", "--partition=gpu")

        # They boot with the old gres.conf, and register with too few.
        lab.run("scontrol", "update", "nodename=g2", "state=drain", "reason=fan")
        for node in ("g1", "g2"):
            lab[node].stop()
        apply(950, ["null", "zero"])
        admin.stack.client.pause("lab")
        for node in ("g1", "g2"):
            lab[node].start()
        eventually(lambda: all("invalid_reg" in lab.node_flags(node) for node in ("g1", "g2")))
        admin.stack.client.resume("lab")
        eventually(lambda: not looking.fences(lab), 120)

        assert admin.runs_jobs("g1", "--partition=gpu", "--gres=gpu:2")
        assert "drain" in lab.node_flags("g2")


def test_a_renamed_node_keeps_its_slurmd(deployed):
    admin, job = deployed
    folder = admin.written()["config"]
    renamed = "NodeName=n1,n2 CPUs=2 RealMemory=950\nNodeName=big NodeHostname=n3 CPUs=2"
    text = (folder / "nodes.conf").read_text().replace(ALIKE, renamed)
    (folder / "nodes.conf").write_text(text.replace("n1,n2,n3", "n1,n2,big"))

    status = admin.stack.submit(folder).wait(120)

    assert ended(status) == ("succeeded", "applied"), status.error
    assert admin.lab.run("srun", "--immediate=30", "--nodelist=big", "hostname") == "n3\n"
    assert "=enabled" in admin.lab["n3"].run(
        "systemctl", "show", "--property=UnitFileState", "slurmd"
    )
    admin.apply()
    admin.check(job)
