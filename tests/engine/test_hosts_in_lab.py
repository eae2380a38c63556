"""Changes that only a real slurmd shows to be bad, on a lab of separate hosts."""

import pytest

from tests.hosts.administrator import administrator_of
from tests.support.changes import ended
from tests.support.hosts import running_hosts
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
