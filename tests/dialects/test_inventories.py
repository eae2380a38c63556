"""Inventories as sites keep them, read through the real Ansible."""

import base64
import json
import random
import re
import textwrap

import pytest

from slurmroll import dialects
from slurmroll.ansible.alike import alike_hosts
from slurmroll.ansible.defaults import role_defaults
from slurmroll.ansible.running import Ansible
from slurmroll.ansible.sources import Sources
from slurmroll.client import build_request
from slurmroll.configs import read_files
from slurmroll.errors import Refused
from slurmroll.sealing import without_secrets
from slurmroll.sealing.opening import Secrets
from tests.dialects.directories import write
from tests.dialects.inventories import (
    FACTS,
    HOSTS,
    NODEGROUPS,
    NODES,
    SITE,
    VARIABLES,
    inventory,
    machine,
    read,
    slurm_conf,
    texts,
    vaulted,
)

HAND_TYPED = """\
usual: &usual
  maxtime: 1:00:00
  default: NO
openhpc_nodegroups:
  - name: batch
    ram_mb: "{{ ansible_memory_mb.real.total - 1000 }}"
openhpc_partitions:
  - <<: *usual
    name: short
    nodegroups: [batch]
    partition_params: {Hidden: yes, PriorityTier: "10"}
site_config: {MaxJobCount: 100}
openhpc_config: "{{ site_config | combine({'MailDomain': openhpc_slurmdbd_host}) }}"
"""


def refusal_of(path):
    with pytest.raises(Refused) as refused:
        dialects.render(read(path), SITE)
    return refused.value


def test_expressions_anchors_and_yamls_own_types_mean_what_was_typed(tmp_path):
    facts = FACTS.model_copy(update={"text": json.dumps({n: machine() for n in [*NODES, "head"]})})
    loaded = slurm_conf(read(inventory(tmp_path, HAND_TYPED), facts))

    assert loaded.partitions["short"].values == {
        "default": "NO",
        "maxtime": "1:00:00",
        "state": "UP",
        "hidden": "YES",
        "prioritytier": "10",
    }
    assert loaded.nodes["n4"].values["realmemory"] == "7000"
    assert (loaded.settings["maxjobcount"], loaded.settings["maildomain"]) == ("100", "head")


def test_an_inventory_with_inline_secrets_makes_a_request_that_holds_only_tokens(tmp_path):
    secrets = f"openhpc_munge_key_b64: {'a2tr' * 11}\nopenhpc_slurmdbd_mysql_password: tangerine\n"
    path = inventory(tmp_path, NODEGROUPS + secrets, {"hosts": f"{HOSTS}[dbd]\nhead\n"})

    request = build_request(config=path, cluster="lab", facts=FACTS)

    assert "StoragePass=tangerine\n" in texts(dialects.inputs_of(request, None))["slurmdbd.conf"]
    assert not re.search("tangerine|a2tr", without_secrets(request.model_dump_json()))
    in_clear = Secrets(None).text(request.config.evaluated)
    with pytest.raises(Refused, match="holds a secret"):
        build_request(config={"evaluated": in_clear}, cluster="lab")


@pytest.mark.long
def test_vaulted_values_reach_their_files_and_travel_as_tokens(tmp_path, monkeypatch):
    password = write(tmp_path, {"password": "open sesame"}) / "password"
    inline = textwrap.indent(vaulted("inline-domain\n", password), "    ")
    variables = f"""{NODEGROUPS}
openhpc_slurmdbd_mysql_password: "{{{{ vault_db }}}}"
openhpc_config:
  JobCompParams: "index=jobs,{{{{ vault_word }}}}"
  MailDomain: !vault |
{inline}"""
    files = {
        "hosts": f"{HOSTS}[dbd]\nhead\n",
        "group_vars/all/vault.yml": vaulted(
            "vault_db: 'p#ss word'\nvault_word: tangerine", password
        ),
    }
    path = inventory(tmp_path / "inventory", variables, files)
    assert "ANSIBLE_VAULT_PASSWORD_FILE" in str(refusal_of(path))
    monkeypatch.setenv("ANSIBLE_VAULT_PASSWORD_FILE", str(password))

    inputs = read(path)

    for secret in ("ss word", "tangerine", "inline-domain"):
        assert secret not in without_secrets(inputs.model_dump_json())
    assert 'StoragePass="p\\#ss word"\n' in texts(inputs)["slurmdbd.conf"]
    assert slurm_conf(inputs).settings["jobcompparams"] == "index=jobs,tangerine"
    assert slurm_conf(inputs).settings["maildomain"] == "inline-domain"


