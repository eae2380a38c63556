import pytest

from slurmroll import Refused
from slurmroll.site import inspection
from slurmroll.site.inspection import inspect_head_node
from slurmroll.site.model import ServiceSettings, SlurmPaths
from slurmroll.site.supervised import supervised


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    """Slurm built with its own prefix, and linked onto PATH."""
    prefix = tmp_path / "slurm"
    for name in ("bin/scontrol", "sbin/slurmctld", "etc/slurm.conf"):
        (prefix / name).parent.mkdir(parents=True)
        (prefix / name).touch(0o755)
    (prefix / "etc/slurm.conf").write_text("ClusterName=physics\n")
    (tmp_path / "scontrol").symlink_to(prefix / "bin/scontrol")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("SLURM_CONF", raising=False)
    monkeypatch.setattr(inspection, "configuration_files", list)
    return prefix


def test_slurm_is_found_through_path(prefix):
    site = inspect_head_node()

    assert site.cluster == "physics"
    assert site.slurm == SlurmPaths(**{f"{p}_dir": prefix / p for p in ("etc", "bin", "sbin")})
    assert (site.services.slurmctld.manager, site.services.clustermgtd) == ("systemd", None)


def test_slurm_conf_in_the_environment_wins_and_must_exist(prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    with pytest.raises(Refused, match="SLURM_CONF"):
        inspect_head_node()

    (tmp_path / "slurm.conf").write_text("ClusterName=2024\n")
    with pytest.raises(Refused, match="--cluster"):
        inspect_head_node()
    assert inspect_head_node("lab").slurm.etc_dir == tmp_path


def test_a_program_is_found_in_included_files_and_groups_with_its_login(tmp_path):
    (tmp_path / "main.conf").write_text(
        "[unix_http_server]\nfile=%(here)s/s.sock ; the socket\nusername=ops\npassword={SHA}00\n"
        "[supervisorctl]\npassword=p@ss\n[include]\nfiles=*.ini\n"
    )
    (tmp_path / "slurm.ini").write_text(
        "[program:controller]\ncommand=/usr/sbin/slurmctld -D\n"
        "[program:tail]\ncommand=tail -f /var/log/clustermgtd\n"
        "[group:slurm]\nprograms=munge,controller\n"
    )
    (tmp_path / "broken.conf").write_text("no section\n")
    files = [tmp_path / name for name in ("missing.conf", "broken.conf", "main.conf")]

    assert supervised("slurmctld", files) == ServiceSettings(
        manager="supervisord", name="slurm:controller", url=f"unix://ops:p%40ss@{tmp_path}/s.sock"
    )
    assert supervised("clustermgtd", files) is None
