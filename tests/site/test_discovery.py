import socket

import pytest

from slurmroll import Refused
from slurmroll.site import discovery
from slurmroll.site.discovery import completed
from slurmroll.site.model import Site

HERE = socket.gethostname().partition(".")[0]


@pytest.fixture
def discover(tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "NVIDIA_SMI", tmp_path / "nvidia-smi")

    def discover(slurm_conf, **given):
        if slurm_conf is not None:
            (tmp_path / "slurm.conf").write_text(slurm_conf)
        services = {"clustermgtd": {"manager": "supervisord"}}
        slurm = {"etc_dir": tmp_path}
        site = Site(cluster="lab", slurm=slurm, services=services, parallelcluster=given)
        found = completed(site).parallelcluster
        return found.head_hostname, found.head_ip, found.gpu_driver

    return discover


@pytest.mark.parametrize(
    ("lines", "address"),
    [
        (f"SlurmctldHost={HERE}(192.0.2.1)", "192.0.2.1"),
        (f"slurmctldhost = {HERE}  # no address, and none is invented", None),
        (f"SlurmctldHost={HERE}(2001:db8::1)\nSlurmctldHost=backup(192.0.2.2)", "2001:db8::1"),
        (f"#SlurmctldHost=old\nControlMachine={HERE}\nControlAddr=192.0.2.3", "192.0.2.3"),
    ],
)
def test_the_head_node_is_the_one_that_slurm_conf_names(discover, lines, address):
    assert discover(lines) == (HERE, address, False)


def test_broken_files_do_not_hide_the_head_node(discover, tmp_path):
    (tmp_path / "ours.conf").write_text(f"half a line\nSlurmctldHost={HERE}(192.0.2.1)\n")

    assert discover("include gone.conf\ninclude ours.conf\n")[:2] == (HERE, "192.0.2.1")


@pytest.mark.parametrize(
    ("slurm_conf", "code"),
    [
        (None, "slurm_conf_missing"),
        ("ClusterName=lab", "head_node_unknown"),
        ("SlurmctldHost=another-machine(192.0.2.1)", "not_the_head_node"),
    ],
)
def test_it_refuses_rather_than_guess(discover, slurm_conf, code):
    with pytest.raises(Refused) as refusal:
        discover(slurm_conf)

    assert refusal.value.code == code


def test_the_site_file_wins_and_borrows_no_other_hosts_address(discover):
    conf = "SlurmctldHost=first(192.0.2.1)\nSlurmctldHost=second(192.0.2.2)"

    assert discover(conf, head_hostname="second", gpu_driver=True) == ("second", "192.0.2.2", True)
    assert discover(conf, head_hostname="third") == ("third", None, False)


def test_the_gpu_driver_counts_as_present_if_installed_or_if_nodes_have_gpus(discover, tmp_path):
    conf = f"SlurmctldHost={HERE}\nNodeName=a Feature=gpu"

    assert discover(conf)[2] is False
    assert discover(f"{conf} Gres=gpu:t4:1")[2] is True
    (tmp_path / "nvidia-smi").touch()
    assert discover(conf)[2] is True


def test_a_plain_site_may_have_no_slurm_conf_yet(tmp_path):
    site = Site(cluster="lab", slurm={"etc_dir": tmp_path})

    assert completed(site) == site


def test_a_simulated_site_is_left_as_it_is():
    site = Site(cluster="lab", simulator={})

    assert completed(site) == site
