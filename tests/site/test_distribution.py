import pytest

from slurmroll.site.distribution import likely_distribution
from slurmroll.site.model import Site


@pytest.mark.parametrize(
    ("setting", "exported", "file_system", "expected"),
    [
        ("", "/home", "ext4", "ssh"),
        ("# SlurmctldParameters=enable_configless", "/", "xfs", "ssh"),
        ("slurmctldparameters=idle_on_node_suspend,ENABLE_CONFIGLESS", "", "nfs4", "configless"),
        ("", "{parent}", "ext4", "shared"),
        ("", "", "autofs nfs4", "shared"),
        ("", "", "lustre", "shared"),
    ],
)
def test_a_distribution_is_proposed(
    tmp_path, monkeypatch, setting, exported, file_system, expected
):
    (tmp_path / "slurm.conf").write_text(f"ClusterName=lab\n{setting}\n")
    (tmp_path / "exports").write_text(f"{exported.format(parent=tmp_path.parent)} *(ro)\n")
    (tmp_path / "findmnt").write_text(f"#!/bin/sh\nprintf '%s\\n' {file_system}\n")
    (tmp_path / "findmnt").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    site = Site(
        cluster="lab", slurm={"etc_dir": tmp_path}, storage={"exports": tmp_path / "exports"}
    )

    assert likely_distribution(site) == expected
