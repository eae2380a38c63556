"""A rehearsal touches nothing live, runs nothing that the request names, and leaves nothing."""

import sys

import pytest

from slurmroll.rehearsal import keys
from tests.support.lab import appended, cluster_in, eventually, running_lab, with_timing

WITHOUT_NAMESPACES = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"]
REHEARSE = """
import sys
from slurmroll.cluster.real import RealCluster, Site
RealCluster(Site.model_validate_json(open(sys.argv[1]).read())).rehearse({})
"""


def with_controller(lab, directory, script):
    """A site whose slurmctld is a script, to see the sandbox from within."""
    program = directory / "slurmctld"
    program.write_text(f"#!/bin/bash\n{script}\n")
    program.chmod(0o755)
    paths = lab.site.slurm.model_copy(update={"sbin_dir": directory})
    return lab.site.model_copy(update={"slurm": paths})


def count_processes(lab, name):
    return lab.run("sh", "-c", "cat /proc/[0-9]*/comm; true").split().count(name)


def test_the_live_controller_and_its_files_are_untouched(lab, cluster, custom, tmp_path):
    pid, pid_file = lab.slurmctld_pid(), lab.run("cat", "/run/lab/slurmctld.pid")
    elsewhere = "\n".join(
        f"{key}={tmp_path}/{key}"
        for key in ("StateSaveLocation", "SlurmSchedLogFile", "JobCompLoc")
    )
    before = lab.run("ls", "-A", "/dev/shm", lab.site.slurm.etc_dir)

    rehearsal = cluster.rehearse({str(custom): f"{elsewhere}\nJobCompType=jobcomp/filetxt"})

    assert [finding.code for finding in rehearsal.findings] == ["state_moved"]
    assert (lab.slurmctld_pid(), lab.run("cat", "/run/lab/slurmctld.pid")) == (pid, pid_file)
    assert lab.run("ls", "-A", "/dev/shm", lab.site.slurm.etc_dir) == before
    assert not list(tmp_path.iterdir())
    assert count_processes(lab, "slurmctld") == 1


def test_slurm_is_shown_no_program_script_or_plugin_directory_of_the_request(lab, custom, tmp_path):
    site = with_controller(lab, tmp_path, 'echo "fatal:" $(ls; grep -ih "chosen\\|lua" *.conf)')
    named = [*keys.CONTROLLER_PROGRAMS, *keys.NODE_PROGRAMS, "PluginDir", "PlugStackConfig"]
    lines = [
        *(f"KillWait=5 {key}=/chosen" for key in named),
        *("JobSubmitPlugins=lua", "BurstBufferType=burst_buffer/lua", "JobCompType=jobcomp/lua"),
    ]
    changes = {str(custom): "\n".join(lines), str(site.slurm.etc_dir / "job_submit.lua"): "x = 1"}

    shown = cluster_in(lab, site).rehearse(changes).findings[0].message

    assert "slurm.conf" in shown
    assert "chosen" not in shown
    assert "lua" not in shown


def test_the_sandbox_has_no_network_no_other_process_and_no_writable_path(lab, tmp_path):
    script = f"""
touch {tmp_path}/written 2>/dev/null && seen+=" wrote"
(: </dev/tcp/head/6817) 2>/dev/null && seen+=" controller"
(: </dev/tcp/q-st-cr-1/6818) 2>/dev/null && seen+=" node"
grep -qsx munged /proc/[0-9]*/comm && seen+=" processes"
echo "fatal: reached$seen."
"""
    site = with_controller(lab, tmp_path, script)
    assert lab.run(tmp_path / "slurmctld") == "fatal: reached wrote controller node processes.\n"

    (finding,) = cluster_in(lab, site).rehearse({}).findings

    assert "reached." in finding.message


