import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from slurmroll import dialects
from slurmroll.cluster.reports import version
from slurmroll.errors import Fault
from slurmroll.site.load import load_site
from tests.support.lab import cluster_config, eventually, queue, read_text, require_lab, running_lab


def processes_of(directory):
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if f"SLURM_CONF={directory}/".encode() in environment.read_bytes():
                found.append(environment.parent.name)
    return found


def process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def test_a_lab_leaves_this_machine_alone_and_dies_with_its_maker(tmp_path):
    require_lab()
    watched = [Path("/proc/self/mountinfo"), Path("/etc/hosts"), Path("/proc/sys/kernel/hostname")]
    before = [path.read_text() for path in watched]
    maker = f"""
import signal, time
from tests.support.lab import *
lab = Lab("{tmp_path}", cluster_config(), INSTANCE_TYPES)
lab.start()
lab.spawn(["sleep", "600"]).send_signal(signal.SIGSTOP)
print(lab.run("srun", "hostname"), flush=True)
time.sleep(600)
"""
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", maker], stdout=subprocess.PIPE, cwd=root) as made:
        try:
            assert made.stdout.readline() == b"q-st-cr-1\n"
            assert len(processes_of(tmp_path)) > 5
            assert [path.read_text() for path in watched] == before
        finally:
            made.kill()

    eventually(lambda: not processes_of(tmp_path))


def test_a_lab_is_a_head_node_to_adopt_and_survives_a_reboot(tmp_path_factory):
    with running_lab(tmp_path_factory) as lab:
        assert load_site(lab.site_file) == lab.site
        adopted = dialects.adopt(lab.site, read_text)
        assert adopted.config.text == cluster_config()

        sleeper = lab.spawn(["sleep", "600"])
        sleeper.send_signal(signal.SIGSTOP)
        eventually(lambda: process_state(sleeper.pid) == "T")
        sleeper.kill()
        assert sleeper.wait(10) != 0

        lab.stop()
        assert not processes_of(lab.directory)
        lab.start()
        assert lab.node_flags("q-st-cr-1") == {"idle", "cloud"}


def test_a_stopped_fleet_ends_its_jobs_and_comes_back(tmp_path_factory):
    with running_lab(tmp_path_factory, cluster_config(queue(static=1))) as lab:
        lock = lab.directory / "jobs/lock"
        lab.sbatch("--no-requeue", script=f"flock {lock} sleep 600")
        eventually(lock.exists)

        lab.set_fleet_status("STOPPED")
        lab.run("flock", lock, "true")
        assert lab.run("sinfo", "-h", "-o", "%a").startswith("inact")

        lab.set_fleet_status("RUNNING")
        eventually(lambda: lab.node_flags("q-st-cr-1") == {"idle", "cloud"})


def test_a_lab_that_cannot_start_says_why_at_once(tmp_path_factory):
    config = cluster_config(CustomSlurmSettings=[{"MaxJobCont": 5}])

    with pytest.raises(Fault, match="MaxJobCont"), running_lab(tmp_path_factory, config):
        pass


@pytest.mark.long
def test_slurm_24_11_runs_jobs_beside_our_own_python(tmp_path_factory):
    with running_lab(tmp_path_factory, slurm="24.11") as lab:
        assert version(lab.run("scontrol", "--version")) == (24, 11)
        program = "import celery, redis, ssl; print('imported')"
        assert lab.run("srun", sys.executable, "-c", program) == "imported\n"
