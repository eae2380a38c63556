"""init and doctor on a head node that has other hosts."""

from functools import partial

import pytest

from slurmroll.site.load import load_site
from tests.cli.running import json_of, slurmroll
from tests.hosts.administrator import administrator_of


def findings(done, status):
    return {found["code"]: found for found in json_of(done, status)["findings"]}


def test_doctor_tells_a_host_that_is_down_from_one_that_refuses(make_hosts):
    lab = make_hosts(["n1", "n2", "n3"], "ssh")
    inside, path = partial(slurmroll, wrap=lab.wrap), lab.directory / "site.yaml"
    assert "--cluster" in inside("init", "--site", path).stderr
    first = findings(inside("init", "--site", path, "--cluster", "lab", "--json"), 0)
    assert "not_configured" in first and load_site(path).distribution == "ssh"
    text = "ClusterName=lab\nSlurmctldHost=head\nNodeName=n[1-3]\nNodeName=later State=CLOUD\n"
    lab.inside("/etc/slurm/slurm.conf").write_text(text)
    lab["n2"].inside("/etc/ssh/authorized_keys").write_text("")
    lab["n3"].run("sh", "-c", "kill $(cat /run/sshd.pid)")

    found = findings(inside("doctor", "--site", path, "--json"), 2)

    assert found["ssh"]["message"] == "SSH reaches n1"
    assert found["ssh_refused"]["level"] == "error"
    assert "n2 fails" in found["ssh_refused"]["message"]
    assert found["host_down"]["message"].startswith("n3 does not answer")


@pytest.mark.long
@pytest.mark.parametrize("claimed", ["shared", "configless"])
@pytest.mark.parametrize("true", ["ssh", "shared", "configless"])
def test_doctor_finds_out_whether_the_distribution_is_true(make_hosts, claimed, true):
    lab = make_hosts(["n1"], true)
    inside, path = partial(slurmroll, wrap=lab.wrap), lab.directory / "site.yaml"
    with administrator_of(lab, "directory", ["n1"]) as admin:
        admin.apply()
        assert "ssh" in findings(
            admin.stack.cli("doctor", "--site", admin.stack.site_file, "--json"), 0
        )
    inside("init", "--site", path)
    proposed = load_site(path).distribution
    assert (proposed == "configless") == (true == "configless")
    path.write_text(path.read_text().replace(f'"{proposed}"', claimed))
    if true == "ssh":  # an equal copy looks shared
        lab["n1"].run("sh", "-c", "echo '# its own' >>/etc/slurm/slurm.conf")

    found = findings(inside("doctor", "--site", path, "--json"), 0 if claimed == true else 2)

    assert ("distribution_differs" in found) == (claimed != true)