def test_a_failure_that_the_live_controller_does_not_share_blocks_nothing(lab, tmp_path):
    site = with_controller(lab, tmp_path, "echo 'fatal: no licence server'; exit 1")

    rehearsal = cluster_in(lab, site).rehearse({})

    assert [(f.level, f.code) for f in rehearsal.findings] == [("warning", "slurm_rejects")]
    assert not rehearsal.complete


def test_a_scratch_controller_ends_by_its_deadline_though_the_worker_is_killed(lab, tmp_path):
    site = with_timing(with_controller(lab, tmp_path, "sleep 600"), controller_start=1.5)
    (tmp_path / "site.json").write_text(site.model_dump_json())
    worker = lab.spawn([sys.executable, "-c", REHEARSE, tmp_path / "site.json"])
    eventually(lambda: count_processes(lab, "slurmctld") == 2)

    worker.kill()

    eventually(lambda: count_processes(lab, "slurmctld") == 1, seconds=10)
    assert count_processes(lab, "sleep") == 0


def test_a_scratch_controller_that_stalls_is_a_finding(lab, custom, tmp_path):
    script = "grep -q WaitTime slurm.conf && sleep 600"
    site = with_timing(with_controller(lab, tmp_path, script), controller_start=0.3)

    (finding,) = cluster_in(lab, site).rehearse({str(custom): "WaitTime=1"}).findings

    assert finding.level == "error"
    assert "did not answer within 0.3 s" in finding.message


@pytest.mark.parametrize(
    ("line", "errors"),
    [
        ("KillWait=5", []),
        ("MaxJobCont=5", ["slurm_rejects"]),
        ("NodeName=q-st-cr-2", ["defined_twice"]),
        ("PartitionName=q Nodes=ALL", ["defined_twice"]),
        ("PartitionName=z Nodes=nope", ["unknown_node"]),
        ("TaskPlugin=task/nope", ["plugin_missing"]),
    ],
)
def test_without_namespaces_the_safe_checks_run_and_say_so(confined, custom, line, errors):
    rehearsal = confined.rehearse({str(custom): line})

    *found, notice = rehearsal.findings
    assert not rehearsal.complete
    assert (notice.level, notice.code) == ("warning", "rehearsal_incomplete")
    assert [(f.code, f.file, f.line) for f in found] == [(code, str(custom), 1) for code in errors]


@pytest.fixture(scope="module")
def confined(lab):
    return cluster_in(lab, under=WITHOUT_NAMESPACES)


@pytest.mark.long
def test_an_ordinary_user_rehearses_in_a_user_namespace(lab, custom):
    # It may read anything, since the tests' Python and the lab's files are root's.
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", *reading]
    cluster = cluster_in(lab, under=user)

    good = cluster.rehearse({str(custom): "KillWait=5"})
    bad = cluster.rehearse({str(custom): "PartitionName=z Nodes=nope"})

    assert (good.findings, good.complete) == ([], True)
    assert [finding.code for finding in bad.findings] == ["slurm_rejects"]


def test_older_kernels_get_every_mount_read_only_too(lab, tmp_path):
    program = "from slurmroll.rehearsal.sandbox import *; remount_each_read_only()"
    attempts = f"for d in {tmp_path} /run /etc; do test -w $d && echo $d; done; true"
    script = f"{sys.executable} -c '{program}' && {attempts}"

    assert len(lab.run("sh", "-c", attempts).split()) == 3
    assert lab.run("unshare", "--mount", "sh", "-ec", script) == ""


@pytest.mark.long
def test_slurms_own_authentication_needs_no_live_key_or_socket(tmp_path_factory):
    with running_lab(tmp_path_factory, slurm="24.11", clustermgtd=False) as lab:
        lab.run("mkdir", "-p", "/run/slurmctld")
        with appended(lab.site.slurm.conf, "AuthType=auth/slurm\nCredType=cred/slurm"):
            rehearsal = cluster_in(lab).rehearse({})

        assert (rehearsal.findings, rehearsal.complete) == ([], True)
        assert lab.run("ls", "-A", "/run/slurmctld") == ""