@pytest.mark.long
@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({}, "hosts"),
        ({"hosts": HOSTS.replace("\n", "\r\n")}, ""),
        ({"group_vars/all/openhpc.yml": f"\ufeff{VARIABLES}{NODEGROUPS}"}, ""),
        ({"README.md": "[see n[1:2]]"}, ""),
        (
            {
                "all.yml": "control: {hosts: {head: }}\n"
                "compute: {children: {lab_batch: {hosts: {'n[1:4]': }}}}\n"
            },
            "all.yml",
        ),
    ],
    ids=["file", "crlf", "bom", "readme", "yaml"],
)
def test_another_form_of_the_same_inventory_gives_the_same_files(tmp_path, files, name):
    clean = texts(read(inventory(tmp_path / "clean")))

    assert texts(read(inventory(tmp_path / "other", files=files) / name)) == clean


@pytest.mark.long
@pytest.mark.parametrize(
    ("variables", "files", "words"),
    [
        ("openhpc_job_maxtime: '{{ nowhere }}'\n", {}, "nowhere"),
        ("openhpc_login_only_nodes: '{{ groups.logn[0] }}'\n", {}, "openhpc.yml:8"),
        ("openhpc_config:\n\tKillWait: 5\n", {}, "openhpc.yml:9"),
        ("openhpc_ram_multiplier: most\n", {}, "openhpc.yml:8"),
        ("openhpc_munge_key_b64: c2hvcnQ=\n", {}, "32 to 1024"),
        ("openhpc_munge_key_b64: not base 64!\n", {}, "openhpc.yml:8"),
        (NODEGROUPS, {"more": "[lab_batch\nn5\n"}, "more"),
        (NODEGROUPS, {"hosts": f"\ufeff{HOSTS}"}, "byte order mark"),
        (NODEGROUPS, {"hosts": HOSTS.encode("utf-16")}, "byte order mark"),
        (NODEGROUPS, {"group_vars/all/openhpc.yml": ""}, "openhpc_enable"),
    ],
)
def test_a_bad_inventory_is_refused_with_the_cause(tmp_path, variables, files, words):
    assert words in str(refusal_of(inventory(tmp_path, variables, files)))


@pytest.mark.parametrize(
    ("variables", "line"),
    [(NODEGROUPS * 2, 10), ("openhpc_config:\n  KillWait: 5\n  KillWait: 6\n", 10)],
)
def test_a_key_that_is_set_twice_is_refused(tmp_path, variables, line):
    [finding] = refusal_of(inventory(tmp_path, f"{variables}other: 1\nother: 2\n")).findings

    assert (finding.code, finding.line) == ("duplicate_key", line)


@pytest.mark.long
def test_a_sites_own_template_gives_its_file(tmp_path):
    template = write(tmp_path, {"own.j2": "ConstrainCores={{ word }}\n"}) / "own.j2"
    variables = f"{NODEGROUPS}word: 'no'\nopenhpc_cgroup_template: {template}\n"

    assert texts(read(inventory(tmp_path / "i", variables)))["cgroup.conf"] == "ConstrainCores=no\n"


@pytest.mark.long
def test_facts_may_be_a_folder_and_are_never_run_as_templates(tmp_path):
    hostile = machine(ansible_hostname=f"{{{{ lookup('pipe', 'touch {tmp_path}/ran') }}}}")
    folder = write(tmp_path / "facts", {"head": json.dumps({"ansible_facts": hostile})})
    write(folder, {"n1.json": json.dumps(machine(cores=6))})
    variables = f"{NODEGROUPS}openhpc_config:\n  MailDomain: '{{{{ ansible_hostname | d(1) }}}}'\n"

    assert slurm_conf(read(inventory(tmp_path / "i", variables), folder)).nodes["n2"].cpus == 6
    assert not (tmp_path / "ran").exists()


@pytest.mark.long
def test_facts_are_gathered_only_for_a_group_that_has_none(tmp_path):
    local = "[lab_batch:vars]\nansible_connection=local\n"
    local += "ansible_python_interpreter={{ ansible_playbook_python }}\n"
    path = inventory(tmp_path, files={"hosts": HOSTS.replace("n[1:4]", "n1") + local})

    gathered = read_files({"config": path}, lambda: None)
    carried = read_files({"config": path}, lambda: FACTS)

    assert json.loads(gathered["facts"].text)["n1"]["ansible_memtotal_mb"] not in (None, 8000)
    assert "n1" in slurm_conf(dialects.inputs_from(**gathered)).nodes
    assert json.loads(carried["facts"].text)["n1"]["ansible_memtotal_mb"] == 8000


