import shutil
import subprocess
import sys
from pathlib import Path

import pytest

UNITS = Path(__file__).parents[2] / "ops/systemd"


def test_systemd_finds_no_fault_in_the_units(tmp_path):
    if not shutil.which("systemd-analyze") or not shutil.which("redis-server"):
        pytest.skip("needs systemd and Redis; on Debian: sudo apt-get install systemd redis-server")
    for unit in UNITS.iterdir():
        text = unit.read_text().replace("/opt/slurmroll", sys.prefix)
        (tmp_path / unit.name).write_text(text)

    done = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()],
        capture_output=True,
        text=True,
    )

    # An unknown key is only a warning, and the machine's own units may earn some too.
    assert [line for line in done.stderr.splitlines() if "slurmroll" in line] == []
    assert done.returncode == 0
