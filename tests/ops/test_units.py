import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from slurmroll.errors import Refused
from slurmroll_apps.install import shipped


def test_systemd_finds_no_fault_in_the_units(tmp_path):
    if not shutil.which("systemd-analyze") or not shutil.which("redis-server"):
        pytest.skip("needs systemd and Redis; on Debian: sudo apt-get install systemd redis-server")
    program = tmp_path / "100% ünusual place/slurmroll"
    program.parent.mkdir()
    program.symlink_to(sys.executable)
    paths = {shipped.PROGRAM: program, shipped.REDIS_SERVER: Path(shutil.which("redis-server"))}
    for unit in (shipped.OPS / "systemd").iterdir():
        (tmp_path / unit.name).write_text(shipped.unit_text(unit.name, paths))

    done = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", *tmp_path.glob("slurmroll-*")],
        capture_output=True,
        text=True,
    )

    # An unknown key is only a warning, and the machine's own units may earn some too.
    assert [line for line in done.stderr.splitlines() if "slurmroll" in line] == []
    assert done.returncode == 0


@pytest.mark.parametrize("name", ["a\nExecStartPre=b", "$HOME", 'a"b', "a\\b"])
def test_a_path_that_systemd_would_read_otherwise_is_refused(name):
    with pytest.raises(Refused, match="cannot name"):
        shipped.unit_text("slurmroll-worker.service", {shipped.SITE_FILE: Path("/etc", name)})
