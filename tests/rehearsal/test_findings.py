"""What a rehearsal finds, and whose fault it is."""

import pytest

from tests.support.lab import appended

ACCOUNTING = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=head
AccountingStorageEnforce=limits,qos
AccountingStorageTRES=gres/gpu
PriorityType=priority/multifactor
PartitionName=z Nodes=ALL QOS=short TRESBillingWeights="CPU=1,GRES/gpu=8"
"""
GPU_NODE = "NodeName=g1 State=CLOUD Gres=gpu:a:2"


def summary(rehearsal):
    return [(f.level, f.code, f.line, f.path) for f in rehearsal.findings]


@pytest.mark.parametrize(
    "text",
    [
        "KillWait=5\nKillWait=6",
        "PartitionName=z Nodes=ALL MaxTime=INFINITE MaxTime=1:00:00",
        "NodeName=on-premises[1-500] CPUs=4",
        "SchedulerParameters=bf_continue,bf_window=60,salloc_wait_nodes",
        "TaskPlugin=affinity,task/cgroup\nMpiDefault=pmi2\nSwitchType=switch/none",
        "Prolog=/bin/true\nSlurmctldDebug=debug5",
        'MailDomain="a\\#b c"',
        ACCOUNTING,
    ],
)
def test_a_sound_configuration_passes_in_silence(cluster, custom, text):
    rehearsal = cluster.rehearse({str(custom): text})

    assert (rehearsal.findings, rehearsal.complete) == ([], True)


@pytest.mark.parametrize(
    ("line", "code", "key", "words"),
    [
        ("MaxJobCount=many", "slurm_rejects", "MaxJobCount", "not a valid number"),
        ("NodeName=n1 \\\n Wieght=3", "slurm_rejects", "Wieght", "unrecognized key"),
        ("NodeName=q-st-cr-2", "slurm_rejects", "NodeName", "Duplicated NodeName"),
        ("NodeName=n1 State=ASLEEP", "slurm_rejects", "State", "invalid state"),
        ("PartitionName=z Nodes=nope", "slurm_rejects", "Nodes", "Invalid node names"),
        ("PartitionName=q Nodes=ALL", "slurm_rejects", "PartitionName", "duplicate entry"),
        ("PartitionName=z MaxTime=soon", "slurm_rejects", "MaxTime", 'Bad value "soon"'),
        ("SchedulerType=sched/nope", "slurm_rejects", "SchedulerType", "sched/nope"),
        ("AccountingStorageTRES=gres/gpu", "slurm_rejects", "AccountingStorageTRES", "slurmdbd"),
        ("NodeName=n1 CPUs=3 Sockets=2 CoresPerSocket=4", "slurm_complains", "CPUs", "match no"),
        ("include gone.conf", "include_missing", None, "gone.conf does not exist"),
        ("KillWait=5\0Prolog=/bin/true", "slurm_syntax", None, "NUL"),
        ("MailDomain=", "slurm_syntax", None, "expected Key=Value"),
        ("MailDomain=a JobCompType=jobcomp/filetxt", "slurm_syntax", "JobCompType", "of its own"),
        ("TaskPlugin=task/nope", "plugin_missing", "TaskPlugin", "task_nope.so"),
        ("ProctrackType=task/cgroup", "plugin_missing", "ProctrackType", "not installed"),
        ("JobSubmitPlugins=lua", "plugin_file_missing", "JobSubmitPlugins", "job_submit.lua"),
        ("TopologyPlugin=topology/tree", "plugin_file_missing", "TopologyPlugin", "topology.conf"),
        ("ResumeProgram=/no/such", "program_missing", "ResumeProgram", "does not exist"),
        ("PrologSlurmctld=/etc/hosts", "program_missing", "PrologSlurmctld", "not executable"),
        ("TaskProlog=prolog.sh", "program_missing", "TaskProlog", "absolute"),
        ("ClusterName=other", "cluster_renamed", "ClusterName", "cluster lab"),
        ("StateSaveLocation=/no/such", "state_moved", "StateSaveLocation", "forget every job"),
        ("SlurmctldLogFile=/no/such/log", "path_missing", "SlurmctldLogFile", "/no/such"),
        ("AuthInfo=socket=/no/such", "path_missing", "AuthInfo", "no socket"),
        ("SlurmUser=no-one", "unknown_user", "SlurmUser", "no-one"),
    ],
)
def test_a_fault_is_tied_to_its_line_and_key(cluster, custom, line, code, key, words):
    findings = cluster.rehearse({str(custom): f"# ours\nKillWait=9\n{line}\nWaitTime=1\n"}).findings

    (error,) = [finding for finding in findings if finding.level == "error"]
    assert (error.code, error.file, error.line, error.path) == (code, str(custom), 3, key)
    assert words in error.message


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("Prolog=/opt/on-the-nodes/prolog", "program_missing"),
        ("SchedulerParameters=bf_contineu", "unknown_scheduler_parameter"),
        ("FastSchedule=1", "slurm_complains"),
        ("SlurmctldPort=6820-6829", "not_rehearsed"),
    ],
)
def test_what_may_be_intended_is_a_warning(cluster, custom, line, code):
    assert summary(cluster.rehearse({str(custom): line})) == [
        ("warning", code, 1, line.partition("=")[0])
    ]


def test_a_prolog_beside_slurm_conf_needs_no_path_on_a_newer_slurm(lab, cluster, custom):
    files = {str(custom): "Prolog=prolog.sh", f"{lab.site.slurm.etc_dir}/prolog.sh": "#!/bin/sh\n"}
    refused = [("error", "program_missing", 1, "Prolog")]

    is_new = cluster.slurm.installed_version() >= (23, 11)
    assert summary(cluster.rehearse(files)) == ([] if is_new else refused)
    assert summary(cluster.rehearse({str(custom): "Prolog=absent.sh"})) == refused


def test_a_prolog_missing_from_the_shared_directory_is_missing_on_nodes_too(lab, cluster, custom):
    rehearsal = cluster.rehearse({str(custom): f"Prolog={lab.site.slurm.etc_dir}/prolog"})

    assert summary(rehearsal) == [("error", "program_missing", 1, "Prolog")]


@pytest.mark.parametrize(
    ("name", "line", "key"),
    [
        ("gres", "NodeName=g1 Name=gpu Type=a Count=2 Fil=/dev/x", "Fil"),
        ("gres", "NodeName=g1 Name=gpu Count=two", "Count"),
        ("gres", "NodeName=g1 Name=fpga Count=2", "Name"),
        ("cgroup", "ConstrainCores=maybe", "ConstrainCores"),
        ("cgroup", "ConstrainCorse=yes", "ConstrainCorse"),
    ],
)
def test_gres_and_cgroup_files_are_judged_too(lab, cluster, custom, name, line, key):
    path = str(lab.site.slurm.etc_dir / f"slurm_parallelcluster_{name}.conf")

    findings = cluster.rehearse({str(custom): GPU_NODE, path: f"\n{line}\n"}).findings

    assert (path, 2, key) in [(f.file, f.line, f.path) for f in findings if f.level == "error"]


def test_gpus_need_not_be_on_the_head_node(lab, cluster, custom):
    path = str(lab.site.slurm.etc_dir / "slurm_parallelcluster_gres.conf")
    gres = "NodeName=g1 Name=gpu Type=a File=/dev/nvidia[0-1]"

    assert cluster.rehearse({str(custom): GPU_NODE, path: gres}).findings == []


def test_a_removed_file_that_is_still_included_is_found(lab, cluster, custom):
    (finding,) = cluster.rehearse({str(custom): None}).findings

    assert (finding.code, finding.file) == ("include_missing", str(lab.site.slurm.conf))


def test_a_nested_include_is_looked_for_where_this_slurm_looks(lab, cluster, custom):
    places = [custom.with_name("more.conf"), lab.site.slurm.etc_dir / "more.conf"]
    right, wrong = places if cluster.slurm.installed_version() == (22, 5) else reversed(places)
    including = {str(custom): "include more.conf"}

    assert cluster.rehearse(including | {str(right): "KillWait=5"}).findings == []
    assert summary(cluster.rehearse(including | {str(wrong): "KillWait=5"})) == [
        ("error", "include_missing", 1, None)
    ]


def test_another_host_as_controller_is_refused(lab, cluster):
    path = lab.site.slurm.etc_dir / "slurm_parallelcluster.conf"
    moved = path.read_text().replace("SlurmctldHost=head", "SlurmctldHost=elsewhere")

    assert [f.code for f in cluster.rehearse({str(path): moved}).findings] == ["wrong_controller"]


def test_old_faults_do_not_block_an_update_but_new_ones_do(cluster, custom):
    old = "NodeName=n[1-2] State=CLOUD CPUs=3 Sockets=2 CoresPerSocket=4\nMailProg=/no/such"
    with appended(custom, old):
        grown = cluster.rehearse({str(custom): old.replace("[1-2]", "[1-9]")})
        worse = cluster.rehearse({str(custom): f"{old}\nSuspendProgram=/no/such"})

    assert [finding.level for finding in grown.findings] == ["warning", "warning"]
    assert [f.path for f in worse.findings if f.level == "error"] == ["SuspendProgram"]


def test_a_fatal_hand_edit_blocks_an_update_unless_the_update_repairs_it(lab, cluster, custom):
    sound = lab.site.slurm.conf.read_text()
    with appended(lab.site.slurm.conf, "MaxJobCont=5"):
        (finding,) = cluster.rehearse({str(custom): "KillWait=5"}).findings
        repair = cluster.rehearse({str(lab.site.slurm.conf): sound})

    assert (finding.level, finding.file) == ("error", str(lab.site.slurm.conf))
    assert "the live files have this fault too" in finding.message
    assert repair.findings == []
