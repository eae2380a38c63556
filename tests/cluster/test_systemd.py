import os
import signal
from pathlib import Path

import pytest

from slurmroll.errors import Fault, PassingFault
from slurmroll.site.model import Services, ServiceSettings
from slurmroll_apps.lab.systemd import new_cgroup
from tests.support.lab import appended, cluster_in, custom_settings_file, eventually, running_lab

pytestmark = pytest.mark.long


@pytest.fixture(params=["22.05", "24.11"])
def lab(request, tmp_path_factory):
    with running_lab(tmp_path_factory, manager="systemd", slurm=request.param) as lab:
        yield lab


def service_for(lab, unit):
    services = Services(slurmctld=ServiceSettings(manager="systemd", name=unit))
    return cluster_in(lab, lab.site.model_copy(update={"services": services})).slurmctld


def test_the_start_limit_does_not_strand_slurmctld(lab):
    cluster = cluster_in(lab)
    job_id = lab.sbatch()
    eventually(lambda: lab.job_state(job_id) == "RUNNING")
    # Longer than the packaged 10 s, so that a slow machine reaches the limit too.
    lab.add_units({"slurmctld.service.d/limit.conf": "[Unit]\nStartLimitIntervalSec=600\n"})
    with pytest.raises(Fault):
        for _ in range(7):
            lab.run("systemctl", "restart", "slurmctld")
            eventually(cluster.slurm.ping)
    assert "start-limit-hit" in lab.run("systemctl", "show", "-p", "Result", "slurmctld")
    assert cluster.slurmctld.status().state == "failed"

    instances = set()
    for _ in range(8):
        cluster.slurmctld.stop()
        cluster.slurmctld.start()
        eventually(cluster.slurm.ping)
        instances.add(cluster.slurmctld.status().instance)

    assert len(instances) == 8
    assert lab.job_state(job_id) == "RUNNING"


def test_a_stop_a_crash_and_a_bad_start_are_told_apart(lab):
    cluster = cluster_in(lab)
    service = cluster.slurmctld
    os.kill(lab.slurmctld_pid(), signal.SIGKILL)
    eventually(lambda: service.status().state == "failed")

    with appended(custom_settings_file(lab.site), "PartitionName=z Nodes=nowhere"):
        service.start()
        eventually(lambda: "Invalid node names in partition z" in service.recent_output())
        eventually(lambda: service.status().state == "failed")

    service.start()
    assert service.status().state == "running"
    eventually(cluster.slurm.ping)
    service.stop()
    assert service.status().state == "stopped"


def test_a_unit_waiting_to_be_restarted_has_failed_and_starts_at_once(lab):
    flag = lab.directory / "healthy"
    unit = f"[Service]\nRestart=always\nRestartSec=600\nExecStart=sh -c 'ls {flag} && sleep 600'\n"
    lab.add_units({"flaky.service": unit})
    service = service_for(lab, "flaky")
    service.start()
    eventually(lambda: "auto-restart" in lab.run("systemctl", "show", "-p", "SubState", "flaky"))
    assert service.status().state == "failed"

    flag.touch()
    service.start()

    eventually(lambda: service.status().state == "running", seconds=5)


def test_an_unknown_unit_is_a_lasting_fault(lab):
    service = service_for(lab, "nope")

    for call in (service.status, service.start):
        with pytest.raises(Fault) as raised:
            call()
        assert not isinstance(raised.value, PassingFault)


def test_the_labs_cgroup_is_removed(lab):
    membership = Path(f"/proc/{lab.slurmctld_pid()}/cgroup").read_text()
    (name,) = {part for part in membership.split("/") if part.startswith("slurmroll-lab-")}
    cgroup = new_cgroup().with_name(name)
    assert cgroup.is_dir()

    lab.stop()

    assert not cgroup.exists()
