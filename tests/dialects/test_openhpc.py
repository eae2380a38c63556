"""From the role's variables to a revision."""

import random

import pytest

from slurmroll import dialects
from slurmroll.errors import Refused
from slurmroll.site.model import Site
from slurmroll.slurm import conf, hostlist
from tests.dialects.inventories import NODES, SITE, evaluated, facts_of, machine, slurm_conf, texts

OLD = {"slurm_partitions": [{"name": "batch"}]}
HEAD = {"names": ["head"], "control": True}
COMPUTE = {"names": NODES, "batch": True}
GPU = {"conf": "gpu:A100:2", "file": "/dev/nvidia[0-1]"}


def codes(inputs, level):
    return {found.code for found in dialects.validate(inputs) if found.level == level}


@pytest.mark.parametrize("form", [OLD, {}], ids=["partitions", "nodegroups"])
def test_both_forms_give_the_same_nodes_and_partition(form):
    loaded = slurm_conf(evaluated(**form))

    assert loaded.partitions["batch"].nodes == set(NODES)
    assert loaded.partitions["batch"].values["maxtime"] == "60-0"
    assert (loaded.nodes["n1"].cpus, loaded.nodes["n1"].values["realmemory"]) == (4, "7600")


@pytest.mark.parametrize("form", [OLD, {}], ids=["partitions", "nodegroups"])
def test_an_override_replaces_in_any_case_joins_lists_and_omits(form):
    config = {
        "slurmctldtimeout": 60,
        "Epilog": "omit",
        "PreemptMode": False,
        "SlurmctldParameters": ["enable_configless", "idle_on_node_suspend"],
    }
    inputs = evaluated(config=config, **form)
    settings = slurm_conf(inputs).settings

    assert texts(inputs)["slurm.conf"].lower().count("slurmctldtimeout") == 1
    assert (settings["slurmctldtimeout"], settings["preemptmode"]) == ("60", "OFF")
    assert settings["slurmctldparameters"] == "enable_configless,idle_on_node_suspend"
    assert settings["returntoservice"] == "2"
    assert "epilog" not in settings


def test_the_inventory_implies_how_files_reach_nodes():
    shared = Site(cluster="lab", distribution="shared")

    assert dialects.render(evaluated(), shared).distribution == "configless"
    assert dialects.render(evaluated(**OLD), SITE).distribution == "ssh"
    assert dialects.render(evaluated(**OLD), shared).distribution == "shared"
    configless = evaluated(slurm_configless=True, slurm_control_host_address="192.0.2.1", **OLD)
    assert "'--conf-server 192.0.2.1'" in texts(configless)["/etc/sysconfig/slurmd"]


def test_each_host_gets_the_daemons_of_its_role_in_the_order_of_restarts():
    hosts = [
        HEAD | {"started": False},
        COMPUTE,
        {"names": ["db"], "database": True},
        {"names": ["login1"]},
    ]
    inputs = evaluated(
        hosts=hosts,
        groups={"login": ["login1"]},
        login_only_nodes="login",
        slurmdbd_host="db",
        slurmdbd_mysql_password="{secret:cHc=}",
        slurm_job_comp_type="jobcomp/filetxt",
    )
    revision = dialects.render(inputs, SITE)
    files = {file.path: file for file in revision.files}

    assert [(daemon.name, daemon.host, daemon.started) for daemon in revision.daemons] == [
        ("munge", "head", False),
        ("munge", "db,login1,n[1-4]", True),
        ("slurmdbd", "db", True),
        ("slurmctld", "head", False),
        ("slurmd", "login1,n[1-4]", True),
    ]
    assert (
        "login1" in slurm_conf(inputs).nodes.keys() - slurm_conf(inputs).partitions["batch"].nodes
    )
    slurmdbd = files["/etc/slurm/slurmdbd.conf"]
    assert (slurmdbd.host, slurmdbd.owner, slurmdbd.mode) == ("db", "slurm", 0o600)
    assert files["/var/log/slurm_jobacct.log"].create_only
    assert revision.munge_key.secret is None
    assert ("/etc", 0o020) in [(item.path, item.cleared_bits) for item in revision.directories]


def test_a_second_controller_gets_a_line_of_its_own():
    hosts = [{"names": ["head", "spare"], "control": True}, COMPUTE]
    inputs = evaluated(hosts=hosts, config={"SlurmctldHost": ["head", "spare"]})

    assert dialects.render(inputs, SITE).hosts.controllers == ("head", "spare")
    assert "SlurmctldHost=head\nSlurmctldHost=spare\n" in texts(inputs)["slurm.conf"]
    assert "--conf-server head,spare" in texts(inputs)["/etc/sysconfig/slurmd"]


def test_the_least_host_describes_its_group_in_any_order():
    machines = [(name, machine(memory=8000 + index)) for index, name in enumerate(NODES)]
    rendered = set()
    for seed in range(5):
        random.Random(seed).shuffle(machines)
        rendered.add(texts(evaluated(facts=facts_of(dict(machines))))["slurm.conf"])

    assert len(rendered) == 1
    assert "RealMemory=7600 " in rendered.pop()


def test_padded_and_unpadded_names_stay_apart():
    names = ["n3", "n04", "n05"]
    inputs = evaluated(groups={"lab_batch": names}, facts=facts_of({"n3": machine()}))

    assert slurm_conf(inputs).partitions["batch"].nodes == set(names)


