import os
import subprocess
import tempfile

import pytest

from slurmroll.errors import Refused
from slurmroll_apps import conda_forge
from tests.demo.installed import CHECKOUT
from tests.ops.head_node import commands_under
from tests.support.lab import require_lab


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_install_line_needs_no_python_or_redis_of_the_system_s(tmp_path):
    try:
        micromamba = conda_forge.program("micromamba")
    except Refused as error:
        pytest.skip(str(error))
    programs, prefix = tmp_path / "bin", tmp_path / "slurmroll"
    programs.mkdir()
    (programs / "micromamba").symlink_to(micromamba)
    (line,) = commands_under("Installing the program", "docs/deploying.md")
    env = os.environ | {"PATH": str(programs), "HOME": str(tmp_path)}
    env |= {"MAMBA_ROOT_PREFIX": str(tmp_path / "mamba")}

    line = line.replace("/opt/slurmroll", str(prefix))
    subprocess.run(["/bin/sh", "-ec", line], cwd=CHECKOUT, env=env, check=True)

    with tempfile.TemporaryDirectory() as short:
        env |= {"PATH": str(prefix / "bin"), "TMPDIR": short}
        shown = subprocess.check_output(["slurmroll", "demo"], cwd=short, env=env, text=True)
        assert "== 5." in shown

        # conda-forge's Python lacks parts of `os` that only a real cluster needs.
        require_lab()
        env["PATH"] += f":{os.environ['PATH']}"
        real = ["slurmroll", "demo", "--real"]
        assert "== 5." in subprocess.check_output(real, cwd=short, env=env, text=True)
