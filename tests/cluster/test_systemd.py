import json
import os
import signal
import sys
from pathlib import Path

import pytest

from slurmroll.errors import Fault, PassingFault
from slurmroll.revision import Mount
from slurmroll.site.model import Services, ServiceSettings
from slurmroll_apps.lab.systemd import new_cgroup
from tests.cluster.stand_ins import StandIns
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


def test_slurmdbd_has_no_unit_until_it_is_enabled(lab):
    service = cluster_in(lab).slurmdbd
    service.stop()
    service.set_enabled(False)
    assert service.status().state == "stopped"
    with pytest.raises(Fault, match="systemd has no unit slurmdbd"):
        service.start()

    service.set_enabled(True)
    assert lab.run("systemctl", "is-enabled", "slurmdbd") == "enabled\n"
    assert "/usr/sbin/slurmdbd -D" in lab.run("systemctl", "show", "-p", "ExecStart", "slurmdbd")

    service.set_enabled(False)
    assert "=disabled" in lab.run("systemctl", "show", "-p", "UnitFileState", "slurmdbd")


def test_the_output_is_that_of_the_latest_run(lab):
    words = lab.directory / "words"
    lab.add_units({"talker.service": f"[Service]\nExecStart=sh -c 'cat {words}; sleep 600'\n"})
    service = service_for(lab, "talker")
    for word in ("earlier", "later"):
        words.write_text(f"{word}\n")
        service.stop()
        service.start()
        eventually(lambda word=word: word in service.recent_output())

    assert "earlier" not in service.recent_output()


def test_a_mount_helpers_daemon_outlives_the_unit_that_mounted(lab, tmp_path):
    stand_ins = StandIns(tmp_path / "bin")
    stand_ins.add("mount", "setsid sleep 601 &")
    mount = Mount(source="fs-1:/", directory=f"{tmp_path}/efs", fstype="efs")
    program = f"""
import subprocess
from slurmroll.cluster.real import RealCluster
from slurmroll.revision import Mount
from slurmroll.site.model import Site
subprocess.Popen(["sleep", "602"])
RealCluster(Site(cluster="lab")).mounts.mount({mount!r})
"""
    path = f"--setenv=PATH={stand_ins.env['PATH']}"

    lab.run("systemd-run", "--service-type=oneshot", path, sys.executable, "-c", program)

    eventually(lambda: "sleep 602" not in lab.run("ps", "-eo", "args"))
    assert "sleep 601" in lab.run("ps", "-eo", "args")


def test_an_automount_is_stopped_and_its_unit_is_made_to_go(lab, tmp_path):
    entry = {"source": "fs@tcp:/a", "target": "/my-fsx", "fstype": "lustre", "options": "noauto"}
    trigger = entry | {"source": "systemd-1", "fstype": "autofs"}
    for name, rows in {"kernel": [trigger, entry], "fstab": [entry], "idle": [trigger]}.items():
        (tmp_path / name).write_text(json.dumps({"filesystems": rows}))
    stand_ins = StandIns(tmp_path / "bin")
    tables = f"case $* in *--kernel) cat {tmp_path}/kernel;; *) cat {tmp_path}/fstab;; esac"
    stand_ins.add("findmnt", tables)
    stand_ins.add("umount", f"cp {tmp_path}/idle {tmp_path}/kernel")
    stand_ins.add("systemctl")
    lab.run("sh", "-c", "rm -f /etc/fstab; echo 'fs@tcp:/a /my-fsx lustre noauto' >/etc/fstab")
    site = lab.site.model_copy(update={"fstab": Path("/etc/fstab")})
    mounts = cluster_in(lab, site, env=stand_ins.env).mounts

    mounts.unmount("/my-fsx")
    assert mounts.mounted()["/my-fsx"].fstype == "lustre"  # the stand-in stops nothing
    mounts.forget("/my-fsx")

    assert stand_ins.calls("umount", "systemctl") == [
        "umount -- /my-fsx",
        "systemctl --no-ask-password stop -- my\\x2dfsx.automount",
        "systemctl --no-ask-password daemon-reload",
    ]
    assert lab.run("cat", "/etc/fstab") == ""


def test_the_labs_cgroup_is_removed(lab):
    membership = Path(f"/proc/{lab.slurmctld_pid()}/cgroup").read_text()
    (name,) = {part for part in membership.split("/") if part.startswith("slurmroll-lab-")}
    cgroup = new_cgroup().with_name(name)
    assert cgroup.is_dir()

    lab.stop()

    assert not cgroup.exists()