@pytest.mark.long
@pytest.mark.parametrize(
    "batch",
    [
        "inventory_hostname in groups['compute']",
        "inventory_hostname in groups['compute'][:9]",
        "(inventory_hostname != openhpc_slurmdbd_host) | bool and inventory_hostname != 'n15'",
        "inventory_hostname != groups['last'] | first",
    ],
)
def test_hosts_that_share_an_evaluation_get_what_their_own_would_give(tmp_path, monkeypatch, batch):
    hosts = "[lab_batch]\nn[5:20]\na1 ansible_host=192.0.2.1\na2 ansible_host=192.0.2.2\n"
    hosts += "a3 ansible_host='{{ inventory_hostname }}-ib'\n[odd]\nn[10:13]\n[other]\no[1:3]\n"
    hosts += "[last]\nn18\nn16\nn17\n[all:vars]\nopenhpc_slurmdbd_host=n14\n"
    files = {
        "more": hosts,
        "group_vars/all/openhpc.yml": NODEGROUPS
        + VARIABLES.replace("inventory_hostname in groups['compute']", batch),
        "group_vars/odd.yml": "openhpc_slurm_service_started: \"{{ inventory_hostname < 'n12' }}\"",
        "group_vars/other.yml": "openhpc_enable: {}",
        "host_vars/n7.yml": "openhpc_slurm_service_enabled: false",
    }
    path = inventory(tmp_path, files=files)
    one_by_one = read(path)
    monkeypatch.setattr("slurmroll.ansible.inventory._FEW_HOSTS", 0)

    assert read(path) == one_by_one
    ansible = Ansible(path, write(tmp_path / ".own", {"defaults.json": ""}))
    ansible.set_defaults(role_defaults(Sources(path)))
    shared = alike_hosts(ansible.export(), {})
    assert ({"n2", "n20", "a2"} <= shared.keys()) != batch.endswith("[:9]")


def test_expressions_may_use_hostvars_omit_and_the_roles_defaults(tmp_path):
    variables = """\
openhpc_slurm_partitions:
  - name: batch
    ram_mb: "{{ nowhere | default(omit) }}"
openhpc_slurm_control_host_address: "{{ hostvars[openhpc_slurm_control_host].inner_address }}"
openhpc_munge_key: "{{ binary_key | b64decode }}"
openhpc_slurmdbd_mysql_password: !unsafe "a{{b}}c"
openhpc_config:
  MailProg: "{{ openhpc_state_save_location }}/mail"
  DebugFlags: [Gres, "{{ omit }}"]
"""
    key = base64.b64encode(b"{{}}" + random.Random(1).randbytes(1020)).decode()
    hosts = f"{HOSTS}[dbd]\nhead inner_address=192.0.2.9\n"
    inputs = read(inventory(tmp_path, f"{variables}binary_key: {key}\n", {"hosts": hosts}))
    loaded = slurm_conf(inputs)

    assert loaded.settings["slurmctldhost"] == "head(192.0.2.9)"
    assert loaded.settings["mailprog"] == "/var/spool/slurm/mail"
    assert loaded.settings["debugflags"] == "Gres"
    assert loaded.nodes["n1"].values["realmemory"] == "7600"
    assert "StoragePass=a{{b}}c\n" in texts(inputs)["slurmdbd.conf"]
    assert Secrets(None).text(dialects.render(inputs, SITE).munge_key.secret) == key


@pytest.mark.long
def test_a_misspelt_variable_is_a_warning_and_another_roles_is_not(tmp_path):
    variables = "openhpc_nodegroup: [{name: batch}]\nopenhpc_config_extra: {}\n"

    [finding] = dialects.validate(read(inventory(tmp_path, variables)))

    assert (finding.level, finding.line) == ("warning", 8)
    assert "did you mean openhpc_nodegroups?" in finding.message


def test_the_hosts_of_a_play_are_refused_and_not_taken_for_one_host(tmp_path):
    variables = """\
openhpc_nodegroups: [{name: batch}]
openhpc_config:
  SuspendExcNodes: "{{ ansible_play_hosts | map('extract', hostvars, 'inventory_hostname') }}"
"""

    with pytest.raises(Refused, match="play_hosts"):
        read(inventory(tmp_path, variables))
