"""What an inventory asks of each host, by its role: folders, options and daemons."""

import json

import pytest

from slurmroll.cluster.interface import FileState
from slurmroll.planner.drift import drift_of
from slurmroll.revision import Inventory
from tests.dialects.inventories import FACTS, NODES
from tests.support.changes import ended

OPTIONS = "/etc/sysconfig/slurmd"
APPLIED = ("succeeded", "applied")


@pytest.fixture
def engine(make_plain):
    return make_plain("configless", None)


def submit(engine, started=True, **variables):
    variables = {
        "cluster_name": "lab",
        "nodegroups": [{"name": "batch"}],
        "state_save_location": str(engine.site.slurm.etc_dir / "state"),
        **variables,
    }
    state = {"enabled": started, "started": started}
    data = {
        "variables": {f"openhpc_{name}": value for name, value in variables.items()},
        "hosts": [
            {"names": ["head"], "control": True} | state,
            {"names": NODES, "batch": True} | state,
        ],
        "groups": {"lab_batch": NODES},
    }
    return engine.apply(Inventory(evaluated=json.dumps(data)), facts=FACTS)


def test_a_first_submission_gives_each_host_what_its_role_needs(engine):
    engine.hosts.edit("n1", OPTIONS, FileState("OTHER=1\nSLURMD_OPTIONS='-v'\n", None, None, 0o666))

    status = submit(engine, slurm_job_comp_type="jobcomp/filetxt")

    assert ended(status) == APPLIED, status.error
    options = engine.hosts.file("n1", OPTIONS)
    assert options.mode == 0o644 and options.content.startswith("OTHER=1\n")
    assert "-v" in options.content and "--conf-server head" in options.content
    assert engine.hosts.file("n2", "/var/log/slurm_jobacct.log") == FileState(
        "", "slurm", "slurm", 0o644
    )
    assert all(engine.hosts.daemon(node, "slurmd").enabled for node in NODES)
    assert engine.starts("slurmd", "n[1-4]") == [1] * 4 and not engine.starts("slurmd", "head")[0]
    assert engine.sim.slurm.ping() and not engine.fenced()


def test_a_revision_that_keeps_slurmctld_stopped_is_installed_and_not_live(engine):
    status = submit(engine, started=False)

    assert ended(status) == APPLIED and "not_live" in [w.code for w in status.warnings]
    assert status.live.slurmctld == "down" and engine.head.read(engine.conf)
    assert not any(engine.starts("slurmd")) and drift_of(engine.head).differences == ()
    assert ended(submit(engine, started=False)) == ("succeeded", "unchanged")

    assert ended(submit(engine)) == APPLIED
    assert engine.sim.slurm.ping() and all(engine.starts("slurmd"))


def test_a_running_cluster_is_stopped_and_started_again(engine):
    submit(engine)

    assert ended(status := submit(engine, started=False)) == APPLIED, status.error
    assert not engine.sim.slurm.ping() and not any(engine.starts("slurmd") + engine.starts("munge"))

    assert ended(status := submit(engine)) == APPLIED, status.error
    engine.run_for(60)
    assert all(engine.starts("slurmd")) and not engine.fenced()


@pytest.mark.parametrize(
    "variables",
    [
        {"state_save_location": "/etc/ssh"},
        {"slurm_job_comp_type": "jobcomp/filetxt", "slurm_job_comp_loc": "/etc/shadow"},
    ],
)
def test_no_request_takes_a_path_outside_the_allowed_roots(engine, variables):
    assert submit(engine, **variables).error.code == "outside_write_roots"
    assert not engine.calls()