def test_gres_reach_both_files_and_an_empty_group_neither():
    groups = [{"name": "batch", "gres": [GPU]}, {"name": "later", "gres": [GPU]}]
    inputs = evaluated(nodegroups=groups, groups={"lab_later": []})

    assert slurm_conf(inputs).settings["grestypes"] == "gpu"
    assert slurm_conf(inputs).nodes["n1"].values["gres"] == "gpu:A100:2"
    assert texts(inputs)["gres.conf"].splitlines()[1:] == [
        "AutoDetect=off",
        "NodeName=n[1-4] Name=gpu Type=A100 File=/dev/nvidia[0-1]",
    ]


@pytest.mark.parametrize(
    ("variables", "code"),
    [
        ({"cluster_name": None}, "missing_key"),
        ({"slurm_control_host": "n1"}, "no_controller"),
        ({"hosts": [HEAD | {"database": True}, COMPUTE]}, "missing_key"),
        ({"nodegroups": [{}]}, "missing_key"),
        ({"default_config": {"SlurmUser": "slurm"}}, "missing_key"),
        ({"nodegroups": [{"name": "batch", "gres": [{"conf": "gpu:A100:2"}]}]}, "missing_key"),
        ({"nodegroups": [{"name": "batch"}] * 2}, "duplicate_name"),
        (
            {"nodegroups": [{"name": "batch"}, {"name": "b"}], "groups": {"lab_b": ["n1"]}},
            "two_nodegroups",
        ),
        ({"partitions": [{"name": "p", "nodegroups": ["bacth"]}]}, "no_such_nodegroup"),
        ({"nodegroups": [], **OLD}, "retired_variable"),
        ({"facts": facts_of({"n1": {"ansible_processor_count": 1}})}, "facts_missing"),
        ({"groups": {"lab_batch": ["n1", "-oProxyCommand=x"]}}, "bad_name"),
        ({"slurm_control_host_address": "a'; reboot '"}, "bad_value"),
        ({"config": {"MailDomain": "a\nSlurmUser=root"}}, "bad_value"),
        ({"config": {"MailDomain": "\ud800"}}, "bad_value"),
        ({"config": {"MailDomain": 'a" SlurmUser="root'}}, "bad_value"),
        ({"config": {"Include /tmp/x #": "1"}}, "bad_value"),
    ],
)
def test_what_would_break_the_cluster_is_an_error(variables, code):
    assert code in codes(evaluated(**variables), "error")


@pytest.mark.parametrize(
    ("variables", "code"),
    [
        ({"nodegroups": [{"name": "bacth"}]}, "no_such_group"),
        ({"nodegroups": [{"name": "batch", "ram_bm": 1}]}, "unknown_key"),
        ({"partitions": [{"name": n, "nodegroups": ["batch"]} for n in "ab"]}, "several_defaults"),
        ({"facts": facts_of({"n1": machine(), "n2": machine(cores=8)})}, "unlike_hosts"),
        ({"slurm_partitions": [{"name": "batch", "gres": [GPU]}]}, "no_gres_types"),
    ],
)
def test_a_slip_that_the_role_passes_over_is_a_warning(variables, code):
    assert codes(evaluated(**variables), "warning") == {code}
    assert not codes(evaluated(**variables), "error")


def test_what_belongs_to_the_other_form_has_no_effect_as_in_the_role():
    groups = [{"name": "batch", "cluster_name": "annex"}]
    inputs = evaluated(nodegroups=groups, extra_config={"KillWait": 9}, slurm_configless=False)

    assert texts(inputs) == texts(evaluated())
    assert [found.code for found in dialects.validate(inputs)] == ["not_applied"] * 3


def test_a_group_that_detects_as_the_cluster_does_gets_no_gres_line():
    inputs = evaluated(nodegroups=[{"name": "batch", "gres_autodetect": False}])

    assert texts(inputs)["gres.conf"].splitlines()[1:] == ["AutoDetect=off"]


def test_no_value_becomes_another_setting_or_swallows_one():
    pieces = ["a", " ", "\t", '"', "#", "\\", "=", " Hidden=YES", "'", ",", "\u00a0", "é"]
    rng, accepted = random.Random(1), 0

    def shape(text):
        params = {"AllowGroups": text, "AllowAccounts": 'b"'}
        partition = {"name": "batch", "maxtime": text or "1", "partition_params": params}
        loaded = slurm_conf(evaluated(partitions=[partition], config={"MailDomain": text}))
        return [[key for key, _ in line.pairs] for line in loaded.lines]

    plain = shape("a")
    for _ in range(300):
        text = "".join(rng.choices(pieces, k=rng.randint(0, 5)))
        try:
            assert shape(text) == plain, text
            accepted += 1
        except Refused as refused:
            assert '"' in text and "holds one" in str(refused), text
    assert accepted > 200


@pytest.mark.parametrize("text", ["a b", "a#b", "a Hidden=YES", 'a"b', "end\\", "é"])
def test_a_value_reads_back_as_it_was_given(text):
    assert slurm_conf(evaluated(config={"MailDomain": text})).settings["maildomain"] == text


def test_a_whole_line_may_be_added_through_the_overrides():
    rendered = texts(evaluated(config={"NodeName": "extra[1-2] CPUs=8"}))
    nodes = conf.load("slurm.conf", rendered.get).nodes

    assert hostlist.fold(name for name, spec in nodes.items() if spec.cpus == 8) == "extra[1-2]"


@pytest.mark.parametrize(
    ("files", "values"), [({}, {}), ({"/etc/debian_version": "12"}, {"state": "FUTURE"})]
)
def test_debian_is_spared_a_lookup_and_gets_its_own_options_file(files, values):
    inputs = dialects.resolve(evaluated(), SITE, None, files.get)

    assert slurm_conf(inputs).nodes["nonesuch"].values == values
    assert ("/etc/default/slurmd" in texts(inputs)) == bool(files)
